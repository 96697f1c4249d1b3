// The one place that maps each kind of effect to its arithmetic.
#pragma once

#include "image/blur.h"
#include "image/warp.h"

namespace torchdali::image {

// Makes columns [left, right) of at most kRows rows: a thread's share on the GPU, and a whole band
// on the host.
template <int kRows>
TD_PORTABLE void make_rows(const EffectTask& task, int left, int right, int top) {
  const Effect& effect = task.effect;
  Pixel* __restrict__ output = task.output;
  const uint32_t width = effect.width;
  const int bottom = lesser(top + kRows, effect.height);
  const auto each = [&](auto make) {
    for (int y = top; y < bottom; ++y) {
      Pixel* row = output + y * width;
      for (int x = left; x < right; ++x) row[x] = make(x, y);
    }
  };
  const auto recolour = [&](auto change) {
    const Pixel* input = task.input;
    each([&](int x, int y) { return change((input + y * width)[x]); });
  };
  const float factor = effect.factor;
  switch (effect.kind) {
    case EffectKind::kLookUp:
      return recolour([&](Pixel p) { return look_up(static_cast<const uint8_t*>(task.data), p); });
    case EffectKind::kContrast:
    case EffectKind::kAutocontrast:
    case EffectKind::kEqualize:
      return recolour([&](Pixel p) { return look_up(task.measured, p); });
    case EffectKind::kGrey:
      return recolour([&](Pixel p) { return grey_pixel(grey_of(p)); });
    case EffectKind::kBrightness:
      return recolour([&](Pixel p) { return enhance(0, p, factor); });
    case EffectKind::kSaturation:
      return recolour([&](Pixel p) { return enhance(grey_pixel(grey_of(p)), p, factor); });
    case EffectKind::kHue:
      return recolour([&](Pixel p) { return shift_hue(p, effect.hue_shift); });
    case EffectKind::kMix:
      return recolour([effect](Pixel p) { return mix(effect.matrix, p); });
    case EffectKind::kConvolve:
      return each([&](int x, int y) { return convolve(task, x, y); });
    case EffectKind::kBoxBlur:
      return each([&](int x, int y) { return box_blur(task, x, y); });
    case EffectKind::kSwapAxes:
      return each([&](int x, int y) { return task.at(y, x); });
    case EffectKind::kWarp:
      return each([&](int x, int y) { return warp(task, x, y); });
    case EffectKind::kWarpFixed:
      return each([&](int x, int y) { return warp_fixed(task, x, y); });
    case EffectKind::kWarpByIndex:
      return each([&](int x, int y) { return warp_by_index(task, x, y); });
    case EffectKind::kGaussianBlur:
      for (int x = left; x < right; ++x) {
        gaussian_blur<kRows>(task, x, top, [&](int y, Pixel p) { output[y * width + x] = p; });
      }
  }
}

}  // namespace torchdali::image
