#include "codecs/jpeg/decode_cpu.h"
#include "codecs/jpeg/progressive/index.h"
#include "codecs/jpeg/progressive/reconstruct.h"

namespace torchdali::jpeg {

bool decode_progressive_like_gpu(const uint8_t* file, const Frame& frame, Rect region,
                                 Scratch& scratch, Pixel* pixels) {
  IndexInput input;
  if (!input.read({file, frame.file_size}, frame, region)) {
    return decode_progressive(file, frame, region, scratch, pixels);
  }
  Task task;
  cover_region(frame, region, task);
  task.pixels = pixels;
  IndexTask indexed;
  ChainMemory* memory = nullptr;
  scratch.lay_out([&](Arena& arena) {
    memory = arena.take<ChainMemory>(1);
    const auto in_place = [](const void* bytes, size_t) { return (const uint8_t*)bytes; };
    input.describe(indexed, in_place, arena);
    place_planes(task, arena);
  });
  Verdict verdict = Verdict::kSound;
  task.verdict = indexed.verdict = &verdict;

  Warp warp;
  for (int chain = 0; chain < kChains; ++chain) index_chain(warp, indexed, chain, *memory);
  if (verdict != Verdict::kSound) return false;
  for (int index = 0; index < frame.component_count; ++index) {
    for (size_t block = 0; block < area_of(task.planes[index].blocks); ++block) {
      int16_t coefficients[64] = {};
      reconstruct_progressive_block<1>(task, indexed, index, block, coefficients);
    }
  }
  convert_like_gpu(task);
  return verdict == Verdict::kSound;
}

}  // namespace torchdali::jpeg
