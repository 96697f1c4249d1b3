// The steps of DALI's operators whose parameters depend on the image's size. With them, a pipeline
// writes its recipe before any file is opened. Each takes its step's arguments.
#pragma once

#include "image/chain.h"

namespace torchdali::image {

// The least and most share of the area, the least and most aspect, the attempts, a key and a row.
Rect random_window(int width, int height, const double* arguments);

// The wanted height and width, the mode, the filter's radius when it shrinks and when it does not,
// and whether to antialias. Mirrors Sizing.plan, for the cases that it hands over.
void resize_window(Chain& chain, Rect window, const double* arguments);

// The height and width, their positions as shares of the room, and whether to round those.
void placed_crop(Chain& chain, const double* arguments);

void turn_upright(Chain& chain, int orientation);

}  // namespace torchdali::image
