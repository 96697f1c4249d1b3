// Reads an unstuffed stream. peek() gives the next 32 bits, and skip() passes at most 31.
#pragma once

#include <cstring>

#include "common/portable.h"

namespace torchdali::jpeg {

#ifdef __CUDACC__

class BitReader {
 public:
  TD_PORTABLE BitReader(const uint8_t* stream, uint32_t bit)
      : words_(reinterpret_cast<const uint32_t*>(stream)),
        bit_(bit),
        high_(swap(load(0))),
        low_(swap(load(1))),
        ahead_(load(2)) {}

  TD_PORTABLE uint32_t position() const { return bit_; }
  TD_PORTABLE uint32_t peek() const { return __funnelshift_l(low_, high_, bit_); }

  TD_PORTABLE void skip(uint32_t bits) {
    const uint32_t before = bit_;
    bit_ += bits;
    if ((before ^ bit_) & 32) {
      high_ = low_;
      low_ = swap(ahead_);
      ahead_ = load(2);
    }
  }

 private:
  TD_PORTABLE uint32_t load(int ahead) const { return __ldg(words_ + (bit_ >> 5) + ahead); }
  TD_PORTABLE static uint32_t swap(uint32_t word) { return __byte_perm(word, 0, 0x0123); }

  const uint32_t* words_;
  uint32_t bit_;
  uint32_t high_, low_, ahead_;
};

#else

class BitReader {
 public:
  BitReader(const uint8_t* stream, uint32_t bit) : stream_(stream), bit_(bit), window_(load()) {}

  uint32_t position() const { return bit_; }
  uint32_t peek() const { return window_ >> 32; }

  void skip(uint32_t bits) {
    // Loading from the old position does not have to wait for the table lookup that gives `bits`.
    window_ = load() << bits;
    bit_ += bits;
    if (bits > kLoadedBits - 32) [[unlikely]] {
      window_ = load();
    }
  }

 private:
  static constexpr uint32_t kLoadedBits = 57;

  uint64_t load() const {
    uint64_t word;
    std::memcpy(&word, stream_ + bit_ / 8, sizeof word);
    return __builtin_bswap64(word) << bit_ % 8;
  }

  const uint8_t* stream_;
  uint32_t bit_;
  uint64_t window_;
};

#endif

}  // namespace torchdali::jpeg
