// What the operations of DALI's operators work on. Each has a function
//
//   void make_part(const Node&, const Operands<T>&, Rect part)
//
// that serves programs and image tasks alike. The parts cover the node's grid, and each starts at a
// multiple of eight rows. A part is one column of eight rows on the GPU, and all on the host.
#pragma once

#include <math.h>

#include <concepts>
#include <type_traits>

#include "kernels/array/border.h"
#include "kernels/image/effect.h"

// The first is for what a launcher needs as well as its kernel. The others keep the code small,
// which saves registers and compile time.
#ifdef __CUDACC__
#define TD_BOTH_SIDES __host__ __device__ inline
#define TD_OUT_OF_LINE __device__ __noinline__ inline
#define TD_KEEP_LOOP _Pragma("unroll 1")
#else
#define TD_BOTH_SIDES inline
#define TD_OUT_OF_LINE __attribute__((noinline)) inline
#define TD_KEEP_LOOP _Pragma("GCC unroll 1")
#endif

namespace torchdali::image::dali {

// The elements that are made together. A GPU's thread loads many rows at once, which hides the wait
// for memory. The host makes vectors of columns.
#ifdef __CUDACC__
constexpr int kBandColumns = 1, kBandRows = 8;
#else
constexpr int kBandColumns = 32, kBandRows = 2;
#endif

template <class T>
struct View {
  T* data;
  int width, height, channels;
  int step, pitch;  // In elements, from one pixel to the next and from one row to the next.

  TD_PORTABLE T* row(int y) const { return data + ptrdiff_t(y) * pitch; }
  TD_PORTABLE T* pixel(int x, int y) const { return row(y) + x * step; }
};

template <class T>
struct Operands {
  View<const T> in;  // The first slice, if it is a volume.
  View<T> out;
  const void* data[3];
  // Only `correlate` knows volumes, and outputs of another type.
  int depth = 1, z = 0;
  bool writes_floats = false;
};

template <class T, class... Kinds>
concept Among = (std::same_as<T, Kinds> || ...);

// The columns of their grids are elements. They need not tell one channel from another.
template <class Node>
concept ByElement = Among<Node, op::Correlate, op::Morph, op::Median, op::PasteRegions>;

template <class Node>
TD_BOTH_SIDES Extent grid_of(Extent output, int step) {
  if (ByElement<Node>) return {output.width * step, output.height};
  if (std::same_as<Node, op::JpegToPlanes>) return {output.width, output.height / 3};
  if (std::same_as<Node, op::JpegQuantize>) return {output.width / 2, output.height};
  return output;
}

TD_OUT_OF_LINE int locate_beyond(int index, int size, Border border) {
  return array::locate(index, size, border);
}

// Negative for the fill.
TD_PORTABLE int locate(int index, int size, Border border) {
  if (unsigned(index) < unsigned(size)) return index;
  if (border == Border::kFill) return -1;
  return border == Border::kClamp ? clamp(index, 0, size - 1) : locate_beyond(index, size, border);
}

template <class Make>
TD_PORTABLE void each_item(Rect part, Make make) {
  for (int y = part.y; y < part.y + part.height; ++y) {
    for (int i = 0; i < part.width; ++i) make(part.x + i, y);
  }
}

template <class T>
constexpr float kLeast = std::is_floating_point_v<T> ? -INFINITY
                         : std::is_signed_v<T>       ? -32768
                                                     : 0;
template <class T>
constexpr float kGreatest = std::is_floating_point_v<T> ? INFINITY
                            : sizeof(T) == 1            ? 255
                                                        : kLeast<T> + 65535;

// Rounds and saturates. OpenCV takes halves to the even neighbour, and DALI away from zero.
template <class T>
TD_PORTABLE T to_element(float value, bool to_even) {
  if constexpr (std::is_floating_point_v<T>) {
    return value;
  } else {
    value = lesser(greater(value, kLeast<T>), kGreatest<T>);
    const float even = (value + 0x1.8p23f) - 0x1.8p23f;
    const bool goes_away = !to_even & (fabsf(value - even) == 0.5f);
    return T(int(goes_away ? value + copysignf(0.5f, value) : even));
  }
}

}  // namespace torchdali::image::dali
