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

}  // namespace

void lower(const Warp& node, program::Lowering& lowering) {
  const program::Image& image = lowering.top();
  check_size(image, "warp", node.width, node.height);
  if (node.rule != Rule::kPillow || node.filter > Filter::kBicubic) {
    throw std::invalid_argument("warp has no such rule or filter");
  }
  const int width = node.width, height = node.height;
  const double* m = node.matrix;
  if (node.filter != Filter::kNearest || node.is_perspective) {
    WarpInDoubles warp{width, height, {}, node.filter, node.fill};
    std::copy_n(m, node.is_perspective ? 8 : 6, warp.matrix);
    return lowering.apply(warp);
  }
  if (m[1] == 0 && m[3] == 0) {
    std::vector<int32_t> indices;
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
