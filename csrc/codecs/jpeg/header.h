#pragma once

#include <span>

#include "codecs/jpeg/frame.h"

namespace torchdali::jpeg {

// Returns false unless the file is an 8-bit, single-scan, sequential JPEG of one or three
// components, with headers that Pillow and libjpeg both accept. When in doubt it refuses: a refused
// file goes to Pillow, whose verdict is the definition. The frame points to the tables.
bool parse_header(std::span<const uint8_t> file, uint64_t max_pixels, Frame& frame, Tables& tables);

// The same for a progressive file. The frame lacks codes and intervals, which each scan has anew.
bool parse_progressive_header(std::span<const uint8_t> file, uint64_t max_pixels, Frame& frame,
                              Tables& tables);

// The TIFF structure in the first EXIF segment; empty if there is none.
std::span<const uint8_t> find_exif(std::span<const uint8_t> file);

}  // namespace torchdali::jpeg
