#include "batch/batch.h"

#include <algorithm>
#include <stdexcept>

namespace torchdali {
namespace {

Rect bounding_box(Rect a, Rect b) {
  const int x = std::min(a.x, b.x), y = std::min(a.y, b.y);
  return {x, y, std::max(a.x + a.width, b.x + b.width) - x,
          std::max(a.y + a.height, b.y + b.height) - y};
}

}  // namespace

std::optional<Misfit> Batch::plan(const Geometry& geometry) {
  const auto& [rows, steps, order, seed, first_position] = geometry;
  views.reserve(rows.size());
  for (const Row& row : rows) {
    const int index = views.size();
    Source& source = sources.at(row.source);
    if (source.width == 0 || size_t(row.first_step + row.step_count) > steps.size()) {
      throw std::logic_error("torchdali bug: a row lacks its image or its steps");
    }
    image::Chain chain(source.width, source.height, order);
    image::Random random(seed, first_position + index);
    Rect read;
    try {
      image::apply_steps(steps.subspan(row.first_step, row.step_count), random, source.orientation,
                         chain);
      read = chain.narrow();
    } catch (const std::invalid_argument& error) {
      return Misfit{index, error.what()};
    }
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
          int(destination.element_size), image::Arrangement(destination.arrangement)};
}

}  // namespace torchdali
