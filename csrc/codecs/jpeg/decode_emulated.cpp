#include "codecs/jpeg/color.h"
#include "codecs/jpeg/decode_cpu.h"
#include "codecs/jpeg/index.h"
#include "codecs/jpeg/reconstruct.h"
#include "codecs/jpeg/unstuff.h"

namespace torchdali::jpeg {

void convert_like_gpu(const Task& task) {
  constexpr int kRows = 8;
  for (int y = 0; y < task.region.height; y += kRows) {
    for (int x = 0; x < task.region.width; ++x) convert_column<kRows>(task, x, y);
  }
}

bool decode_like_gpu(const uint8_t* file, const Frame& frame, Rect region, Scratch& scratch,
                     Pixel* pixels) {
  Verdict verdict = Verdict::kSound;
  Task task;
  cover_region(frame, region, task);
  read_in_chunks(file, task);
  task.pixels = pixels;
  task.verdict = &verdict;
  UnstuffMemory* unstuff_memory = nullptr;
  IndexMemory* index_memory = nullptr;
  scratch.lay_out([&](Arena& arena) {
    unstuff_memory = arena.take<UnstuffMemory>(1);
    index_memory = arena.take<IndexMemory>(1);
    place_stream(task, arena);
    place_index(task, arena);
    place_planes(task, arena);
  });

  Team team;
  unstuff_in_parallel(team, task, *unstuff_memory);
  index_blocks(team, task, *index_memory);
  if (verdict == Verdict::kOutOfStep) return decode_serially(file, frame, region, scratch, pixels);
  if (verdict == Verdict::kDamaged) return false;

  for (int index = 0; index < frame.component_count; ++index) {
    const Component& component = frame.components[index];
    const ComponentTables tables{task.ac_steps + component.code_pair * kLookupSize,
                                 frame.tables->quantisers[index]};
    const Rect blocks = task.planes[index].blocks;
    for (int block = 0; block < blocks.width * blocks.height; ++block) {
      int16_t coefficients[64] = {};
      reconstruct_block<1>(task, index, block, tables, coefficients);
    }
  }
  convert_like_gpu(task);
  return verdict == Verdict::kSound;
}

}  // namespace torchdali::jpeg
