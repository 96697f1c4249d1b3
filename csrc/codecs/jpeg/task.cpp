#include "codecs/jpeg/task.h"

#include <algorithm>

#include "codecs/jpeg/huffman.h"
#include "codecs/jpeg/unstuff.h"
#include "common/team.h"

namespace torchdali::jpeg {
namespace {

void cover_axis(const Sampling& sampling, int start, int size, int& first_block, int& blocks) {
  const int margin = sampling.interpolate ? 1 : 0;
  const int first = std::max(start / sampling.ratio - margin, 0);
  const int last = std::min((start + size - 1) / sampling.ratio + margin, sampling.samples - 1);
  first_block = first / 8;
  blocks = last / 8 + 1 - first_block;
}

}  // namespace

void cover_region(const Frame& frame, Rect region, Task& task) {
  task.frame = frame;
  task.region = region;
  int first_row = frame.mcus_down, end_row = 0;
  for (int index = 0; index < frame.component_count; ++index) {
    const Component& component = frame.components[index];
    Rect& blocks = task.planes[index].blocks;
    cover_axis(component.x, region.x, region.width, blocks.x, blocks.width);
    cover_axis(component.y, region.y, region.height, blocks.y, blocks.height);
    first_row = std::min(first_row, blocks.y / component.y.blocks_per_mcu);
    end_row = std::max(end_row, ceil_div(blocks.y + blocks.height, component.y.blocks_per_mcu));
  }
  task.first_mcu = first_row * frame.mcus_across;
  task.end_mcu = end_row * frame.mcus_across;
}

void read_in_chunks(const uint8_t* file, Task& task) {
  const uint32_t skew = reinterpret_cast<uintptr_t>(file) % kChunkBytes;
  task.file = file - skew;
  task.frame.scan_start += skew;
  task.frame.file_size += skew;
}

void place_stream(Task& task, Arena& arena) {
  const Frame& frame = task.frame;
  task.stream = arena.take<uint8_t>(frame.file_size - frame.scan_start + kStreamPadding);
  task.interval_ends = arena.take<uint32_t>(frame.intervals);
}

void place_index(Task& task, Arena& arena) {
  task.entries = arena.take<BlockEntry>(size_t(task.end_mcu - task.first_mcu) * task.frame.slots);
  task.predictors = arena.take<Predictors>(kTeamSize);
  task.ac_steps = arena.take<uint16_t>(task.frame.code_pairs * kLookupSize);
}

void place_planes(Task& task, Arena& arena) {
  for (int index = 0; index < task.frame.component_count; ++index) {
    Plane& plane = task.planes[index];
    plane.samples = arena.take<uint8_t>(size_t{64} * plane.blocks.width * plane.blocks.height);
  }
}

void place_buffers(Task& task, Arena& streams, Arena& planes) {
  place_stream(task, streams);
  place_index(task, streams);
  place_planes(task, planes);
}

}  // namespace torchdali::jpeg
