// libdeflate or, without it, the system's zlib, which takes twice as long. Both are found at run
// time, so that building needs neither them nor their headers.
#pragma once

#include <optional>

#include "common/bytes.h"

namespace torchdali::png {

// Call it before any decoding. Returns whether that shared library has libdeflate's functions.
bool use_libdeflate(const char* path);

// The functions below need this.
bool can_inflate();

// Returns the size of the output. Nothing if it does not fit, or if the stream is damaged or ends
// before the input does.
std::optional<size_t> inflate(Bytes input, std::span<uint8_t> output);

uint32_t crc32(Bytes bytes);

}  // namespace torchdali::png
