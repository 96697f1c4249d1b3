// Both functions inflate all rows, as Pillow fails wherever the damage is. They return false if the
// file is damaged.
#pragma once

#include "codecs/png/header.h"
#include "common/arena.h"
#include "common/portable.h"

namespace torchdali::png {

// Writes the region in RGB. A sample of 16 bits gives its high byte.
bool decode(const Header& header, Rect region, Scratch& scratch, Pixel* pixels);

// Writes the rows of a file that is not interlaced end to end, with their samples as stored.
bool read_rows(const Header& header, Scratch& scratch, uint8_t* rows);

}  // namespace torchdali::png
