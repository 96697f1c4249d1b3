// The system's zlib. It is found at run time, so that building needs neither it nor its header.
#pragma once

#include <optional>

#include "common/bytes.h"

namespace torchdali::png {

bool can_inflate();

// Returns the size of the output. Nothing if it does not fit, or if the stream is damaged or ends
// before the input does.
std::optional<size_t> inflate(Bytes input, std::span<uint8_t> output);

}  // namespace torchdali::png
