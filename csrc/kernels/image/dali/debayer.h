// Demosaicing. at(dx, dy) is the sensor's value at an offset from the pixel.
#pragma once

#include "kernels/image/dali/operands.h"

namespace torchdali::image::dali {

// A row of the sensor has green and one more colour, its own.
struct Colours {
  int own, green, other;
};

TD_PORTABLE int distance(int a, int b) { return greater(a - b, b - a); }

// Four times the means of the nearest cells of each colour.
template <class At>
TD_PORTABLE Colours sum_neighbours(At at, bool is_green) {
  const int across = at(-1, 0) + at(1, 0), down = at(0, -1) + at(0, 1), centre = 4 * at(0, 0);
  const int corners = at(-1, -1) + at(1, -1) + at(-1, 1) + at(1, 1);
  return is_green ? Colours{2 * across, centre, 2 * down} : Colours{centre, across + down, corners};
}

template <class At>
TD_PORTABLE Colours interpolate_bilinear(At at, bool is_green, bool follows_edges) {
  Colours sums = sum_neighbours(at, is_green);
  if (follows_edges && !is_green) {
    const bool goes_down = distance(at(-1, 0), at(1, 0)) > distance(at(0, -1), at(0, 1));
    sums.green = 2 * (goes_down ? at(0, -1) + at(0, 1) : at(-1, 0) + at(1, 0));
  }
  return {(sums.own + 2) >> 2, (sums.green + 2) >> 2, (sums.other + 2) >> 2};
}

// Green comes from the axis along which the pixel's own colour bends less. NPP averages two values
// at a time and rounds down, so their order matters.
template <class At>
TD_PORTABLE Colours interpolate_correlated(At at, bool is_green, bool is_even_row) {
  const auto mean = [](int a, int b) { return (a + b) >> 1; };
  const int centre = at(0, 0), across = mean(at(-1, 0), at(1, 0)), down = mean(at(0, -1), at(0, 1));
  if (is_green) return {across, centre, down};
  const int bend_across = distance(2 * centre, at(-2, 0) + at(2, 0));
  const int bend_down = distance(2 * centre, at(0, -2) + at(0, 2));
  const int calmer = bend_across < bend_down ? across : down;
  const int side = is_even_row ? -1 : 1;  // Corners are paired in columns, or else in rows.
  return {centre, bend_across == bend_down ? mean(across, down) : calmer,
          mean(mean(at(-1, -1), at(side, -side)), mean(at(1, 1), at(-side, side)))};
}

// One of eight directions: how much the image changes that way, and twice its colours there.
struct Direction {
  int gradient;
  Colours colours;
};

// Here at(along, aside) turns with the direction.
template <class At>
TD_PORTABLE Direction look_straight(At at, bool is_green, bool is_across) {
  const auto change = [&](int along) {
    const auto over = [&](int aside) {
      return distance(at(along - 1, aside), at(along + 1, aside));
    };
    return over(-1) + 2 * over(0) + over(1);
  };
  const int gradient = change(0) + change(1), same = at(0, 0) + at(2, 0), next = 2 * at(1, 0);
  if (!is_green) return {gradient, {same, next, at(1, -1) + at(1, 1)}};
  const int beside = at(2, -1) + at(2, 1);
  return {gradient, is_across ? Colours{next, same, beside} : Colours{beside, same, next}};
}

// Here at(dx, dy) is mirrored so that the direction is (1, 1).
template <class At>
TD_PORTABLE Direction look_diagonally(At at, bool is_green) {
  const auto change = [&](int x, int y) {
    return 2 * distance(at(x - 1, y - 1), at(x + 1, y + 1));
  };
  const auto beside = [&](int k) {
    return distance(at(k, k - 1), at(k + 1, k)) + distance(at(k - 1, k), at(k, k + 1));
  };
  const int gradient = change(0, 0) + change(1, 1);
  if (is_green) {
    return {gradient + change(1, 0) + change(0, 1),
            {at(1, 0) + at(1, 2), 2 * at(1, 1), at(0, 1) + at(2, 1)}};
  }
  return {gradient + beside(0) + beside(1),
          {at(0, 0) + at(2, 2), (at(1, 0) + at(0, 1) + at(2, 1) + at(1, 2)) >> 1, 2 * at(1, 1)}};
}

// The variable number of gradients of Chang, Cheung and Pang: the differences between colours are
// averaged over the calmest directions.
template <class At>
TD_PORTABLE Colours interpolate_by_gradients(At at, bool is_green) {
  Direction directions[8];
  TD_UNROLL
  for (int index = 0; index < 4; ++index) {
    const int first = index & 1 ? 1 : -1, second = index & 2 ? 1 : -1;
    const bool is_across = index & 2;
    directions[index] = look_straight(
        [&](int along, int aside) {
          return is_across ? at(first * along, aside) : at(aside, first * along);
        },
        is_green, is_across);
    directions[4 + index] =
        look_diagonally([&](int x, int y) { return at(first * x, second * y); }, is_green);
  }
  int least = directions[0].gradient, most = least;
  TD_UNROLL
  for (int index = 1; index < 8; ++index) {
    least = lesser(least, directions[index].gradient);
    most = greater(most, directions[index].gradient);
  }
  Colours sums{};
  int count = 0;
  TD_UNROLL
  for (int index = 0; index < 8; ++index) {
    const auto [gradient, colours] = directions[index];
    if (gradient >= least + greater(most / 2, 1)) continue;
    sums = {sums.own + colours.own, sums.green + colours.green, sums.other + colours.other};
    ++count;
  }
  const int known = is_green ? sums.green : sums.own;
  const auto level = [&](int sum) {
    return clamp(at(0, 0) + int(rintf((sum - known) * (0.5f / count))), 0, 255);
  };
  return {level(sums.own), level(sums.green), level(sums.other)};
}

// make(at, is_green, is_red_row, to) sees the cells within kReach, mirrored at the edges.
template <int kReach, class T, class Make>
TD_PORTABLE void each_cell(const op::Debayer& node, const Operands<T>& on, Rect part, Make make) {
  const View<const T>& in = on.in;
  each_item(part, [&](int x, int y) TD_ALWAYS_INLINE {
    T* to = on.out.pixel(x, y);
    if (kReach == 1) {  // OpenCV repeats the results next to the edges.
      if (in.width < 3 || in.height < 3) return make([](int, int) { return 0; }, false, false, to);
      x = clamp(x, 1, in.width - 2), y = clamp(y, 1, in.height - 2);
    }
    const auto mirrored = [](int index, int size) {  // A size of two mirrors twice.
      if (kReach == 1) return index;
      const int last = size - 1;
      return distance(last - distance(last, distance(index, 0)), 0);
    };
    const bool is_red_row = (y & 1) == node.red_y, is_green = is_red_row != ((x & 1) == node.red_x);
    make(
        [&](int dx, int dy) TD_ALWAYS_INLINE {
          return int(in.row(mirrored(y + dy, in.height))[mirrored(x + dx, in.width)]);
        },
        is_green, is_red_row, to);
  });
}

template <class T>
TD_PORTABLE void store_colours(Colours colours, bool is_red_row, T* to) {
  to[0] = is_red_row ? colours.own : colours.other;
  to[1] = colours.green;
  to[2] = is_red_row ? colours.other : colours.own;
}

template <class T>
TD_PORTABLE void make_part(const op::Debayer& node, const Operands<T>& on, Rect part) {
  if (node.way == Demosaicing::kCorrelated) {
    each_cell<2>(node, on, part,
                 [&](auto at, bool is_green, bool is_red_row, T* to) TD_ALWAYS_INLINE {
                   const bool is_even_row = is_red_row == (node.red_y == 0);
                   store_colours(interpolate_correlated(at, is_green, is_even_row), is_red_row, to);
                 });
  } else if (node.way == Demosaicing::kGradients && lesser(on.in.width, on.in.height) >= 8) {
    each_cell<2>(node, on, part,
                 [](auto at, bool is_green, bool is_red_row, T* to) TD_ALWAYS_INLINE {
                   store_colours(interpolate_by_gradients(at, is_green), is_red_row, to);
                 });
  } else if (node.way == Demosaicing::kGrey) {
    each_cell<1>(node, on, part,
                 [](auto at, bool is_green, bool is_red_row, T* to) TD_ALWAYS_INLINE {
                   uint32_t rgb[3];
                   store_colours(sum_neighbours(at, is_green), is_red_row, rgb);
                   *to = (4899 * rgb[0] + 9617 * rgb[1] + 1868 * rgb[2] + (1 << 15)) >> 16;
                 });
  } else {
    const bool follows_edges = node.way == Demosaicing::kEdgeAware;
    each_cell<1>(node, on, part,
                 [&](auto at, bool is_green, bool is_red_row, T* to) TD_ALWAYS_INLINE {
                   store_colours(interpolate_bilinear(at, is_green, follows_edges), is_red_row, to);
                 });
  }
}

}  // namespace torchdali::image::dali
