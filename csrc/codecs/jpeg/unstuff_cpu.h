#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace torchdali::jpeg {

// Copies a scan's data to `out` without its stuffing, and moves `at` past the next marker. Returns
// that marker, or zero if the data is damaged.
inline uint8_t unstuff_to_marker(const uint8_t*& at, const uint8_t* end, uint8_t*& out) {
  while (const auto* escape = static_cast<const uint8_t*>(std::memchr(at, 0xFF, end - at))) {
    out = std::copy(at, escape, out);
    at = std::find_if(escape, end, [](uint8_t byte) { return byte != 0xFF; });
    if (at == end) break;
    if (const uint8_t marker = *at++) return marker;
    if (at - escape > 2) break;  // See ChunkMarks::strays.
    *out++ = 0xFF;
  }
  return 0;
}

}  // namespace torchdali::jpeg
