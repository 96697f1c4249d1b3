// A pass makes one image from another. It resamples at most one axis, and crops, pads and flips.
// Every chain of geometry becomes a list of passes. They round to bytes between two axes, as Pillow
// does, unless they resample in floats.
#pragma once

#include "generated/schema.h"

namespace torchdali::image {

constexpr Axis kNoAxis = Axis(2);

struct FloatPixel {
  float channels[3];
};

// Output index i shows position origin + step * i. A position is a resampled pixel if the pass
// resamples this axis, and an input pixel otherwise.
struct AxisMap {
  int size;
  int origin, step;
  int low, high;     // In a padded pass, positions outside [low, high) are padding.
  int input_offset;  // Where input pixel zero lies in the input buffer; it may lie outside.
};

// The part of the input that a resampling shows. It may be fractional.
struct Window {
  float origin = 0;
  float extent = 0;  // Pillow's rule takes this.
  // DALI's takes these, and repeats the edge pixels outwards.
  float scale = 0;
  float radius = 0;  // Zero takes the nearest pixel.
  int skipped = 0;   // For the nearest pixel: those before the one from which `origin` counts.
};

struct Resampling {
  Axis axis = kNoAxis;
  Rule rule = Rule::kPillow;
  Filter filter = Filter::kNearest;
  int input_size = 0, output_size = 0;
  int first = 0, count = 0;  // The positions that the output shows.
  int max_taps = 0;
  Window window{};
  // Such passes come in pairs: the one across writes FloatPixels, and the one down reads them.
  // Without an axis, the pass copies an image of floats.
  bool in_floats = false;
  DaliFilter dali_filter = DaliFilter::kNearest;  // Only for those.
  // For torch's rule.
  TorchFilter torch_filter = TorchFilter::kNearest;
  bool has_small_output = false;
};

// For a pass that copies floats.
struct FloatCopy {
  FloatPixel fill;
  bool converts;  // Then it writes the output's elements, which are of this type.
  FloatType type;
};

struct Pass {
  AxisMap maps[2];
  Resampling resampling;
  bool padded;
  PadMode pad_mode;
  Pixel fill;
  FloatCopy float_copy;
};

TD_PORTABLE bool copies_floats(const Pass& pass) {
  return pass.resampling.in_floats && pass.resampling.axis == kNoAxis;
}

TD_PORTABLE bool writes_floats(const Pass& pass) {
  return pass.resampling.in_floats && pass.resampling.axis == kX;
}

// The input pixels that one resampled pixel draws on.
struct alignas(8) Span {
  int first, count;
};

// Where a pass writes: pixels for the next pass, or channels through a table.
struct Output {
  void* data;
  const void* table;  // [3][256] elements; null for pixels.
  int element_size;
  Arrangement arrangement;
};

struct PassTask {
  Pass pass;
  const Pixel* input;
  int input_pitch;
  Span* spans;       // [count]
  int32_t* weights;  // [max_taps][count]
  Output output;

  // For a pass that resamples in floats.
  TD_PORTABLE float* float_weights() const { return reinterpret_cast<float*>(weights); }
  TD_PORTABLE const FloatPixel* float_input() const {
    return reinterpret_cast<const FloatPixel*>(input);
  }
};

struct Position {
  int index;
  bool filled;  // The pixel is the fill colour; `index` is still safe to read.
};

TD_PORTABLE Position position_of(const Pass& pass, Axis axis, int output_index) {
  const AxisMap& map = pass.maps[axis];
  const int index = map.origin + map.step * output_index;
  if (!pass.padded || (index >= map.low && index < map.high)) return {index, false};
  const int size = map.high - map.low;
  if (pass.pad_mode == PadMode::kConstant || pass.pad_mode == PadMode::kEdge || size == 1) {
    return {clamp(index, map.low, map.high - 1), pass.pad_mode == PadMode::kConstant};
  }
  return {map.low + reflect(index - map.low, size, pass.pad_mode == PadMode::kSymmetric), false};
}

// Calls store(Element{}) with the unsigned type of the output's elements, whose bits are all that
// a table lookup needs.
template <class Store>
TD_PORTABLE void with_element_type(const Output& output, Store store) {
  switch (output.element_size) {
    case 1:
      return store(uint8_t{});
    case 2:
      return store(uint16_t{});
    case 4:
      return store(uint32_t{});
    default:
      return store(uint64_t{});
  }
}

}  // namespace torchdali::image
