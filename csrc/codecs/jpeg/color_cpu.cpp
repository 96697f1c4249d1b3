#include "codecs/jpeg/color_cpu.h"

#include "codecs/jpeg/color.h"
#include "common/simd.h"

namespace torchdali::jpeg {
namespace {

// Returns the component's samples for the region's part of image row y.
const uint8_t* upsample_row(const Task& task, int index, int y, int16_t* __restrict blended,
                            uint8_t* __restrict out) {
  const Sampling across = task.frame.components[index].x, down = task.frame.components[index].y;
  const Plane plane = task.planes[index];
  const int left = task.region.x, right = left + task.region.width - 1;
  const Neighbours rows = neighbours(down, plane.blocks.y, y);
  const uint8_t* near_row = plane.samples + size_t{8} * rows.near * plane.blocks.width;
  const uint8_t* far_row = plane.samples + size_t{8} * rows.far * plane.blocks.width;
  // With indices that may wrap around, the loops would not become vector code.
  const ptrdiff_t first = neighbours(across, plane.blocks.x, left).near;
  const ptrdiff_t count = neighbours(across, plane.blocks.x, right).near + 1 - first;
  if (across.ratio == 1 && !down.interpolate) return near_row + first;

  const auto column = [&](ptrdiff_t sample) { return blend(near_row[sample], far_row[sample]); };
  for (ptrdiff_t i = 0; i < count; ++i) blended[1 + i] = column(first + i);
  const int even_bias = upsampling_bias(across.interpolate, down.interpolate, 0, y);
  const int odd_bias = upsampling_bias(across.interpolate, down.interpolate, 1, y);

  if (across.interpolate) {
    blended[0] = column(neighbours(across, plane.blocks.x, left & ~1).far);
    blended[1 + count] = column(neighbours(across, plane.blocks.x, right | 1).far);
    for (ptrdiff_t i = 0; i < count; ++i) {
      out[2 * i] = upsample(blended[1 + i], blended[i], even_bias);
      out[2 * i + 1] = upsample(blended[1 + i], blended[2 + i], odd_bias);
    }
  } else if (across.ratio == 1) {
    for (ptrdiff_t i = 0; i < count; ++i)
      out[i] = upsample(blended[1 + i], blended[1 + i], even_bias);
  } else {
    for (ptrdiff_t i = 0; i < count; ++i)
      std::memset(out + across.ratio * i, near_row[first + i], 4);
  }
  return out + left % across.ratio;
}

template <ColorSpace kSpace>
void convert_row(const uint8_t* const (&rows)[kMaxComponents], int width, Pixel* __restrict out) {
  for (int x = 0; x < width; ++x) out[x] = to_pixel(kSpace, rows[0][x], rows[1][x], rows[2][x]);
}

}  // namespace

RowBuffers place_row_buffers(Rect region, Arena& arena) {
  // Whole samples are spread, which overhangs the region a little on both sides.
  const int width = region.width + 16;
  RowBuffers buffers;
  buffers.blended = arena.take<int16_t>(width);
  for (uint8_t*& row : buffers.upsampled) row = arena.take<uint8_t>(width);
  return buffers;
}

TD_VECTORISED void convert_rows(const Task& task, const RowBuffers& buffers) {
  const Rect region = task.region;
  for (int row = 0; row < region.height; ++row) {
    const uint8_t* rows[kMaxComponents] = {};
    for (int index = 0; index < kMaxComponents; ++index) {
      rows[index] =
          index < task.frame.component_count
              ? upsample_row(task, index, region.y + row, buffers.blended, buffers.upsampled[index])
              : rows[0];
    }
    Pixel* out = task.pixels + size_t(row) * region.width;
    switch (task.frame.color_space) {
      case ColorSpace::kGrey:
        convert_row<ColorSpace::kGrey>(rows, region.width, out);
        break;
      case ColorSpace::kYCbCr:
        convert_row<ColorSpace::kYCbCr>(rows, region.width, out);
        break;
      case ColorSpace::kRgb:
        convert_row<ColorSpace::kRgb>(rows, region.width, out);
        break;
    }
  }
}

}  // namespace torchdali::jpeg
