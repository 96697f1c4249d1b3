// Undoes the filters of sixteen rows at once.
//
// A byte depends on those to its left and above it, so the bytes along a diagonal are independent.
// Each row is therefore set off from the one above by a pixel, and gets one lane of a vector.
#pragma once

#include "common/arena.h"
#include "common/bytes.h"

namespace torchdali::png {

class Unfilter {
 public:
  static constexpr int kRows = 16;
  static constexpr uint8_t kLastFilter = 4;

  Unfilter() = default;
  // For rows of up to `most_bytes`, whose filters look `step` bytes back.
  Unfilter(size_t most_bytes, int step, Arena& arena);

  // Calls take(y, row) with the first `bytes` of each of the first `rows` rows. A few more bytes
  // may be read. The lines' filters must be valid.
  template <class Take>
  void run(const uint8_t* lines, size_t line_size, int rows, size_t bytes, Take take) {
    start();
    for (int top = 0; top < rows; top += kRows) {
      const int count = rows - top < kRows ? rows - top : kRows;
      make_band(lines + top * line_size, line_size, count, bytes);
      for (int index = 0; index < count; ++index) take(top + index, row(index));
    }
  }

 private:
  void start();
  void make_band(const uint8_t* lines, size_t line_size, int count, size_t bytes);
  uint8_t* row(int index) const { return band_ + index * (pitch_ + step_); }

  int step_ = 0;
  size_t pitch_ = 0;
  uint8_t* above_ = nullptr;  // The last row of the band before.
  uint8_t* band_ = nullptr;
};

}  // namespace torchdali::png
