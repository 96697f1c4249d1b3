// Tells, without decoding it, that a file is one that Pillow decodes without an error.
#pragma once

#include <span>

#include "codecs/jpeg/frame.h"

namespace torchdali::jpeg {

// Bad codes only make libjpeg warn. It fails on a scan that is cut off, or that holds a marker.
// True if the scan has neither fault. The frame is from parse_header.
bool screen(std::span<const uint8_t> file, const Frame& frame);

}  // namespace torchdali::jpeg
