// The geometry steps of a recipe. They follow torchvision's rules, and become exact crops, resizes,
// pads and flips once an image's size is known. torchdali/_engine/steps.py writes them.
#pragma once

#include "image/chain.h"
#include "image/random.h"

namespace torchdali::image {

struct Step {
  double kind;
  double arguments[9];
};

// Throws std::invalid_argument if the step does not fit the image.
void apply_step(const Step& step, Random& random, Chain& chain);

}  // namespace torchdali::image
