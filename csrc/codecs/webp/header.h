// What the chunks of a WebP file say.
#pragma once

#include "common/bytes.h"

namespace torchdali::webp {

struct Header {
  int width = 0, height = 0;
  bool has_alpha = false;
  int orientation = 1;
  Bytes image;  // The chunks of its alpha and its colours, which is what Pillow has decoded.
};

// Returns false unless the file is a still WebP whose chunks are whole and in order. When in doubt
// it refuses.
bool parse_header(Bytes file, uint64_t max_pixels, Header& header);

}  // namespace torchdali::webp
