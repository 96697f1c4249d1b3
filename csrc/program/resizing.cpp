// Each library's way to size and resample an image.
#include <algorithm>
#include <cmath>

#include "program/lowering.h"

namespace torchdali::op {
namespace {

using program::Image;
using program::Lowering;

bool vertical_first(PassOrder order, const Image& image, int64_t width, int64_t height) {
  const int64_t from_width = image.width(), from_height = image.height();
  if (height >= from_height) return false;
  if (order == PassOrder::kIfVeryTall) return from_height > 100 * from_width;
  return order == PassOrder::kIfRowsShrink && from_height - height > 2 * (from_width - width);
}

// `low` and `high` are the box's edges, by axis.
void resize_as_pillow(Lowering& lowering, int width, int height, Filter filter,
                      const float (&low)[2], const float (&high)[2]) {
  Image& image = lowering.top();
  const Axis first = vertical_first(lowering.pass_order(), image, width, height) ? kY : kX;
  for (const Axis axis : {first, Axis(1 - first)}) {
    const int size = axis == kX ? width : height;
    if (size == image.size(axis) && low[axis] == 0 && high[axis] == float(size)) continue;
    image.resample({.axis = axis,
                    .rule = Rule::kPillow,
                    .filter = filter,
                    .output_size = size,
                    .window = {.origin = low[axis], .extent = high[axis] - low[axis]}});
  }
}

void resample_as_dali(Image& image, Axis axis, int size, image::Window window) {
  if (size == image.size(axis) && window.origin == 0 && window.scale == 1) return;
  image.resample({.axis = axis,
                  .rule = Rule::kDali,
                  .filter = Filter::kBilinear,
                  .output_size = size,
                  .window = window});
}

void resize(Lowering& lowering, double width, double height, Filter filter, Rule rule) {
  Image& image = lowering.top();
  check_size(image, "resize", width, height);
  if (rule == Rule::kPillow) {
    const float whole[2] = {float(image.width()), float(image.height())};
    return resize_as_pillow(lowering, width, height, filter, {0, 0}, whole);
  }
  if (filter != Filter::kNearest && filter != Filter::kBilinear) {
    throw std::invalid_argument("DALI's rule has no such filter");
  }
  const float radius = filter == Filter::kBilinear;
  lower(ResizeWindow{width, height, Fit::kStretch, radius, radius, true, 0, 0, 0, 0}, lowering);
}

}  // namespace

void lower(const Resize& node, Lowering& lowering) {
  resize(lowering, node.width, node.height, node.filter, node.rule);
}

void lower(const ResizeShortSide& node, Lowering& lowering) {
  const Image& image = lowering.top();
  const double size = node.size, max_size = node.max_size;
  const double was_short = std::min(image.width(), image.height());
  const double was_long = std::max(image.width(), image.height());
  double new_short = size ? size : was_short;
  double new_long = size ? std::trunc(size * was_long / was_short) : was_long;
  if (max_size && (!size || new_long > max_size)) {
    new_short = std::trunc(max_size * new_short / new_long);
    new_long = max_size;
  }
  const bool upright = image.width() <= image.height();
  resize(lowering, upright ? new_short : new_long, upright ? new_long : new_short, node.filter,
         node.rule);
}

void lower(const ResizeBox& node, Lowering& lowering) {
  const Image& image = lowering.top();
  check_size(image, "resize", node.width, node.height);
  if (!(node.left >= 0 && node.left < node.right && double(node.right) <= image.width() &&
        node.top >= 0 && node.top < node.bottom && double(node.bottom) <= image.height())) {
    throw std::invalid_argument("the box is empty, or lies outside the image");
  }
  resize_as_pillow(lowering, node.width, node.height, node.filter, {node.left, node.top},
                   {node.right, node.bottom});
}

void lower(const ResampleWindow& node, Lowering& lowering) {
  check_size(lowering.top(), "resize", node.size, 1);
  if (!std::isfinite(node.origin + node.scale) || node.scale < 0) {
    throw std::invalid_argument("the window is not finite, or runs backwards");
  }
  resample_as_dali(lowering.top(), node.axis, node.size,
                   {.origin = node.origin, .scale = node.scale, .radius = node.radius});
}

void lower(const ResizeWindow& node, Lowering& lowering) {
  Image& image = lowering.top();
  const Rect window = node.width
                          ? Rect{int(node.left), int(node.top), int(node.width), int(node.height)}
                          : Rect{0, 0, image.width(), image.height()};
  if (window.width < 1 || window.height < 1 || !(node.wanted_width > 0 && node.wanted_height > 0)) {
    throw std::invalid_argument("the window or the wanted size is empty");
  }
  const double wanted[2] = {node.wanted_width, node.wanted_height};
  const double starts[2] = {double(window.x), double(window.y)};
  const double spans[2] = {double(window.width), double(window.height)};
  const double across = wanted[kX] / spans[kX], down = wanted[kY] / spans[kY];
  const double zoom =
      node.fit == Fit::kNotSmaller ? std::max(across, down) : std::min(across, down);
  for (const Axis axis : {kX, kY}) {
    const float exact = node.fit == Fit::kStretch ? wanted[axis] : spans[axis] * zoom;
    const double size = std::max(1.0, std::trunc(double(exact) + 0.5));
    if (!(size <= kLongestSide)) throw std::invalid_argument("the resized image is too large");
    const double centre = starts[axis] + spans[axis] / 2, reach = spans[axis] / 2 * (size / exact);
    const double low = centre - reach, high = centre + reach;
    const float scale = (high - low) / size;
    const float radius = scale > 1 ? node.shrinking_radius : node.growing_radius;
    const float widening = node.antialias ? std::max(scale, 1.f) : 1.f;
    resample_as_dali(image, axis, size,
                     {.origin = float(low), .scale = scale, .radius = radius * widening});
  }
}

}  // namespace torchdali::op
