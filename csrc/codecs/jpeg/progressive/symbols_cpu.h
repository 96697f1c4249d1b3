// The symbols of a progressive scan, for the host's decoder.
#pragma once

#include <algorithm>

#include "codecs/jpeg/progressive/scan.h"

namespace torchdali::jpeg {

// A code, and the number that follows it.
struct Symbol {
  // These advance beyond any band, so one comparison tells them from a coefficient.
  static constexpr uint8_t kEndsBand = 100, kInvalid = 101, kUnusual = 102;

  uint8_t advance;  // Its run plus one.
  uint8_t bits;
  int16_t value;  // An AC value is shifted to its bit. At a band's end, how many blocks end there.
};

// A window has the stream's next bits at its top.
class SymbolTable {
 public:
  static constexpr int kPrefixBits = 10;

  // `place` is the component's in the scan.
  void build(const Scan& scan, int place) {
    code_ = &scan.codes[place];
    is_ac_ = !scan.is_dc();
    shift_ = is_ac_ ? scan.low_bit : 0;
    widest_ = scan.widest_value();
    int prefix = 0;
    for (int length = 1; length <= kPrefixBits; ++length) {
      while (prefix < code_->limit[length] >> (16 - kPrefixBits)) {
        const Symbol symbol = decode(uint64_t(prefix) << (64 - kPrefixBits), length);
        const bool is_usual = symbol.bits <= kPrefixBits && (symbol.value != 0 || !is_ac_);
        const int span = 1 << (kPrefixBits - (is_usual ? symbol.bits : length));
        fill(prefix, span, is_usual ? symbol : unusual(length));
        prefix += span;
      }
    }
    fill(prefix, kPrefixes - prefix, unusual(kPrefixBits + 1));
  }

  // A symbol is unusual if it is longer than the prefix, or is only a run of zeros.
  Symbol usual_at(uint64_t window) const {
    const size_t prefix = window >> (64 - kPrefixBits);
    return {advances_[prefix], bits_[prefix], values_[prefix]};
  }

  // Any symbol, given what `usual_at` has said. It takes 31 bits at most.
  Symbol complete(Symbol usual, uint64_t window) const {
    if (usual.advance != Symbol::kUnusual) return usual;
    for (int length = usual.bits; length <= 16; ++length) {
      if (window >> 48 < code_->limit[length]) return decode(window, length);
    }
    return kInvalid;
  }

 private:
  static constexpr int kPrefixes = 1 << kPrefixBits;
  static constexpr Symbol kInvalid{Symbol::kInvalid, 16, 0};

  static Symbol unusual(int least_length) { return {Symbol::kUnusual, uint8_t(least_length), 0}; }

  void fill(int prefix, int count, Symbol symbol) {
    std::fill_n(advances_ + prefix, count, symbol.advance);
    std::fill_n(bits_ + prefix, count, symbol.bits);
    std::fill_n(values_ + prefix, count, symbol.value);
  }

  Symbol decode(uint64_t window, int length) const {
    const int byte = code_->symbols[((window >> (64 - length)) + code_->offset[length]) & 255];
    const int run = byte >> 4, size = byte & 15;
    const bool ends_band = is_ac_ && size == 0 && run != 15;
    if (size > widest_) return kInvalid;
    const int number_bits = ends_band ? run : size, most = (1 << number_bits) - 1;
    const uint8_t bits = length + number_bits;
    const int number = window >> (64 - bits) & most;
    if (ends_band) return {Symbol::kEndsBand, bits, int16_t(most + 1 + number)};
    const int value = number > most >> 1 ? number : number - most;
    return {uint8_t(run + 1), bits, int16_t(value << shift_)};
  }

  // Apart, as that saves a step between one lookup and the next.
  uint8_t advances_[kPrefixes], bits_[kPrefixes];
  int16_t values_[kPrefixes];
  const HuffmanCode* code_;
  bool is_ac_;
  int shift_, widest_;
};

}  // namespace torchdali::jpeg
