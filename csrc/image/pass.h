// A pass makes one image from another. It resamples at most one axis, and crops, pads and flips.
// Every chain of geometry becomes a list of passes; Pillow too rounds to bytes between two axes.
#pragma once

#include "common/portable.h"

namespace torchdali::image {

enum Axis { kX, kY, kNoAxis };

// The values of these two are part of the recipe: see torchdali/_engine/steps.py.
enum class Filter { kNearest, kBilinear, kBicubic, kWindow };
enum class PadMode { kConstant, kEdge, kReflect, kSymmetric };

// Output index i shows position origin + step * i. A position is a resampled pixel if the pass
// resamples this axis, and an input pixel otherwise.
struct AxisMap {
  int size;
  int origin, step;
  int low, high;     // In a padded pass, positions outside [low, high) are padding.
  int input_offset;  // Where input pixel zero lies in the input buffer; it may lie outside.
};

// DALI's resampling: a triangle over any fractional window, with the edge pixels repeated outwards.
struct Window {
  float origin, scale;
  float radius;  // Zero takes the nearest pixel.
};

struct Resampling {
  Axis axis;
  Filter filter;
  int input_size, output_size;
  int first, count;  // The positions that the output shows.
  int max_taps;
  Window window;  // For that filter.
};

struct Pass {
  AxisMap maps[2];
  Resampling resampling;
  bool padded;
  PadMode pad_mode;
  Pixel fill;
};

// The input pixels that one resampled pixel draws on.
struct alignas(8) Span {
  int first, count;
};

// These values are part of the recipe too: see torchdali/_engine/outputs.py.
enum class Arrangement { kPlanar, kInterleaved, kGrey };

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

// Stores pixel number `index` of an output of `area` pixels.
template <class Element>
TD_PORTABLE void store_channels(const Output& output, size_t area, size_t index, Pixel pixel) {
  const Element* table = static_cast<const Element*>(output.table);
  const Element red = table[pixel & 255], green = table[256 + (pixel >> 8 & 255)],
                blue = table[512 + (pixel >> 16 & 255)];
  const bool interleaved = output.arrangement == Arrangement::kInterleaved;
  Element* first = static_cast<Element*>(output.data) + (interleaved ? 3 * index : index);
  const size_t stride = interleaved ? 1 : area;
  first[0] = red;
  if (output.arrangement == Arrangement::kGrey) return;
  first[stride] = green;
  first[2 * stride] = blue;
}

}  // namespace torchdali::image
