#pragma once

#include <cstdint>

#include "common/split_mix.h"

namespace torchdali::program {

// SplitMix64, keyed by a sample's position in the epoch, so threads and prefetching cannot change
// what the sample draws.
class Random {
 public:
  Random(uint64_t seed, uint64_t position)
      : state_(split_mix(split_mix(seed) + position * kSplitMixStep)) {}

  // In [low, high).
  double uniform(double low, double high) { return low + (high - low) * (next() >> 11) * 0x1p-53; }

  // In [0, most].
  int up_to(int most) { return next() % (uint64_t(most) + 1); }

 private:
  uint64_t next() { return split_mix(state_ += kSplitMixStep); }

  uint64_t state_;
};

}  // namespace torchdali::program
