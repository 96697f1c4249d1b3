#pragma once

#include <cstdint>

namespace torchdali::program {

// SplitMix64, keyed by a sample's position in the epoch, so threads and prefetching cannot change
// what the sample draws.
class Random {
 public:
  Random(uint64_t seed, uint64_t position) : state_(mix(mix(seed) + position * kIncrement)) {}

  // In [low, high).
  double uniform(double low, double high) { return low + (high - low) * (next() >> 11) * 0x1p-53; }

  // In [0, most].
  int up_to(int most) { return next() % (uint64_t(most) + 1); }

 private:
  static constexpr uint64_t kIncrement = 0x9E3779B97F4A7C15;

  static uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }

  uint64_t next() { return mix(state_ += kIncrement); }

  uint64_t state_;
};

}  // namespace torchdali::program
