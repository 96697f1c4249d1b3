// libjpeg-turbo's chroma upsampling and colour conversion.
#pragma once

#include "codecs/jpeg/task.h"

namespace torchdali::jpeg {

// The samples that a pixel draws on along one axis: three parts of `near` to one of `far`.
struct Neighbours {
  int near, far;
};

// Edges and parity are those of the whole image; the result counts from the plane's first block.
TD_PORTABLE Neighbours neighbours(const Sampling& sampling, int first_block, uint32_t pixel) {
  const int ratio = sampling.ratio;
  const int near = ratio == 1 ? pixel : ratio == 2 ? pixel / 2 : pixel / (ratio == 3 ? 3u : 4u);
  const int far =
      sampling.interpolate ? clamp(near + (pixel % 2 ? 1 : -1), 0, sampling.samples - 1) : near;
  return {near - 8 * first_block, far - 8 * first_block};
}

// In sixteenths. libjpeg varies the rounding so that it has no bias.
TD_PORTABLE int upsampling_bias(bool across, bool down, int x, int y) {
  if (across && down) return x & 1 ? 7 : 8;
  return (across ? x : y) & 1 ? 8 : 4;
}

TD_PORTABLE int blend(int near, int far) { return 3 * near + far; }

// From two columns that are already blended vertically.
TD_PORTABLE int upsample(int near_column, int far_column, int bias) {
  return (blend(near_column, far_column) + bias) >> 4;
}

TD_PORTABLE Pixel to_pixel(ColorSpace space, int first, int second, int third) {
  if (space == ColorSpace::kGrey) return first * 0x010101;
  if (space == ColorSpace::kRgb) return first | second << 8 | third << 16;
  const int cb = second - 128, cr = third - 128;
  return pack_pixel(first + ((91881 * cr + 32768) >> 16),
                    first + ((32768 - 22554 * cb - 46802 * cr) >> 16),
                    first + ((116130 * cb + 32768) >> 16));
}

// Converts kRows pixels of one column of the region, as far as they lie within it.
template <int kRows>
TD_PORTABLE void convert_column(const Task& task, int column, int first_row) {
  const Rect region = task.region;
  const int x = region.x + column;
  int samples[kMaxComponents][kRows] = {};
  TD_UNROLL
  for (int index = 0; index < kMaxComponents; ++index) {
    if (index >= task.frame.component_count) break;
    const Sampling across = task.frame.components[index].x, down = task.frame.components[index].y;
    const Plane plane = task.planes[index];
    const int pitch = 8 * plane.blocks.width;
    const Neighbours columns = neighbours(across, plane.blocks.x, x);
    const uint8_t *near = plane.samples + columns.near, *far = plane.samples + columns.far;
    const auto y_of = [&](int row) {
      return region.y + lesser(first_row + row, region.height - 1);
    };
    if (across.ratio == 1 && down.ratio == 1) {
      TD_UNROLL
      for (int row = 0; row < kRows; ++row) {
        samples[index][row] = near[(y_of(row) - 8 * plane.blocks.y) * pitch];
      }
      continue;
    }
    TD_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Neighbours rows = neighbours(down, plane.blocks.y, y_of(row));
      samples[index][row] =
          upsample(blend(near[rows.near * pitch], near[rows.far * pitch]),
                   blend(far[rows.near * pitch], far[rows.far * pitch]),
                   upsampling_bias(across.interpolate, down.interpolate, x, y_of(row)));
    }
  }
  const ColorSpace space = task.frame.color_space;
  Pixel* top = task.pixels + first_row * region.width + column;
  TD_UNROLL
  for (int row = 0; row < kRows; ++row) {
    if (first_row + row >= region.height) break;
    top[row * region.width] = to_pixel(space, samples[0][row], samples[1][row], samples[2][row]);
  }
}

}  // namespace torchdali::jpeg
