#include "batch/batch.h"

#include <algorithm>
#include <stdexcept>

#include "jpeg/header.h"

namespace torchdali {
namespace {

Rect bounding_box(Rect a, Rect b) {
  const int x = std::min(a.x, b.x), y = std::min(a.y, b.y);
  return {x, y, std::max(a.x + a.width, b.x + b.width) - x,
          std::max(a.y + a.height, b.y + b.height) - y};
}

}  // namespace

size_t Batch::read(ThreadPool& pool, std::span<const Origin> origins,
                   std::span<uint8_t> staging_memory, uint64_t max_pixels) {
  sources.clear();
  sources.resize(origins.size());
  Staging staging(staging_memory);
  pool.for_each(origins.size(), [&](int index) {
    const Origin& origin = origins[index];
    const Bytes file = *origin.path ? staging.read_file(origin.path) : staging.copy(origin.memory);
    Source& source = sources[index];
    if (!jpeg::parse_header(file, max_pixels, source.frame)) return;
    source.state = Source::State::kEncoded;
    source.file = file.data();
    source.width = source.frame.width;
    source.height = source.frame.height;
  });
  return staging.needed();
}

void Batch::supply(int index, const Pixel* pixels, int width, int height) {
  Source& source = sources.at(index);
  if (!source.views.empty() && (width != source.width || height != source.height)) {
    throw std::logic_error("torchdali bug: an image's size changed after planning");
  }
  source.state = Source::State::kSupplied;
  source.supplied = pixels;
  source.width = width;
  source.height = height;
}

std::optional<int> Batch::plan(std::span<const Row> rows, std::span<const image::Step> steps,
                               image::PassOrder order, uint64_t seed, uint64_t first_position) {
  views.reserve(rows.size());
  for (const Row& row : rows) {
    const int index = views.size();
    Source& source = sources.at(row.source);
    if (!source.is_ready() || size_t(row.first_step + row.step_count) > steps.size()) {
      throw std::logic_error("torchdali bug: a row lacks its image or its steps");
    }
    image::Chain chain(source.width, source.height, order);
    image::Random random(seed, first_position + index);
    try {
      for (const image::Step& step : steps.subspan(row.first_step, row.step_count)) {
        image::apply_step(step, random, chain);
      }
    } catch (const std::invalid_argument& error) {
      plan_error = error.what();
      return index;
    }
    const Rect read = chain.narrow();
    source.region = source.views.empty() ? read : bounding_box(source.region, read);
    source.views.push_back(index);
    views.push_back({std::move(chain), int(row.table)});
  }
  for (Source& source : sources) {
    if (source.views.empty()) source.state = Source::State::kDone;
  }
  return std::nullopt;
}

image::Output final_output(const Destination& destination, const uint8_t* tables, int table) {
  return {reinterpret_cast<void*>(destination.address), tables + table * kTableBytes,
          int(destination.element_size), destination.channels_last != 0};
}

}  // namespace torchdali
