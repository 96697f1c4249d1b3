// An effect makes one image from the whole of its inputs: colours, blurs, warps and mixes. Its
// arithmetic is one function of its node, which effect_rows.h finds. A grey image is one whose
// three channels are equal.
#pragma once

#include "image/pass.h"

namespace torchdali::image {

constexpr int kMostInputs = 2;
constexpr int kLookUpBytes = 3 * 256;

struct Extent {
  int width, height;
};

struct Effect {
  op::Code code;
  Extent inputs[kMostInputs];
  int width, height;
  op::AnyEffect node;
  DType dtype = DType::kBytes;  // The result's.
  uint32_t data_size = 0;
};

struct EffectTask {
  Effect effect;
  const void* inputs[kMostInputs];
  void* output;
  const void* data;
  uint8_t* measured;  // [3][256], for the effects that measure.

  // torch's effects keep a few floats there instead.
  TD_PORTABLE float* measured_floats() const { return reinterpret_cast<float*>(measured); }

  template <class T = Pixel>
  TD_PORTABLE T at(int x, int y, int input = 0) const {
    return static_cast<const T*>(inputs[input])[uint32_t(y) * effect.inputs[input].width + x];
  }
};

TD_PORTABLE bool measures_as_torch(const Effect& effect) {
  return effect.code == op::Code::kTorchContrast || effect.code == op::Code::kTorchAutocontrast;
}

// These measure the image first, which gives them a table to look up.
TD_PORTABLE bool measures(const Effect& effect) {
  return effect.code == op::Code::kContrast || effect.code == op::Code::kAutocontrast ||
         effect.code == op::Code::kEqualize || measures_as_torch(effect);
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
