// Each library's way to size and resample an image.
#include <algorithm>
#include <array>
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

// Before a shrinking widens it.
float radius_of(DaliFilter filter) {
  if (filter == DaliFilter::kNearest) return 0;
  return filter == DaliFilter::kLanczos ? 3 : filter == DaliFilter::kCubic ? 2 : 1;
}

// DALI resamples first along the axis that it estimates to be cheaper. On the other, it counts from
// the window's first pixel, which changes how its sums are rounded. Gives that pixel for each axis.
std::array<int, 2> skipped_by_dali(const Image& image, const ResizeWindow& node) {
  const double starts[2] = {node.left, node.top}, extents[2] = {node.across, node.down};
  double firsts[2], counts[2];
  for (const Axis axis : {kX, kY}) {
    const float start = starts[axis], end = starts[axis] + extents[axis];
    const auto within = [&](float at) { return std::fmin(std::fmax(at, 0), image.size(axis)); };
    firsts[axis] = within(std::floor(std::min(start, end)));
    counts[axis] = within(std::ceil(std::max(start, end) + 1)) - firsts[axis];
  }
  const double width = node.width, height = node.height;
  if (11 * width * counts[kY] <= 10 * height * counts[kX] + width * height) {
    return {0, int(firsts[kY])};
  }
  return {int(firsts[kX]), 0};
}

void resample_as_dali(Image& image, Axis axis, int size, double start, double extent, int skipped,
                      const ResizeWindow& how) {
  const float origin = std::min(start, start + extent), scale = std::abs(extent) / size;
  const DaliFilter filter = scale > 1 ? how.shrinking : how.growing;
  const float radius = radius_of(filter) * (how.antialias ? std::max(scale, 1.f) : 1.f);
  if (!std::isfinite(origin + scale) ||
      double(radius) * (how.in_floats ? size : 1) > kLongestSide) {
    throw std::invalid_argument("the window is not finite, or far too large");
  }
  if (!how.in_floats) {
    if (radius_of(filter) > 1 || filter == DaliFilter::kGaussian) {
      throw std::invalid_argument("this filter works only in floats");
    }
    if (size == image.size(axis) && origin == 0 && scale == 1) return;
  }
  image::Window window{.origin = origin, .scale = scale, .radius = radius};
  if (filter == DaliFilter::kNearest) {  // Here DALI's last bits matter.
    window = {.origin = float(start) - skipped,
              .scale = (float(start + extent) - float(start)) / size,
              .skipped = skipped};
  }
  image.resample({.axis = axis,
                  .rule = Rule::kDali,
                  .filter = Filter::kBilinear,
                  .output_size = size,
                  .window = window,
                  .in_floats = bool(how.in_floats),
                  .dali_filter = filter});
}

// The size of each axis before rounding, for windows of these extents.
template <class Real>
std::array<float, 3> exact_sizes(const PlanResize& node, int rank, const Real (&extents)[3]) {
  int given = 0;
  double scales[3] = {}, product = 1, least = INFINITY, most = 0, limit = INFINITY;
  for (int axis = rank; axis-- > 0;) {
    limit = std::min(limit, node.max_size[axis] / extents[axis]);
    if (node.wanted[axis] == 0) continue;
    const double scale = scales[axis] = std::abs(node.wanted[axis]) / extents[axis];
    ++given;
    product *= scale;
    least = std::min(least, scale);
    most = std::max(most, scale);
  }
  const double zoom = std::min(!given ? 1 : node.fit == Fit::kNotSmaller ? most : least, limit);
  const double average =
      node.keeps_aspect && given && given < rank ? std::pow(product, 1.0 / given) : 1;
  std::array<float, 3> sizes{};
  for (int axis = 0; axis < rank; ++axis) {
    const double wanted = std::abs(node.wanted[axis]);
    if (node.fit == Fit::kStretch) {
      sizes[axis] = std::min(wanted ? wanted : extents[axis] * average, node.max_size[axis]);
    } else {
      sizes[axis] = scales[axis] == zoom ? wanted : extents[axis] * zoom;
    }
  }
  return sizes;
}

