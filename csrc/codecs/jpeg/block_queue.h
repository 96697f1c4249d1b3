#pragma once

#include "codecs/jpeg/idct.h"
#include "common/simd.h"

namespace torchdali::jpeg {

inline bool in_range(const RangeCheck<Lanes>& check) {
  const Lanes excess = check.excess();
  for (int lane = 0; lane < kLanes; ++lane) {
    if (excess[lane]) return false;
  }
  return true;
}

// Collects blocks, and transforms them a vector at a time.
class BlockQueue {
 public:
  void store(int zigzag, int value) { coefficients_[zigzag][queued_] = value; }

  void finish_block(uint8_t* corner, int pitch) {
    corners_[queued_] = corner;
    pitches_[queued_] = pitch;
    if (++queued_ == kLanes) flush();
  }

  void flush() {
    inverse_dct([&](int zigzag) { return check_(load_lanes(coefficients_[zigzag])); }, check_,
                [&](int row, Lanes left, Lanes right) {
                  store_lanes(samples_[row][0], left);
                  store_lanes(samples_[row][1], right);
                });
    for (int lane = 0; lane < queued_; ++lane) {
      for (int row = 0; row < 8; ++row) {
        const int32_t words[2] = {samples_[row][0][lane], samples_[row][1][lane]};
        std::memcpy(corners_[lane] + row * pitches_[lane], words, sizeof words);
      }
    }
    std::memset(coefficients_, 0, sizeof coefficients_);
    queued_ = 0;
  }

  bool in_range() const { return jpeg::in_range(check_); }

 private:
  alignas(sizeof(Lanes)) int32_t coefficients_[64][kLanes] = {};
  alignas(sizeof(Lanes)) int32_t samples_[8][2][kLanes];
  RangeCheck<Lanes> check_;
  uint8_t* corners_[kLanes];
  int pitches_[kLanes];
  int queued_ = 0;
};

}  // namespace torchdali::jpeg
