// DALI's resampling in float32. Its filters are tables, which it interpolates. The order of these
// operations decides the last bit, and so the batches of seeded pipelines.
#pragma once

#include <cmath>

#include "kernels/image/pass.h"

namespace torchdali::image {

// The rounding of DALI's sums decides between two pixels that are equally near. It multiplies the
// scale across, and adds it up down. With a negative scale it starts from the window's far end; the
// positions are then counted backwards, and a flip follows. Calls visit(i, input pixel) for `count`
// positions from `first` on, in either order.
template <class Visit>
TD_PORTABLE void walk_nearest_as_dali(const Resampling& resampling, int first, int count,
                                      Visit visit) {
  const Window window = resampling.window;
  const bool backwards = window.scale < 0, adds_up = resampling.axis == kY;
  const int start = backwards ? resampling.output_size - first - count : first;
  float sum = window.origin + 0.5f * window.scale;
  for (int step = adds_up ? 0 : start; step < start + count; ++step, sum += window.scale) {
    if (step < start) continue;
    const float at = adds_up ? sum : window.origin + (step + 0.5f) * window.scale;
    const int whole = int(lesser(greater(at, 0.f), 0x1p30f));
    const int input = lesser(window.skipped + whole, resampling.input_size - 1);
    visit(backwards ? start + count - 1 - step : step - start, input);
  }
}

// A span may reach beyond the input. Each tap there reads the edge pixel.
class TabulatedKernel {
 public:
  TD_PORTABLE explicit TabulatedKernel(const Resampling& resampling)
      : window_(resampling.window), filter_(resampling.dali_filter), half_(half_of(filter_)) {}

  TD_PORTABLE int taps() const { return ceilf(2 * window_.radius); }

  TD_PORTABLE Span span(int position) const {
    return {int(lesser(greater(first(position), -0x1p30f), 0x1p30f)), taps()};
  }

  TD_PORTABLE float weight(int position, int tap) const {
    const float offset = first(position) + (tap + 0.5f) - centre(position);
    const float exact = offset / window_.radius * half_;
    const float place = lesser(greater(exact, -half_ - 1), half_ + 1);
    const float below = floorf(place), share = place - below;
    const float low = entry(below), high = entry(below + 1);
    return share < 0.5f ? fmaf(share, high - low, low) : fmaf(share - 1, high - low, high);
  }

 private:
  // The number of the table's intervals on each side of its centre.
  TD_PORTABLE static float half_of(DaliFilter filter) {
    if (filter == DaliFilter::kCubic) return 64;
    return filter == DaliFilter::kLanczos ? 96 : filter == DaliFilter::kGaussian ? 32 : 1;
  }

  // In doubles, because the host's and the device's sinf differ.
  TD_PORTABLE static float sinc(float x) {
    const float angle = float(M_PI) * x;
    return x == 0 ? 1 : float(sin(double(angle))) / angle;
  }

  TD_PORTABLE float entry(float index) const {
    const float x = fabsf(index) / half_;
    if (x > 1) return 0;
    switch (filter_) {
      case DaliFilter::kCubic: {
        const float d = 2 * x;
        return d < 1 ? (1.5f * d - 2.5f) * d * d + 1 : ((2.5f - 0.5f * d) * d - 4) * d + 2;
      }
      case DaliFilter::kLanczos:
        return sinc(3 * x) * sinc(x);
      case DaliFilter::kGaussian:
        return exp(double(-4 * x * x));
      default:
        return 1 - x;
    }
  }

  TD_PORTABLE float centre(int position) const {
    return window_.origin + (position + 0.5f) * window_.scale;
  }
  TD_PORTABLE float first(int position) const {
    return ceilf(centre(position) - 0.5f - window_.radius);
  }

  Window window_;
  DaliFilter filter_;
  float half_;
};

// Fills a task's spans and weights. The work is shared by `workers`, of which this is one.
TD_PORTABLE void compute_float_weights(const PassTask& task, int worker, int workers) {
  constexpr int kPartialSums = 8;  // As in torch's sum on the host, which other arrays use.
  const Resampling resampling = task.pass.resampling;
  const TabulatedKernel kernel(resampling);
  const size_t stride = resampling.count;
  for (int i = worker; i < resampling.count; i += workers) {
    const int position = resampling.first + i;
    task.spans[i] = kernel.span(position);
    float* weights = task.float_weights() + i;
    float total = 0;
    for (int start = 0; start < lesser(kPartialSums, resampling.max_taps); ++start) {
      float partial = 0;
      for (int tap = start; tap < resampling.max_taps; tap += kPartialSums) {
        partial += weights[tap * stride] = kernel.weight(position, tap);
      }
      total += partial;
    }
    for (int tap = 0; tap < resampling.max_taps; ++tap) weights[tap * stride] /= total;
  }
}

// The input pixel that a tap reads.
TD_PORTABLE int tapped(const Resampling& resampling, int first, int tap) {
  return clamp(first + tap, 0, resampling.input_size - 1);
}

// Halves round up.
TD_PORTABLE Pixel round_pixel(const float* channels) {
  const auto byte = [&](int c) { return int(lesser(greater(channels[c], 0.f), 255.f) + 0.5f); };
  return byte(0) | byte(1) << 8 | byte(2) << 16;
}

}  // namespace torchdali::image
