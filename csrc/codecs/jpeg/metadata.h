// EXIF and MPF data, which Pillow reads as it opens a file. Some faults in them make it refuse the
// file, and which ones depends on its version. So only the plain forms are ours.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace torchdali::jpeg {

// The orientation, from 1 to 8; nothing unless the data is plain. Both take the TIFF structure that
// follows the segment's name.
std::optional<int> read_plain_exif(std::span<const uint8_t> tiff);
bool is_plain_mpf(std::span<const uint8_t> tiff);

}  // namespace torchdali::jpeg
