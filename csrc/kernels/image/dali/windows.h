// Operations on a window around each element.
#pragma once

#include <cstring>

#include "kernels/image/dali/operands.h"
#include "kernels/image/median.h"

namespace torchdali::image::dali {

struct Window {
  int width, height, anchor_x, anchor_y;
};

// All kinds of taps give the element in a row and column of the first row's window, for each of
// kColumns neighbouring elements. These lie within the image.
template <class T>
struct InnerTaps {
  static constexpr int kColumns = kBandColumns;
  static constexpr int kLongestRun = kBandRows > 2 ? 7 : 3;
  View<const T> in;
  int column, top;  // Of the first window's corner. The column counts elements.

  TD_PORTABLE T operator()(int v, int u, int i) const {
    return (in.row(top + v) + (column + u * in.step))[i];
  }
};

// These lie less than the image's size beyond it, so they need no branch. A GPU's thread then waits
// for all its loads at once, and does not hold up its block.
template <class T>
struct NearTaps {
  static constexpr int kColumns = 1;
  static constexpr int kLongestRun = 3;
  View<const T> in;
  int left, top, channel;
  Border border;
  T fill;

  TD_PORTABLE int within(int index, int size) const {
    const int edge = border == Border::kReflect1001;
    const int mirrored = index < 0 ? -(index + edge) : size - 2 + edge - (index - size);
    const int wrapped = index < 0 ? index + size : index - size;
    const bool moves =
        unsigned(index) >= unsigned(size) && border != Border::kFill && border != Border::kClamp;
    return clamp(moves ? (border == Border::kWrap ? wrapped : mirrored) : index, 0, size - 1);
  }

  TD_PORTABLE T operator()(int v, int u, int) const {
    const int x = within(left + u, in.width), y = within(top + v, in.height);
    const T value = in.pixel(x, y)[channel];
    return (border == Border::kFill) & ((x != left + u) | (y != top + v)) ? fill : value;
  }
};

// Without data, all is the fill.
template <class T>
struct FarTaps {
  static constexpr int kColumns = 1;
  static constexpr int kLongestRun = 1;
  View<const T> in;
  int left, top, channel;
  Border border;
  T fill;

