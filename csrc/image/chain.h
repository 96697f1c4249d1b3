// The stages that make one output. Crops, resizes, pads and flips fold into as few passes as give
// Pillow's pixels. Effects stand between passes: the first stage and the last are never one.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "common/arena.h"
#include "image/effect.h"
#include "image/patch.h"

namespace torchdali::image {

// Which axis Pillow resamples first has changed between its versions. The values are part of the
// recipe.
enum class PassOrder {
  kHorizontalFirst,
  kVerticalFirstIfVeryTall,    // From 12.2.
  kVerticalFirstIfRowsShrink,  // From 13.0.
};

constexpr double kLongestSide = 1 << 28;

struct Padding {
  int before[2], after[2];  // By axis.
  PadMode mode;
  Pixel fill;
};

struct EffectStage {
  Effect effect;
  std::vector<std::byte> data;
};

using Stage = std::variant<Pass, EffectStage>;

class Chain {
 public:
  Chain(int width, int height, PassOrder order);

  int width() const { return size(kX); }
  int height() const { return size(kY); }
  int size(Axis axis) const { return std::get<Pass>(stages_.back()).maps[axis].size; }

  void crop(Rect rect);
  void flip(Axis axis);
  void pad(const Padding& padding);
  void resize(int width, int height, Filter filter);
  void resample(Axis axis, int size, Filter filter, Window window = {});
  void apply(const Effect& effect, std::span<const std::byte> data = {});
  // Patches lie on the final output.
  void add_patch(const Patch& patch) { patches_.push_back(patch); }

  // Ends the chain: narrows every pass to what the result shows, and returns the part of the image
  // that the first pass reads. Its input buffer is taken to be the whole image. Throws
  // std::invalid_argument if a pass is too large to index.
  Rect narrow();

  const std::vector<Stage>& stages() const { return stages_; }
  const std::vector<Patch>& patches() const { return patches_; }

 private:
  Pass& last_pass() { return std::get<Pass>(stages_.back()); }
  Pass& begin_pass(int width, int height);

  PassOrder order_;
  std::vector<Stage> stages_;
  std::vector<Patch> patches_;
};

// The range of positions that a pass shows along an axis.
Span shown_positions(const Pass& pass, Axis axis);

// Tells a pass that its input buffer holds only this part of the input.
void read_from(Rect part, Pass& pass);

void place_weights(PassTask& task, Arena& arena);

Rect output_of(const Stage& stage);

inline size_t output_area(const Pass& pass) {
  return size_t(pass.maps[kX].size) * pass.maps[kY].size;
}

}  // namespace torchdali::image
