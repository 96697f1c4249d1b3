// What lies beyond the ends of an axis.
#pragma once

#include "common/portable.h"

namespace torchdali::array {

enum class Border : int32_t { kFill, kClamp, kReflect101, kReflect1001, kWrap };

// Negative for the fill value.
TD_PORTABLE int locate(int index, int size, Border border) {
  if (index >= 0 && index < size) return index;
  if (border == Border::kFill || size == 0) return -1;
  if (border == Border::kClamp || size == 1) return clamp(index, 0, size - 1);
  if (border == Border::kWrap) return (index % size + size) % size;
  const int repeats_edge = border == Border::kReflect1001;
  const int64_t period = 2 * (int64_t(size) - 1 + repeats_edge);
  const int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - repeats_edge - phase;
}

}  // namespace torchdali::array
