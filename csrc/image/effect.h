// An effect makes one image from the whole of another: colours, blurs and warps. A grey image is
// one whose three channels are equal.
#pragma once

#include "image/pass.h"

namespace torchdali::image {

enum class EffectKind {
  kLookUp,  // Data: [3][256] bytes.
  kGrey,
  kBrightness,
  kSaturation,
  kHue,
  kMix,
  // These three measure the image first, which gives them a table to look up.
  kContrast,
  kAutocontrast,
  kEqualize,
  kConvolve,  // Data: nine weights and an offset, as floats.
  kBoxBlur,
  kGaussianBlur,  // Data: the weights across, and then down, as floats.
  kSwapAxes,
  kWarp,
  kWarpFixed,
  kWarpByIndex,  // Data: an input column for each column, and then rows; -1 is outside.
};

struct BoxBlur {
  Axis axis;
  int radius;
  uint32_t weight, rim_weight;  // The rim is the pixel just beyond the radius, on either side.
};

struct Warp {
  double matrix[8];  // From output to input, row by row; the ninth entry is one.
  Filter filter;
};

struct Effect {
  EffectKind kind;
  int input_width, input_height, width, height;
  Pixel fill;
  union {
    float factor;  // Zero gives an enhancement's base, and one the image itself.
    int hue_shift;
    float matrix[3][4];  // The last column is added.
    int radii[2];
    uint32_t cuts[2];  // The darkest and the lightest pixels that autocontrast ignores.
    BoxBlur box;
    Warp warp;
    uint32_t fixed_matrix[6];  // With 16 bits of fraction.
  };
};

constexpr int kLookUpBytes = 3 * 256;

struct EffectTask {
  Effect effect;
  const Pixel* input;
  Pixel* output;
  const void* data;
  uint8_t* measured;  // [3][256], for the kinds that measure.

  TD_PORTABLE Pixel at(int x, int y) const { return input[uint32_t(y) * effect.input_width + x]; }
};

TD_PORTABLE bool measures(const Effect& effect) {
  return effect.kind >= EffectKind::kContrast && effect.kind <= EffectKind::kEqualize;
}

TD_PORTABLE int channel_of(Pixel pixel, int channel) { return pixel >> 8 * channel & 255; }

// Makes a pixel of channel(0), channel(1) and channel(2), saturated.
template <class Channel>
TD_PORTABLE Pixel by_channel(Channel channel) {
  return pack_pixel<Pixel>(channel(0), channel(1), channel(2));
}

// Rounds toward zero.
template <class Real>
TD_PORTABLE int saturate(Real value) {
  return int(lesser(greater(value, Real(0)), Real(255)));
}

}  // namespace torchdali::image
