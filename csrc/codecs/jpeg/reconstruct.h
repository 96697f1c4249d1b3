// Decodes one indexed block into its plane.
#pragma once

#include "codecs/jpeg/huffman.h"
#include "codecs/jpeg/idct.h"
#include "codecs/jpeg/task.h"

namespace torchdali::jpeg {

// What the blocks of one component share. The GPU keeps copies in shared memory.
struct ComponentTables {
  const uint16_t* ac_steps;
  const uint16_t* quantisers;
};

struct alignas(8) SampleRow {
  int32_t left, right;
};

// Transforms a block, given load(zigzag index) of its dequantised coefficients.
template <class Load>
TD_PORTABLE void write_samples(Plane plane, int block, RangeCheck<int>& check, Load load) {
  const int column = block % plane.blocks.width, row = block / plane.blocks.width;
  SampleRow* corner =
      reinterpret_cast<SampleRow*>(plane.samples) + row * 8 * plane.blocks.width + column;
  inverse_dct(load, check, [&](int line, int left, int right) {
    corner[line * plane.blocks.width] = {left, right};
  });
}

// Where a thread's coefficients start, among those of its thread block. Two warps share each word,
// which gives every thread of a warp a bank of its own.
TD_PORTABLE int coefficient_column(int thread) {
  return thread / 64 * 64 + thread % 32 * 2 + thread / 32 % 2;
}

// `block` counts through the plane row by row. `coefficients` is 64 zeros, kStride apart.
template <int kStride>
TD_PORTABLE void reconstruct_block(const Task& task, int component_index, int block,
                                   ComponentTables tables, int16_t* coefficients) {
  const Component& component = task.frame.components[component_index];
  const Plane plane = task.planes[component_index];
  const int column = block % plane.blocks.width, row = block / plane.blocks.width;
  const uint32_t x = plane.blocks.x + column, y = plane.blocks.y + row;
  const uint32_t across = component.x.blocks_per_mcu, down = component.y.blocks_per_mcu;
  const int mcu = y / down * task.frame.mcus_across + x / across;
  const int slot = component.first_slot + y % down * across + x % across;
  const BlockEntry entry = task.entries[(mcu - task.first_mcu) * task.frame.slots + slot];

  RangeCheck<int> check;
  const auto store = [&](int zigzag, int value) {
    coefficients[zigzag * kStride] = int16_t(check(value * tables.quantisers[zigzag]));
  };
  store(0, int16_t(entry.dc + task.predictors[entry.piece].dc[component_index]));
  BitReader reader(task.stream, entry.ac_bit);
  bool ruled_out_by_indexing = false;
  decode_ac(
      reader, task.frame.tables->codes[2 * component.code_pair + 1],
      [&](uint32_t prefix) { return tables.ac_steps[prefix]; }, ruled_out_by_indexing, store);

  write_samples(plane, block, check,
                [&](int zigzag) { return int(coefficients[zigzag * kStride]); });
  if (check.excess()) *task.verdict = Verdict::kDamaged;
}

}  // namespace torchdali::jpeg
