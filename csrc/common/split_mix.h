// SplitMix64: number n of a stream is split_mix(start + n * kSplitMixStep).
#pragma once

#include "common/portable.h"

namespace torchdali {

constexpr uint64_t kSplitMixStep = 0x9E3779B97F4A7C15;

TD_PORTABLE uint64_t split_mix(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

}  // namespace torchdali
