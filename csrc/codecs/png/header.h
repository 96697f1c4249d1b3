// What the chunks of a PNG file say.
#pragma once

#include <vector>

#include "common/bytes.h"

namespace torchdali::png {

struct Header {
  int width, height;
  int channels;             // Bytes for each pixel, alpha included.
  Bytes palette;            // Empty unless the pixels index it.
  std::vector<Bytes> data;  // The parts of the zlib stream.
  size_t data_size;

  // A row starts with the number of its filter.
  size_t row_size() const { return 1 + size_t(width) * channels; }
};

// Returns false unless the file is a still PNG of 8 bits a sample, not interlaced and without EXIF
// data, all of whose chunks Pillow accepts. When in doubt it refuses, as the JPEG parser does.
bool parse_header(Bytes file, uint64_t max_pixels, Header& header);

}  // namespace torchdali::png
