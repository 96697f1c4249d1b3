// Decodes one indexed block of a progressive file into its plane. The index has checked its codes.
#pragma once

#include "codecs/jpeg/progressive/index_task.h"
#include "codecs/jpeg/progressive/steps.h"
#include "codecs/jpeg/reconstruct.h"

namespace torchdali::jpeg {

// A block's coefficients, as scans add to them.
template <int kStride>
class GrowingBlock {
 public:
  TD_PORTABLE explicit GrowingBlock(int16_t* values) : values_(values) {}

  TD_PORTABLE void begin(const AcScan& scan, BitReader& reader) {
    for (int zigzag = scan.first - 1; zigzag < scan.last;) {
      const Step step = scan.step(reader);
      if (ends_band(step)) break;
      zigzag += step_advance(step);
      set(zigzag, step_value(step, reader.peek()) * (1 << scan.low_bit));
      reader.skip(step_bits(step));
    }
  }

  // A turn for each coefficient, not for each symbol, keeps a warp's threads together.
  TD_PORTABLE void refine(const AcScan& scan, BitReader& reader, bool has_ended) {
    const int one = 1 << scan.low_bit;
    int zeros_left = 0, value = 0;  // The last of those zeros takes the value.
    for (int zigzag = scan.first; zigzag <= scan.last; ++zigzag) {
      if (!has_ended && zeros_left == 0) {
        const Step step = scan.step(reader);
        has_ended = ends_band(step);
        zeros_left = step_advance(step);
        value = step_value(step, reader.peek()) * one;
        reader.skip(step_bits(step) + (has_ended ? zeros_left - 1 : 0));
      }
      const uint64_t ahead = nonzero_ >> zigzag;
      if (ahead & 1) {
        int16_t& known = values_[zigzag * kStride];
        if (reader.peek() >> 31) known += known < 0 ? -one : one;
        reader.skip(1);
      } else if (has_ended) {
        if (ahead == 0) break;
      } else if (--zeros_left == 0) {
        set(zigzag, value);
      }
    }
  }

 private:
  TD_PORTABLE void set(int zigzag, int value) {
    values_[zigzag * kStride] = value;
    nonzero_ |= uint64_t(value != 0) << zigzag;
  }

  int16_t* values_;
  uint64_t nonzero_ = 0;
};

// `block` counts through the plane row by row. `coefficients` is 64 zeros, kStride apart.
template <int kStride>
TD_PORTABLE void reconstruct_progressive_block(const Task& task, const IndexTask& indexed,
                                               int component, int block, int16_t* coefficients) {
  const ComponentIndex index = indexed.components[component];
  coefficients[0] = index.dc[block];
  GrowingBlock<kStride> growing(coefficients);
  for (int number = 0, ordinal = 0; number < indexed.scan_count; ++number) {
    const Scan& scan = indexed.scans[number];
    if (scan.is_dc() || scan.components[0] != component) continue;
    const AcScan ac(scan, index.steps + ordinal * kLookupSize);
    const BlockStart start = index.starts[ordinal++ * area_of(index.kept) + block];
    BitReader reader(indexed.stream, start >> 1);
    if (scan.refines) {
      growing.refine(ac, reader, start & 1);
    } else if (start % 2 == 0) {
      growing.begin(ac, reader);
    }
  }

  const uint16_t* quantisers = indexed.quantisers[component];
  RangeCheck<int> check;
  write_samples(task.planes[component], block, check, [&](int zigzag) {
    return check(coefficients[zigzag * kStride] * quantisers[zigzag]);
  });
  if (check.excess()) *task.verdict = Verdict::kDamaged;
}

}  // namespace torchdali::jpeg
