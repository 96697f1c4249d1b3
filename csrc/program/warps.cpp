// Chooses among Pillow's three ways to warp.
#include <algorithm>
#include <cmath>

#include "program/lowering.h"

namespace torchdali::op {
namespace {

// Pillow adds up the scale, and multiplying would choose other pixels.
void add_indices(std::vector<int32_t>& indices, int count, double scale, double shift, int size) {
  double at = shift + scale * 0.5;
  for (int i = 0; i < count; ++i, at += scale) indices.push_back(at >= 0 && at < size ? at : -1);
}

uint32_t to_fixed(double value) { return int64_t(std::floor(value * 65536.0 + 0.5)); }

// Beyond this range Pillow adds up doubles from pixel to pixel. Our products of doubles choose the
// same pixels, except at positions within rounding of an edge.
bool fits_fixed_point(const double* m, int width, int height) {
  for (const int x : {0, width}) {
    for (const int y : {0, height}) {
      const double across = x * m[0] + y * m[1] + m[2], down = x * m[3] + y * m[4] + m[5];
      if (!(std::abs(across) < 32768 && std::abs(down) < 32768)) return false;
    }
  }
  return true;
}

// A move by whole pixels is padding and a crop, under any filter, and so needs no stage.
bool shift_if_whole(const Warp& node, program::Image& image) {
  const double* m = node.matrix;
  const auto is_whole = [](double shift, int size) {
    return shift == std::floor(shift) && std::abs(shift) < size && size < kLongestSide / 2;
  };
  if (node.is_perspective || m[0] != 1 || m[1] != 0 || m[3] != 0 || m[4] != 1 ||
      node.width != image.width() || node.height != image.height() ||
      !is_whole(m[2], image.width()) || !is_whole(m[5], image.height())) {
    return false;
  }
  const int left = std::max(m[2], 0.0), right = std::max(-m[2], 0.0);
  const int top = std::max(m[5], 0.0), bottom = std::max(-m[5], 0.0);
  image.pad({{right, bottom}, {left, top}, PadMode::kConstant, node.fill});
  image.crop({left, top, int(node.width), int(node.height)});
  return true;
}

}  // namespace

void lower(const Warp& node, program::Lowering& lowering) {
  program::Image& image = lowering.top();
  check_size(image, "warp", node.width, node.height);
  if (node.rule != Rule::kPillow || node.filter > Filter::kBicubic) {
    throw std::invalid_argument("warp has no such rule or filter");
  }
  if (shift_if_whole(node, image)) return;
  const int width = node.width, height = node.height;
  const double* m = node.matrix;
  const bool only_scales = m[1] == 0 && m[3] == 0;
  if (node.filter != Filter::kNearest || node.is_perspective ||
      !(only_scales || fits_fixed_point(m, width, height))) {
    WarpInDoubles warp{width, height, {}, node.filter, node.fill};
    std::copy_n(m, node.is_perspective ? 8 : 6, warp.matrix);
    return lowering.apply(warp);
  }
  if (only_scales) {
    std::vector<int32_t> indices;
    indices.reserve(width + height);
    add_indices(indices, width, m[0], m[2], image.width());
    add_indices(indices, height, m[4], m[5], image.height());
    return lowering.apply(WarpByIndex{width, height, node.fill}, std::as_bytes(std::span(indices)));
  }
  WarpInFixedPoint warp{width, height, {}, node.fill};
  for (const int row : {0, 3}) {
    warp.matrix[row] = to_fixed(m[row]);
    warp.matrix[row + 1] = to_fixed(m[row + 1]);
    warp.matrix[row + 2] = to_fixed(m[row + 2] + m[row] * 0.5 + m[row + 1] * 0.5);
  }
  lowering.apply(warp);
}

}  // namespace torchdali::op
