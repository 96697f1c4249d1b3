#pragma once

#include <cstdint>
#include <span>

namespace torchdali::jpeg {

// The EXIF orientation, from 1 to 8; 1 if the file has none, or a bad one.
int read_orientation(std::span<const uint8_t> file);

}  // namespace torchdali::jpeg
