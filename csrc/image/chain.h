// Folds a chain of crops, resizes, pads and flips into as few passes as give Pillow's pixels.
#pragma once

#include <vector>

#include "common/arena.h"
#include "image/pass.h"

namespace torchdali::image {

// Which axis Pillow resamples first has changed between its versions. The values are part of the
// recipe.
enum class PassOrder {
  kHorizontalFirst,
  kVerticalFirstIfVeryTall,    // From 12.2.
  kVerticalFirstIfRowsShrink,  // From 13.0.
};

struct Padding {
  int before[2], after[2];  // By axis.
  PadMode mode;
  Pixel fill;
};

class Chain {
 public:
  Chain(int width, int height, PassOrder order);

  int width() const { return size(kX); }
  int height() const { return size(kY); }
  int size(Axis axis) const { return passes_.back().maps[axis].size; }

  void crop(Rect rect);
  void flip(Axis axis);
  void pad(const Padding& padding);
  void resize(int width, int height, Filter filter);

  // Ends the chain: narrows every pass to what the result shows, and returns the part of the image
  // that the first pass reads. Its input buffer is taken to be the whole image. Throws
  // std::invalid_argument if a pass is too large to index.
  Rect narrow();

  const std::vector<Pass>& passes() const { return passes_; }

 private:
  Pass& begin_pass(int width, int height);
  void resample(Axis axis, int size, Filter filter);

  PassOrder order_;
  std::vector<Pass> passes_;
};

// The range of positions that a pass shows along an axis.
Span shown_positions(const Pass& pass, Axis axis);

// Tells a pass that its input buffer holds only this part of the input.
void read_from(Rect part, Pass& pass);

void place_weights(PassTask& task, Arena& arena);

inline size_t output_area(const Pass& pass) {
  return size_t(pass.maps[kX].size) * pass.maps[kY].size;
}

}  // namespace torchdali::image
