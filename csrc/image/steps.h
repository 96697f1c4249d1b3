// The steps of a recipe. They follow Pillow's and torchvision's rules, and become the stages of a
// chain once an image's size is known. torchdali/_engine/steps.py writes them.
#pragma once

#include <span>

#include "image/chain.h"
#include "image/random.h"

namespace torchdali::image {

// A step's data, if it has any, follows it, padded to a whole number of steps.
struct Step {
  double kind;
  double arguments[8];
  double data_size;
};

// Throws std::invalid_argument if a step does not fit the image. The chain's patches point into
// the steps.
void apply_steps(std::span<const Step> steps, Random& random, int orientation, Chain& chain);

}  // namespace torchdali::image
