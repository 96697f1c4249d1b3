#include "batch/footprint.h"

#include <algorithm>

#include "jpeg/task.h"

namespace torchdali {
namespace {

size_t pixel_bytes(size_t area) { return round_up(area * sizeof(Pixel), Arena::kAlignment); }

void add_decoding(const Source& source, Footprint& footprint) {
  jpeg::Task task;
  jpeg::cover_region(source.frame, source.region, task);
  Arena streams, planes;
  jpeg::place_stream(task, streams);
  jpeg::place_index(task, streams);
  jpeg::place_planes(task, planes);
  footprint.files = Staging::slot_size(source.frame.file_size);
  footprint.streams = streams.used();
  footprint.planes = planes.used();
  // The task, its verdict, and the first tiles of its planes and its region.
  footprint.descriptors += sizeof task + (2 + jpeg::kMaxComponents) * sizeof(uint32_t);
}

void add_view(const View& view, Footprint& footprint) {
  const std::vector<image::Pass>& passes = view.chain.passes();
  size_t largest[2] = {};
  Arena weights;
  for (size_t level = 0; level < passes.size(); ++level) {
    image::PassTask task;
    task.pass = passes[level];
    image::place_weights(task, weights);
    if (level + 1 < passes.size()) {
      largest[level % 2] = std::max(largest[level % 2], pixel_bytes(image::output_area(task.pass)));
    }
  }
  footprint.even_passes += largest[0];
  footprint.odd_passes += largest[1];
  footprint.weights += weights.used();
  footprint.descriptors += passes.size() * (sizeof(image::PassTask) + sizeof(uint32_t));
}

}  // namespace

Rect held_on_device(const Source& source) {
  if (source.state == Source::State::kEncoded) return source.region;
  return {0, source.region.y, source.width, source.region.height};
}

Footprint Footprint::without_sources(size_t table_bytes) {
  Footprint footprint;
  footprint.descriptors = table_bytes + 8 * Arena::kAlignment;  // Each array is aligned.
  return footprint;
}

Footprint Footprint::of(const Batch& batch, const Source& source) {
  Footprint footprint;
  if (source.state == Source::State::kEncoded) add_decoding(source, footprint);
  const Rect held = held_on_device(source);
  footprint.pixels = pixel_bytes(size_t(held.width) * held.height);
  for (const int row : source.views) add_view(batch.views[row], footprint);
  return footprint;
}

Footprint Footprint::operator+(const Footprint& other) const {
  return {files + other.files,     planes + other.planes,          even_passes + other.even_passes,
          streams + other.streams, pixels + other.pixels,          odd_passes + other.odd_passes,
          weights + other.weights, descriptors + other.descriptors};
}

size_t Footprint::even_area() const { return std::max({files, planes, even_passes}); }
size_t Footprint::odd_area() const { return std::max({streams, pixels, odd_passes}); }

}  // namespace torchdali
