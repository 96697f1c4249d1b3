#include "image/effect_steps.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace torchdali::image {
namespace {

constexpr int kGaussianPasses = 3;

// The box that, applied three times, has the Gaussian's variance. Pillow works in floats here.
float box_radius(float sigma) {
  const float variance = sigma * sigma / kGaussianPasses;
  const float length = std::sqrt(12.0 * variance + 1.0);
  const float whole = std::floor((length - 1.0) / 2.0);
  const float excess = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance);
  return whole + excess / (6 * (variance - (whole + 1) * (whole + 1)));
}

// Appends the weights, without tails that are too light to move a float; returns their radius.
int add_gaussian(std::vector<float>& weights, int radius, double sigma) {
  radius = std::min<double>(radius, 6.5 * sigma);
  std::vector<double> bell;
  for (int tap = -radius; tap <= radius; ++tap) {
    bell.push_back(std::exp(-0.5 * (tap / sigma) * (tap / sigma)));
  }
  const double total = std::accumulate(bell.begin(), bell.end(), 0.0);
  for (const double height : bell) weights.push_back(height / total);
  return radius;
}

// Pillow adds up the scale, and multiplying would choose other pixels.
void add_indices(std::vector<int32_t>& indices, int count, double scale, double shift, int size) {
  double at = shift + scale * 0.5;
  for (int i = 0; i < count; ++i, at += scale) indices.push_back(at >= 0 && at < size ? at : -1);
}

uint32_t to_fixed(double value) { return int64_t(std::floor(value * 65536.0 + 0.5)); }

}  // namespace

Effect effect_on(const Chain& chain, EffectKind kind) {
  return {kind, chain.width(), chain.height(), chain.width(), chain.height(), 0, {}};
}

void swap_axes(Chain& chain) {
  Effect effect = effect_on(chain, EffectKind::kSwapAxes);
  std::swap(effect.width, effect.height);
  chain.apply(effect);
}

void autocontrast(Chain& chain, double dark_cutoff, double light_cutoff) {
  Effect effect = effect_on(chain, EffectKind::kAutocontrast);
  const double area = double(chain.width()) * chain.height();
  effect.cuts[0] = uint64_t(area * dark_cutoff) / 100;
  effect.cuts[1] = uint64_t(area * light_cutoff) / 100;
  chain.apply(effect);
}

void box_blur(Chain& chain, float radius_x, float radius_y, int passes) {
  for (const Axis axis : {kX, kY}) {
    const float radius = axis == kX ? radius_x : radius_y;
    if (radius == 0) continue;
    Effect effect = effect_on(chain, EffectKind::kBoxBlur);
    const uint32_t weight = (1 << 24) / (radius * 2 + 1);
    effect.box = {axis, int(radius), weight, ((1 << 24) - (2 * int(radius) + 1) * weight) / 2};
    for (int pass = 0; pass < passes; ++pass) chain.apply(effect);
  }
}

void pillow_gaussian_blur(Chain& chain, float sigma_x, float sigma_y) {
  box_blur(chain, box_radius(sigma_x), box_radius(sigma_y), kGaussianPasses);
}

void torch_gaussian_blur(Chain& chain, const double* radii, const double* sigmas) {
  Effect effect = effect_on(chain, EffectKind::kGaussianBlur);
  std::vector<float> weights;
  for (const Axis axis : {kX, kY}) {
    if (radii[axis] >= chain.size(axis)) {
      throw std::invalid_argument("the blur kernel is more than twice as large as the image");
    }
    effect.radii[axis] = add_gaussian(weights, radii[axis], sigmas[axis]);
  }
  chain.apply(effect, std::as_bytes(std::span(weights)));
}

void warp(Chain& chain, int width, int height, std::span<const double> m, Filter filter,
          Pixel fill) {
  Effect effect{EffectKind::kWarp, chain.width(), chain.height(), width, height, fill, {}};
  std::vector<int32_t> indices;
  if (filter != Filter::kNearest || m.size() != 6) {
    effect.warp = {{}, filter};
    std::ranges::copy(m, effect.warp.matrix);
  } else if (m[1] == 0 && m[3] == 0) {
    effect.kind = EffectKind::kWarpByIndex;
    add_indices(indices, width, m[0], m[2], chain.width());
    add_indices(indices, height, m[4], m[5], chain.height());
  } else {
    effect.kind = EffectKind::kWarpFixed;
    for (const int row : {0, 3}) {
      effect.fixed_matrix[row] = to_fixed(m[row]);
      effect.fixed_matrix[row + 1] = to_fixed(m[row + 1]);
      effect.fixed_matrix[row + 2] = to_fixed(m[row + 2] + m[row] * 0.5 + m[row + 1] * 0.5);
    }
  }
  chain.apply(effect, std::as_bytes(std::span(indices)));
}

}  // namespace torchdali::image
