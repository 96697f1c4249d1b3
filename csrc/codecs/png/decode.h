#pragma once

#include "codecs/png/header.h"
#include "common/arena.h"
#include "common/portable.h"

namespace torchdali::png {

// For a file that parse_header takes. Writes the region to `pixels`, without alpha, or returns
// false if the file is damaged. It inflates all rows, as Pillow fails wherever the damage is.
bool decode(Bytes file, Rect region, Scratch& scratch, Pixel* pixels);

}  // namespace torchdali::png
