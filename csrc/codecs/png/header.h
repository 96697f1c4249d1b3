// What the chunks of a PNG file say.
#pragma once

#include <vector>

#include "common/bytes.h"

namespace torchdali::png {

// The pixels that one run of rows holds: all of them, or those of one pass of an interlaced file.
struct Pass {
  int left, top, x_step, y_step;

  // How many of its columns lie before column `x` of the image, and likewise for rows.
  int columns_before(int x) const { return (x - left + x_step - 1) / x_step; }
  int rows_before(int y) const { return (y - top + y_step - 1) / y_step; }
};

struct Header {
  int width = 0, height = 0;
  int depth = 0;     // The bits of a sample.
  int channels = 0;  // The samples of a pixel, alpha included.
  bool is_interlaced = false;
  bool has_transparency = false;  // Besides an alpha channel.
  int orientation = 1;
  Bytes palette;            // Empty unless the pixels index it.
  std::vector<Bytes> data;  // The parts of the zlib stream, as they lie in their chunks.
  size_t data_size = 0;

  size_t bytes_of(int pixels) const { return (size_t(pixels) * channels * depth + 7) / 8; }
  // How far back a filter looks, in bytes.
  int filter_step() const { return bytes_of(1); }
  std::span<const Pass> passes() const;
  // Inflated. A line is the number of its filter, and then a row.
  size_t lines_size(const Pass& pass) const;
  size_t lines_size() const;
};

// Returns false unless the file is a still PNG, all of whose chunks Pillow accepts. When in doubt
// it refuses, as the JPEG parser does. It does not look into the image data.
bool parse_header(Bytes file, uint64_t max_pixels, Header& header);

// Whether the chunk around this payload has the right checksum.
bool is_intact(Bytes payload);

}  // namespace torchdali::png
