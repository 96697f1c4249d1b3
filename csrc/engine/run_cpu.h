#pragma once

#include "engine/batch.h"

namespace torchdali {

// Decodes a group's sources and writes its rows, on this thread. If a source turns out to be one
// for Pillow, it is marked so, and the group is left for later.
void run_on_cpu(Batch& batch, Group& group, const Outputs& outputs, bool decode_like_gpu);

// Runs a plan whose only source is these pixels, and stores pixels without a table.
void run_on_pixels(const program::Plan& plan, const Pixel* source, Rect size, Pixel* result);

}  // namespace torchdali
