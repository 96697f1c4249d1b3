// The symbols of a progressive scan, as the steps of huffman.h. A step's advance is its run plus
// one, also where the symbol ends the band.
#pragma once

#include "codecs/jpeg/huffman.h"
#include "codecs/jpeg/progressive/scan.h"

namespace torchdali::jpeg {

// The entry of a table that looks up kBits bits.
template <int kBits>
TD_PORTABLE Step step_of_prefix(const HuffmanCode& code, uint32_t prefix) {
  return search_code(code, false, prefix << (32 - kBits), 1, kBits);
}

// The next step, given the table's entry. kInvalidStep, which advances beyond any band, if there is
// no such code.
template <int kBits>
TD_PORTABLE Step complete_step(Step step, const HuffmanCode& code, uint32_t window) {
  if (step == 0) [[unlikely]] {
    step = search_code(code, false, window, kBits + 1, 16);
    if (step == 0) step = kInvalidStep;
  }
  return step;
}

// What a decoder needs of an AC scan, in registers.
struct AcScan {
  // In the table, all but the steps of sound coefficients have this. They advance beyond any band.
  static constexpr Step kUnusual = kEndOfBlock << 9;

  const uint16_t* steps;
  const HuffmanCode& code;
  int first, last, low_bit;
  int widest;  // The most bits that a value may have.

  TD_PORTABLE AcScan(const Scan& scan, const uint16_t* table)
      : steps(table),
        code(scan.codes[0]),
        first(scan.first),
        last(scan.last),
        low_bit(scan.low_bit),
        widest(scan.widest_value()) {}

  TD_PORTABLE Step table_entry(uint32_t prefix) const {
    const Step step = step_of_prefix<kLookupBits>(code, prefix);
    return step_size(step) == 0 || step_size(step) > widest ? step | kUnusual : step;
  }

  TD_PORTABLE Step usual_step(const BitReader& reader) const {
    return steps[reader.peek() >> (32 - kLookupBits)];
  }

  TD_PORTABLE Step step(const BitReader& reader) const {
    return complete_step<kLookupBits>(usual_step(reader) & ~kUnusual, code, reader.peek());
  }
};

TD_PORTABLE bool ends_band(Step step) { return step_size(step) == 0 && step_advance(step) != 16; }

// Passes a symbol that ends the band. Returns for how many blocks, this one included.
TD_PORTABLE int read_ended_blocks(Step step, BitReader& reader) {
  const int count_bits = step_advance(step) - 1, bits = step_bits(step) + count_bits;
  const int least = 1 << count_bits, more = reader.peek() >> (32 - bits) & (least - 1);
  reader.skip(bits);
  return least + more;
}

}  // namespace torchdali::jpeg