  TD_OUT_OF_LINE T operator()(int v, int u, int) const {
    const int x = locate(left + u, in.width, border);
    const int y = locate(top + v, in.height, border);
    return in.data && (x | y) >= 0 ? in.pixel(x, y)[channel] : fill;
  }
};

TD_PORTABLE bool is_near(int first, int count, int size) {
  return size > 0 && first > -size && first - size < size - count;
}

// Calls make(taps, column, top) for bands that cover the part. A row's last may overlap another.
template <class T, class Make>
TD_PORTABLE void each_band(const View<const T>& in, Window window, Border border, T fill,
                           bool has_data, Rect part, Make make) {
  const int right = part.x + part.width, reach = window.anchor_x * in.step;
  const int first = greater(part.x, reach);
  const int end = lesser(right, (in.width - window.width + 1) * in.step + reach);
  for (int y = part.y; y < part.y + part.height; y += kBandRows) {
    const int top = y - window.anchor_y;
    const bool has_inner = has_data && end - first >= kBandColumns && top >= 0 &&
                           top + kBandRows + window.height - 1 <= in.height;
    for (int x = part.x; x < right;) {
      if (has_inner && x >= first && x < end) {
        x = lesser(x, end - kBandColumns);
        make(InnerTaps<T>{in, x - reach, top}, x, y);
        x += kBandColumns;
        continue;
      }
      const int left = x / in.step - window.anchor_x, channel = x % in.step;
      if (has_data && is_near(left, window.width, in.width) &&
          is_near(top, kBandRows + window.height - 1, in.height)) {
        make(NearTaps<T>{in, left, top, channel, border, fill}, x, y);
      } else {
        make(FarTaps<T>{in, left, top, channel, border, fill}, x, y);
      }
      ++x;
    }
  }
}

// Calls work(first row, count) for runs of a window's rows. The rows of a band share a run's loads,
// which needs a count that the compiler knows.
template <class Taps, class Work>
TD_PORTABLE void each_run(int rows, Work work) {
  int v = 0;
  if constexpr (Taps::kLongestRun >= 7) {
    TD_KEEP_LOOP
    for (; v + 7 <= rows; v += 7) work(v, std::integral_constant<int, 7>{});
    if (v + 5 <= rows) work(v, std::integral_constant<int, 5>{}), v += 5;
  }
  if constexpr (Taps::kLongestRun >= 3) {
    TD_KEEP_LOOP
    for (; v + 3 <= rows; v += 3) work(v, std::integral_constant<int, 3>{});
  }
  TD_KEEP_LOOP
  for (; v < rows; ++v) work(v, std::integral_constant<int, 1>{});
}

template <int kColumns, class T, class ValueAt>
TD_PORTABLE void store_band(const View<T>& out, int x, int top, ValueAt value_at) {
  TD_UNROLL
  for (int row = 0; row < kBandRows; ++row) {
    if (top + row >= out.height) break;
    T* __restrict__ to = out.row(top + row) + x;
    for (int i = 0; i < kColumns; ++i) to[i] = value_at(row, i);
  }
}

// The sums go column by column, whatever the runs, so every element is rounded in the same way.
template <class Taps>
TD_PORTABLE void add_slice(const op::Correlate& node, const Taps& taps, const float* weights,
                           float (&sums)[kBandRows][Taps::kColumns]) {
  TD_KEEP_LOOP
  for (int u = 0; u < node.taps_x; ++u) {
    each_run<Taps>(node.taps_y, [&](int v, auto count) TD_ALWAYS_INLINE {
      constexpr int kCount = decltype(count)::value;
      float own[kCount];
      TD_UNROLL
      for (int tap = 0; tap < kCount; ++tap) own[tap] = weights[(v + tap) * node.taps_x + u];
      for (int i = 0; i < Taps::kColumns; ++i) {
        float values[kBandRows + kCount - 1];
        TD_UNROLL
        for (int row = 0; row < kBandRows + kCount - 1; ++row) values[row] = taps(v + row, u, i);
        TD_UNROLL
        for (int tap = 0; tap < kCount; ++tap) {
          TD_UNROLL
          for (int row = 0; row < kBandRows; ++row) {
            sums[row][i] = fmaf(own[tap], values[row + tap], sums[row][i]);
          }
        }
      }
    });
  }
}

template <class T>
TD_PORTABLE void make_part(const op::Correlate& node, const Operands<T>& on, Rect part) {
  const View<T>& out = on.out;
  const auto* weights = static_cast<const float*>(on.data[0]);
  const T fill = on.data[1] ? *static_cast<const T*>(on.data[1]) : to_element<T>(node.fill, true);
  const auto* addends = static_cast<const float*>(on.data[2]);
  const int front = on.z - node.anchor_z;
  const bool has_slices =
      node.border != Border::kFill || (front >= 0 && front + node.taps_z <= on.depth);
  const Window window{node.taps_x, node.taps_y, node.anchor_x, node.anchor_y};
  const auto make = [&](auto taps, int x, int top) TD_ALWAYS_INLINE {
    constexpr int kColumns = decltype(taps)::kColumns;
    float sums[kBandRows][kColumns] = {};
    if (addends) {
      TD_UNROLL
      for (int row = 0; row < kBandRows; ++row) {
        const float* from = addends + ptrdiff_t(lesser(top + row, out.height - 1)) * out.pitch + x;
        for (int i = 0; i < kColumns; ++i) sums[row][i] = from[i];
      }
    }
    TD_KEEP_LOOP
    for (int w = 0; w < node.taps_z; ++w) {
      const int z = locate(front + w, on.depth, node.border);
      taps.in.data = z < 0 ? nullptr : on.in.row(z * on.in.height);
      add_slice(node, taps, weights + w * node.taps_x * node.taps_y, sums);
    }
    if (on.writes_floats) {
      const View<float> floats{reinterpret_cast<float*>(out.data),
                               out.width,
                               out.height,
                               out.channels,
                               out.step,
                               out.pitch};
      store_band<kColumns>(floats, x, top, [&](int row, int i) { return sums[row][i]; });
    } else {
      store_band<kColumns>(out, x, top, [&](int row, int i) TD_ALWAYS_INLINE {
        return to_element<T>(sums[row][i], node.rounds_to_even);
      });
    }
  };
  each_band(on.in, window, node.border, fill, has_slices, part, make);
}

// pick(a, b) never prefers `neutral`. It goes across first, and then down.
template <class T, class Pick>
TD_PORTABLE void pick_in_windows(const op::Morph& node, const Operands<T>& on, Rect part, T neutral,
                                 Pick pick) {
  const Window window{node.taps_x, node.taps_y, node.anchor_x, node.anchor_y};
  const auto make = [&](const auto& taps, int x, int top) TD_ALWAYS_INLINE {
    using Taps = std::remove_cvref_t<decltype(taps)>;
    T picked[kBandRows][Taps::kColumns];
    TD_UNROLL
    for (int row = 0; row < kBandRows; ++row) {
      for (int i = 0; i < Taps::kColumns; ++i) picked[row][i] = neutral;
    }
    each_run<Taps>(node.taps_y, [&](int v, auto count) TD_ALWAYS_INLINE {
      constexpr int kCount = decltype(count)::value, kLines = kBandRows + kCount - 1;
      T lines[kLines][Taps::kColumns];
      TD_UNROLL
      for (int line = 0; line < kLines; ++line) {
        for (int i = 0; i < Taps::kColumns; ++i) lines[line][i] = neutral;
      }
      TD_KEEP_LOOP
      for (int u = 0; u < node.taps_x; ++u) {
        TD_UNROLL
        for (int line = 0; line < kLines; ++line) {
          for (int i = 0; i < Taps::kColumns; ++i) {
            lines[line][i] = pick(taps(v + line, u, i), lines[line][i]);
          }
        }
      }
      TD_UNROLL
      for (int tap = 0; tap < kBandRows * kCount; ++tap) {
        const int row = tap / kCount;
        for (int i = 0; i < Taps::kColumns; ++i) {
          picked[row][i] = pick(lines[row + tap % kCount][i], picked[row][i]);
        }
      }
    });
    store_band<Taps::kColumns>(on.out, x, top, [&](int row, int i) { return picked[row][i]; });
  };
  each_band(on.in, window, node.border, neutral, true, part, make);
}

template <class T>
TD_PORTABLE void make_part(const op::Morph& node, const Operands<T>& on, Rect part) {
  if (node.grows) {
    pick_in_windows(node, on, part, T(kLeast<T>), [](T a, T b) { return greater(a, b); });
  } else {
    pick_in_windows(node, on, part, T(kGreatest<T>), [](T a, T b) { return lesser(a, b); });
  }
}

// Unsigned numbers in the order of the elements.
template <class T>
struct Ranks {
  using Rank = std::conditional_t<sizeof(T) == 4, uint32_t,
                                  std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>;
  static constexpr Rank kTopBit = Rank(1) << (8 * sizeof(T) - 1);