// The region that is asked for, and its size after resizing, in numbers of one precision.
template <class Real>
struct Region {
  Region(const PlanResize& node, int rank, const double (&whole)[3]) {
    Real extents[3] = {};
    for (int axis = 0; axis < rank; ++axis) {
      const double unit = node.is_relative ? whole[axis] : 1;
      low[axis] = node.region_start[axis] * unit;
      high[axis] = node.region_end[axis] * unit;
      if (std::abs(high[axis] - low[axis]) < 1e-3) {
        high[axis] = std::max<Real>(low[axis] + 1e-3, std::nextafter(low[axis], Real(INFINITY)));
      }
      extents[axis] = std::abs(high[axis] - low[axis]);
    }
    exact = exact_sizes(node, rank, extents);
  }

  // Pushes the starts of the window that these sizes show, and then its extents.
  void push_window(const PlanResize& node, std::span<const double> sizes, Lowering& lowering) {
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      // When stretching, DALI flips only an axis whose size is given.
      const bool may_flip = node.fit != Fit::kStretch || node.wanted[axis] != 0;
      const bool runs_backwards = high[axis] < low[axis];
      const bool flips = may_flip && (node.wanted[axis] < 0) != runs_backwards;
      if (flips != runs_backwards) std::swap(low[axis], high[axis]);
      if (!node.keeps_scale) continue;
      // The window makes up for the rounding, about its centre.
      const double centre = (double(low[axis]) + high[axis]) / 2;
      const double stretch = sizes[axis] / exact[axis];
      low[axis] = centre + (low[axis] - centre) * stretch;
      high[axis] = centre + (high[axis] - centre) * stretch;
    }
    for (size_t axis = 0; axis < sizes.size(); ++axis) lowering.push_number(low[axis]);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      lowering.push_number(double(high[axis]) - low[axis]);
    }
  }

  Real low[3] = {}, high[3] = {};
  std::array<float, 3> exact;
};

void resize(Lowering& lowering, double width, double height, Filter filter, Rule rule) {
  Image& image = lowering.top();
  check_size(image, "resize", width, height);
  if (rule == Rule::kTorch) throw std::invalid_argument("only torch_resize follows torch's rule");
  if (rule == Rule::kPillow) {
    const float whole[2] = {float(image.width()), float(image.height())};
    return resize_as_pillow(lowering, width, height, filter, {0, 0}, whole);
  }
  if (filter != Filter::kNearest && filter != Filter::kBilinear) {
    throw std::invalid_argument("DALI's rule has no such filter");
  }
  const DaliFilter own = filter == Filter::kNearest ? DaliFilter::kNearest : DaliFilter::kLinear;
  lower(ResizeWindow{int64_t(width), int64_t(height), 0, 0, double(image.width()),
                     double(image.height()), own, own, true, false},
        lowering);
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

void lower(const PlanResize& node, Lowering& lowering) {
  const Image& image = lowering.top();
  const int rank = node.depth ? 3 : 2;
  const double whole[3] = {double(image.width()), double(image.height()), double(node.depth)};
  // DALI's floats decide how a size of nearly a half is rounded, and which of two equally near
  // pixels is taken. Other filters keep doubles, and with them the last bits of earlier releases.
  Region<float> in_floats(node, rank, whole);
  double room[3];
  const std::span sizes(room, rank);
  for (int axis = 0; axis < rank; ++axis) {
    sizes[axis] = std::max(1.0, std::trunc(double(in_floats.exact[axis]) + 0.5));
    lowering.push_number(sizes[axis]);
  }
  if (node.is_nearest) return in_floats.push_window(node, sizes, lowering);
  Region<double>(node, rank, whole).push_window(node, sizes, lowering);
}

void lower(const ResizeWindow& node, Lowering& lowering) {
  Image& image = lowering.top();
  check_size(image, "resize", node.width, node.height);
  const std::array<int, 2> skipped = skipped_by_dali(image, node);
  resample_as_dali(image, kX, node.width, node.left, node.across, skipped[kX], node);
  resample_as_dali(image, kY, node.height, node.top, node.down, skipped[kY], node);
  if (node.across < 0) image.flip(kX);
  if (node.down < 0) image.flip(kY);
}

}  // namespace torchdali::op
