// Decodes one block's part of a progressive scan.
//
// To follow a refining scan, one must know which coefficients are not zero, but not their values.
// So every block has a bit for each coefficient, and only the region's blocks have the values.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "codecs/jpeg/bit_reader.h"
#include "codecs/jpeg/progressive/scan.h"

namespace torchdali::jpeg {

struct Block {
  uint64_t& nonzero;  // Of the AC coefficients, by zigzag index.
  int16_t* values;    // Null outside the region.
};

struct alignas(4) Symbol {
  uint8_t bits;  // The code, and the number that follows it. Zero if there is no such code.
  uint8_t number_bits;
  uint8_t run;
  bool ends_band;  // The number then counts blocks.

  uint32_t number(uint32_t window) const {
    return window >> (32 - bits) & ((1 << number_bits) - 1);
  }

  int value(uint32_t window) const {
    const int most = (1 << number_bits) - 1, read = number(window);
    return read > most >> 1 ? read : read - most;
  }
};

class SymbolTable {
 public:
  void build(const HuffmanCode& code, bool is_ac) {
    code_ = &code;
    is_ac_ = is_ac;
    int prefix = 0;
    for (int length = 1; length <= kPrefixBits; ++length) {
      const int span = 1 << (kPrefixBits - length);
      for (; prefix < code.limit[length] >> (16 - kPrefixBits); prefix += span) {
        std::fill_n(by_prefix_ + prefix, span, symbol_of(prefix / span, length));
      }
    }
    std::fill(by_prefix_ + prefix, std::end(by_prefix_), Symbol{});
  }

  Symbol at(uint32_t window) const {
    const Symbol symbol = by_prefix_[window >> (32 - kPrefixBits)];
    if (symbol.bits) [[likely]] {
      return symbol;
    }
    for (int length = kPrefixBits + 1; length <= 16; ++length) {
      if (window >> 16 < code_->limit[length]) return symbol_of(window >> (32 - length), length);
    }
    return {};
  }

 private:
  static constexpr int kPrefixBits = 10;

  Symbol symbol_of(int code, int length) const {
    const uint8_t byte = code_->symbols[(code + code_->offset[length]) & 255];
    const uint8_t size = byte & 15, run = byte >> 4;
    const bool ends_band = is_ac_ && size == 0 && run != 15;
    const uint8_t number_bits = ends_band ? run : size;
    return {uint8_t(length + number_bits), number_bits, run, ends_band};
  }

  const HuffmanCode* code_;
  bool is_ac_;
  Symbol by_prefix_[1 << kPrefixBits];
};

// The places of a word's ones, from the lowest.
class Places {
 public:
  explicit Places(uint64_t word) {
    TD_UNROLL
    for (int byte = 0; byte < 8; ++byte) {
      const uint8_t bits = word >> 8 * byte;
      const uint64_t found = kOfByte[bits] + byte * 0x0808080808080808;
      std::memcpy(places_ + count_, &found, sizeof found);
      count_ += std::popcount(bits);
    }
  }

  int count() const { return count_; }
  int operator[](int index) const { return places_[index]; }

 private:
  static constexpr std::array<uint64_t, 256> kOfByte = [] {
    std::array<uint64_t, 256> table{};
    for (unsigned bits = 1; bits < 256; ++bits) {
      table[bits] = table[bits & (bits - 1)] << 8 | std::countr_zero(bits);
    }
    return table;
  }();

  uint8_t places_[64];
  int count_ = 0;
};

// For one restart interval. A method returns false for data that libjpeg would have to mend.
class ScanReader {
 public:
  ScanReader(const Scan& scan, const SymbolTable* tables, const uint8_t* stream, uint32_t bit)
      : reader_(stream, bit),
        tables_(tables),
        first_(scan.first),
        last_(scan.last),
        low_bit_(scan.low_bit),
        band_(scan.band()) {}

  uint32_t position() const { return reader_.position(); }