  // The bits that tell an element from its rank.
  static TD_PORTABLE Rank flips(bool is_negative) {
    if (std::is_floating_point_v<T> && is_negative) return Rank(-1);
    return std::is_signed_v<T> ? kTopBit : 0;
  }

  static TD_PORTABLE Rank of(T element) {
    Rank bits;
    memcpy(&bits, &element, sizeof bits);
    return bits ^ flips(bits & kTopBit);
  }

  static TD_PORTABLE T element(Rank rank) {
    const Rank bits = rank ^ flips(!(rank & kTopBit));
    T element;
    memcpy(&element, &bits, sizeof bits);
    return element;
  }
};

// The median is the highest rank that more than half of the window reaches. Finding its bits from
// the top down needs no room for sorting.
template <class T, class Taps>
TD_PORTABLE void find_medians(const op::Median& node, const Taps& taps, const View<T>& out, int x,
                              int top) {
  using Rank = typename Ranks<T>::Rank;
  const int half = node.taps_x * node.taps_y / 2;
  Rank ranks[kBandRows][Taps::kColumns] = {};
  TD_KEEP_LOOP
  for (Rank bit = Ranks<T>::kTopBit; bit; bit >>= 1) {
    uint16_t counts[kBandRows][Taps::kColumns] = {};
    TD_KEEP_LOOP
    for (int u = 0; u < node.taps_x; ++u) {
      each_run<Taps>(node.taps_y, [&](int v, auto count) TD_ALWAYS_INLINE {
        constexpr int kCount = decltype(count)::value;
        for (int i = 0; i < Taps::kColumns; ++i) {
          Rank seen[kBandRows + kCount - 1];
          TD_UNROLL
          for (int row = 0; row < kBandRows + kCount - 1; ++row) {
            seen[row] = Ranks<T>::of(taps(v + row, u, i));
          }
          TD_UNROLL
          for (int tap = 0; tap < kBandRows * kCount; ++tap) {
            const int row = tap / kCount;
            counts[row][i] += seen[row + tap % kCount] >= Rank(ranks[row][i] | bit);
          }
        }
      });
    }
    TD_UNROLL
    for (int row = 0; row < kBandRows; ++row) {
      for (int i = 0; i < Taps::kColumns; ++i) ranks[row][i] |= counts[row][i] > half ? bit : 0;
    }
  }
  store_band<Taps::kColumns>(out, x, top,
                             [&](int row, int i) { return Ranks<T>::element(ranks[row][i]); });
}

template <int kSide, class T, class Taps>
TD_PORTABLE void sort_medians(const Taps& taps, const View<T>& out, int x, int top) {
  const int rows = lesser(+kBandRows, out.height - top);
  TD_KEEP_LOOP
  for (int row = 0; row < rows; ++row) {
    T medians[Taps::kColumns];
    for (int i = 0; i < Taps::kColumns; ++i) {
      medians[i] = median_of<kSide * kSide>(
          [&](int tap) TD_ALWAYS_INLINE { return taps(row + tap / kSide, tap % kSide, i); });
    }
    for (int i = 0; i < Taps::kColumns; ++i) out.row(top + row)[x + i] = medians[i];
  }
}

template <class T>
TD_PORTABLE void make_part(const op::Median& node, const Operands<T>& on, Rect part) {
  const Window window{node.taps_x, node.taps_y, node.taps_x / 2, node.taps_y / 2};
  const auto make = [&](const auto& taps, int x, int top) TD_ALWAYS_INLINE {
    if (node.taps_x == 3 && node.taps_y == 3) return sort_medians<3>(taps, on.out, x, top);
    if (node.taps_x == 5 && node.taps_y == 5) return sort_medians<5>(taps, on.out, x, top);
    find_medians(node, taps, on.out, x, top);
  };
  each_band(on.in, window, Border::kClamp, T{}, true, part, make);
}

}  // namespace torchdali::image::dali
