#include "codecs/jpeg/progressive/index_task.h"

#include <algorithm>
#include <cstring>

#include "codecs/jpeg/huffman.h"

namespace torchdali::jpeg {
namespace {

// Encoders write about ten. Each costs the index a word for every block.
constexpr size_t kMostScans = 64;
constexpr size_t kLargestFile = 1 << 27;  // A BlockStart has 31 bits for its position.

}  // namespace

bool IndexInput::read(Bytes file, const Frame& frame, Rect region) {
  if (file.size() > kLargestFile) return false;
  Task task;
  cover_region(frame, region, task);
  task.file = file.data();
  stream_ = std::make_unique_for_overwrite<uint8_t[]>(stream_room(frame));
  if (!read_scans(task, stream_.get(), scans_) || scans_.list.size() > kMostScans) return false;

  task_.frame = frame;
  task_.frame.tables = nullptr;
  task_.scan_count = scans_.list.size();
  for (int index = 0; index < frame.component_count; ++index) {
    task_.components[index].kept = task.planes[index].blocks;
    std::memcpy(task_.quantisers[index], frame.tables->quantisers[index],
                sizeof task_.quantisers[index]);
  }
  return true;
}

void IndexInput::place_index(IndexTask& task, Arena& arena) const {
  for (int index = 0; index < task.frame.component_count; ++index) {
    ComponentIndex& component = task.components[index];
    const size_t ac_scans = std::ranges::count_if(scans_.list, [&](const Scan& scan) {
      return !scan.is_dc() && scan.components[0] == index;
    });
    const size_t across = ceil_div(task.frame.components[index].x.samples, 8);
    component.nonzero = arena.take<uint64_t>(across * (component.kept.y + component.kept.height));
    component.dc = arena.take<int16_t>(area_of(component.kept));
    component.starts = arena.take<BlockStart>(ac_scans * area_of(component.kept));
    component.steps = arena.take<uint16_t>(ac_scans * kLookupSize);
  }
}

}  // namespace torchdali::jpeg