  // `place` is the component's in the scan.
  bool begin_dc(int place, int16_t* values) {
    const Symbol symbol = tables_[place].at(reader_.peek());
    if (!symbol.bits) return false;
    const int dc = (predictors_[place] += symbol.value(reader_.peek())) << low_bit_;
    reader_.skip(symbol.bits);
    if (values) values[0] = dc;
    return dc == int16_t(dc);
  }

  bool refine_dc(int16_t* values) {
    if (values) values[0] |= reader_.peek() >> 31 << low_bit_;
    reader_.skip(1);
    return true;
  }

  bool begin_ac(Block block) {
    if (ended_blocks_ > 0) {
      --ended_blocks_;
      return true;
    }
    uint64_t found = 0;
    for (int zigzag = first_; zigzag <= last_; ++zigzag) {
      const uint32_t window = reader_.peek();
      const Symbol symbol = tables_->at(window);
      reader_.skip(symbol.bits);
      if (symbol.ends_band) {
        ended_blocks_ = run_of_blocks(symbol, window) - 1;
        break;
      }
      zigzag += symbol.run;
      if (!symbol.bits || zigzag > last_ || symbol.number_bits + low_bit_ > 15) return false;
      found |= uint64_t(symbol.number_bits != 0) << zigzag;
      if (block.values) block.values[zigzag] = symbol.value(window) << low_bit_;
    }
    block.nonzero |= found;
    return true;
  }

  // A run counts only zeros. Each other coefficient that it passes takes a correcting bit.
  bool refine_ac(Block block) {
    const uint64_t begun = block.nonzero & band_;
    uint64_t corrections = 0;
    int corrected = 0;
    if (ended_blocks_ == 0) {
      const Places zeros(~begun & band_);
      uint64_t found = 0;
      for (int zero = 0, zigzag = first_; zigzag <= last_; ++zero, ++zigzag) {
        const uint32_t window = reader_.peek();
        const Symbol symbol = tables_->at(window);
        if (symbol.ends_band) {
          ended_blocks_ = run_of_blocks(symbol, window);
          reader_.skip(symbol.bits);
          break;
        }
        zero += symbol.run;
        if (!symbol.bits || symbol.number_bits > 1 || zero >= zeros.count()) return false;
        zigzag = zeros[zero];
        const int passed = zigzag - first_ - zero;
        read_corrections(symbol.bits, passed - corrected, corrections);
        corrected = passed;
        found |= uint64_t(symbol.number_bits) << zigzag;
        if (block.values) block.values[zigzag] = symbol.value(window) << low_bit_;
      }
      block.nonzero |= found;
    }
    if (ended_blocks_ > 0) {
      --ended_blocks_;
      read_corrections(0, std::popcount(begun) - corrected, corrections);
    }
    if (block.values && corrections) correct(block.values, begun, corrections);
    return true;
  }

 private:
  static int run_of_blocks(Symbol symbol, uint32_t window) {
    return (1 << symbol.run) + symbol.number(window);
  }

  // Passes `skipped` bits, and appends the next `count`.
  void read_corrections(int skipped, int count, uint64_t& corrections) {
    while (skipped + count > 31) [[unlikely]] {
      const int part = 31 - skipped;
      append(skipped, part, corrections);
      count -= part;
      skipped = 0;
    }
    append(skipped, count, corrections);
  }

  void append(int skipped, int count, uint64_t& corrections) {
    corrections = corrections << count | uint64_t(reader_.peek() << skipped) << count >> 32;
    reader_.skip(skipped + count);
  }

  // The last bit is that of the highest coefficient.
  void correct(int16_t* values, uint64_t begun, uint64_t corrections) const {
    const Places places(begun);
    for (; corrections; corrections &= corrections - 1) {
      int16_t& value = values[places[places.count() - 1 - std::countr_zero(corrections)]];
      value += (value >> 15 | 1) << low_bit_;
    }
  }

  BitReader reader_;
  const SymbolTable* tables_;
  const int first_, last_, low_bit_;
  const uint64_t band_;
  int predictors_[kMaxComponents] = {};
  int ended_blocks_ = 0;  // So many more have no new coefficient in the band.
};

}  // namespace torchdali::jpeg
