// The marker segments of a JPEG file. What Pillow or libjpeg might not accept is refused.
#pragma once

#include <span>

#include "codecs/jpeg/frame.h"
#include "common/bytes.h"

namespace torchdali::jpeg {

// Views of the file. A later segment replaces an earlier one of its kind.
struct Segments {
  Bytes frame, scan, exif;
  Bytes quantisers[4];
  Bytes codes[2][4];  // DC, AC.
  int restart_interval = 0;
  bool progressive = false;
  bool jfif = false;
  int adobe_transform = -1;
};

inline size_t read16(Bytes bytes, size_t at) { return bytes[at] << 8 | bytes[at + 1]; }

inline int component_id(const Segments& segments, int index) {
  return segments.frame[6 + 3 * index];
}

// Both read up to a scan, and return where its data starts, or zero.
size_t read_to_first_scan(Bytes file, Segments& segments);
size_t read_to_next_scan(Bytes file, size_t at, Segments& segments);

// Takes the payload of a segment of Huffman tables.
bool note_codes(Bytes payload, Segments& segments);

bool build_code(Bytes definition, bool is_dc, HuffmanCode& code);

}  // namespace torchdali::jpeg
