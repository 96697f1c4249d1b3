#include "codecs/png/unfilter.h"

#include <cstring>

#include "common/portable.h"
#include "common/simd.h"

#ifdef __clang__
#define TD_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define TD_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Column{__VA_ARGS__})
#endif

namespace torchdali::png {
namespace {

enum Filter : uint8_t { kNone, kLeft, kUp, kAverage, kPaeth };

constexpr int kRows = Unfilter::kRows;
// A byte of each row.
using Column = uint8_t __attribute__((vector_size(kRows)));

Column load(const uint8_t* from) {
  Column bytes;
  std::memcpy(&bytes, from, sizeof bytes);
  return bytes;
}

void transpose(Column (&square)[kRows]) {
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    Column mixed[kRows];
#pragma GCC unroll 8
    for (int i = 0; i < kRows / 2; ++i) {
      const Column a = square[i], b = square[i + kRows / 2];
      mixed[2 * i] = TD_SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      mixed[2 * i + 1] =
          TD_SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) square[i] = mixed[i];
  }
}

// Each row gets the value of the row above. The first gets the last value of `before`.
Column moved_down(Column before, Column values) {
  return TD_SHUFFLE(before, values, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30);
}

// The estimate is the corner, mirrored between the other two. So the nearest of the three is the
// corner, unless that is at least twice as far from one of them as from the other. No value here
// needs more than a byte.
Column paeth(Column left, Column up, Column corner) {
  const Column low = lesser(left, up), high = greater(left, up);
  const Column over_low = greater(corner, low) - low, under_high = high - lesser(corner, high);
  const Column nearest = lesser(over_low, under_high);
  const Column farthest = greater(over_low, under_high);
  const Column outer = nearest == under_high ? low : high;
  return lesser(farthest - nearest, nearest) == nearest ? outer : corner;
}

template <int kStep>
void unfilter_diagonals(Column filters, const uint8_t* above, uint8_t* band, size_t pitch,
                        size_t bytes) {
  const auto lanes_with = [&](uint8_t filter) { return Column(filters == filter); };
  const Column is_left = lanes_with(kLeft), is_up = lanes_with(kUp);
  const Column is_average = lanes_with(kAverage), is_paeth = lanes_with(kPaeth);
  Column lefts[kStep] = {}, corners[kStep] = {};  // For the next bytes.
  for (size_t x = 0; x < bytes + (kRows - 1) * kStep; x += kRows) {
    Column square[kRows];
#pragma GCC unroll 16
    for (int y = 0; y < kRows; ++y) square[y] = load(band + y * pitch + x);
    transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      const Column left = lefts[0], up = moved_down(load(above + x + i - (kRows - 1)), left);
      const Column average = (left & up) + ((left ^ up) >> 1);
      square[i] += (left & is_left) | (up & is_up) | (average & is_average);
      square[i] += paeth(left, up, corners[0]) & is_paeth;
      for (int k = 1; k < kStep; ++k) lefts[k - 1] = lefts[k], corners[k - 1] = corners[k];
      lefts[kStep - 1] = square[i];
      corners[kStep - 1] = up;
    }
    transpose(square);
#pragma GCC unroll 16
    for (int y = 0; y < kRows; ++y) std::memcpy(band + y * pitch + x, &square[y], kRows);
  }
}

TD_VECTORISED void unfilter_band(int step, const uint8_t* filters, const uint8_t* above,
                                 uint8_t* band, size_t pitch, size_t bytes) {
  switch (step) {
    case 1:
      return unfilter_diagonals<1>(load(filters), above, band, pitch, bytes);
    case 2:
      return unfilter_diagonals<2>(load(filters), above, band, pitch, bytes);
    case 3:
      return unfilter_diagonals<3>(load(filters), above, band, pitch, bytes);
    case 4:
      return unfilter_diagonals<4>(load(filters), above, band, pitch, bytes);
    case 6:
      return unfilter_diagonals<6>(load(filters), above, band, pitch, bytes);
    default:
      return unfilter_diagonals<8>(load(filters), above, band, pitch, bytes);
  }
}

TD_VECTORISED void add_row(const uint8_t* above, uint8_t* row, size_t bytes) {
  for (size_t x = 0; x < bytes; ++x) row[x] += above[x];
}

}  // namespace

Unfilter::Unfilter(size_t most_bytes, int step, Arena& arena)
    // An odd number of cache lines, so that the rows do not compete for one set.
    : step_(step), pitch_(round_up(most_bytes + kRows * (step + 1), 128) + 64) {
  above_ = arena.take<uint8_t>(kRows + pitch_);
  band_ = arena.take<uint8_t>(kRows * pitch_);
}

// What lies before each row is zero, as the filters expect, and unfiltering leaves it so.
void Unfilter::start() {
  std::memset(above_, 0, kRows + pitch_);
  std::memset(band_, 0, kRows * pitch_);
}

void Unfilter::make_band(const uint8_t* lines, size_t line_size, int count, size_t bytes) {
  uint8_t filters[kRows] = {};
  uint8_t* const above = above_ + kRows;
  bool looks_left = false;
  for (int y = 0; y < count; ++y) {
    filters[y] = lines[y * line_size];
    looks_left |= filters[y] != kNone && filters[y] != kUp;
    std::memcpy(row(y), lines + y * line_size + 1, bytes);
  }
  if (looks_left) {
    unfilter_band(step_, filters, above, band_, pitch_, bytes);
  } else {
    for (int y = 0; y < count; ++y) {
      if (filters[y] == kUp) add_row(y ? row(y - 1) : above, row(y), bytes);
    }
  }
  std::memcpy(above, row(count - 1), bytes);
}

}  // namespace torchdali::png
