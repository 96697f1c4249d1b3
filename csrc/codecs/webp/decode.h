#pragma once

#include "codecs/webp/header.h"
#include "common/arena.h"
#include "common/portable.h"

namespace torchdali::webp {

// Writes the region in RGBA, or returns false if the file is damaged anywhere.
//
// WebP has no checksum, and damage in the first rows often shows only in the last, when the data
// runs out. So an image is decoded to its last row until that has succeeded once in this process.
// From then on, decoding stops below the region.
bool decode(const Header& header, Rect region, Scratch& scratch, Pixel* pixels);

}  // namespace torchdali::webp
