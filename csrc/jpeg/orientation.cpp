#include "jpeg/orientation.h"

#include <algorithm>
#include <cstring>

namespace torchdali::jpeg {
namespace {

using Bytes = std::span<const uint8_t>;

int orientation_in(Bytes tiff) {
  constexpr size_t kOrientationTag = 0x0112, kEntryBytes = 12;
  // Zero beyond the end.
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value = value << 8 | tiff[at + (tiff[0] == 'I' ? bytes - 1 - i : i)];
    }
    return value;
  };
  const size_t directory = number(4, 4), end = directory + 2 + number(directory, 2) * kEntryBytes;
  for (size_t entry = directory + 2; entry < std::min(end, tiff.size()); entry += kEntryBytes) {
    if (number(entry, 2) != kOrientationTag) continue;
    const size_t value = number(entry + 8, 2);
    return value >= 1 && value <= 8 ? value : 1;
  }
  return 1;
}

}  // namespace

int read_orientation(Bytes file) {
  constexpr uint8_t kApp1 = 0xE1, kStartOfScan = 0xDA;
  for (size_t at = 2; at + 10 <= file.size() && file[at] == 0xFF && file[at + 1] != kStartOfScan;) {
    const size_t end = std::min(at + 2 + (file[at + 2] << 8 | file[at + 3]), file.size());
    if (file[at + 1] == kApp1 && end >= at + 10 && std::memcmp(&file[at + 4], "Exif\0", 6) == 0) {
      return orientation_in(file.subspan(at + 10, end - at - 10));
    }
    at = end;
  }
  return 1;
}

}  // namespace torchdali::jpeg
