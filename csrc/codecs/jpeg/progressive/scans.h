// Finds all the scans of a progressive file, and checks its markers, without decoding.
#pragma once

#include <vector>

#include "codecs/jpeg/progressive/scan.h"
#include "codecs/jpeg/task.h"
#include "common/bytes.h"

namespace torchdali::jpeg {

struct Scans {
  std::vector<Scan> list;
  std::vector<uint32_t> bounds;  // Restart interval i has the stream's bytes from bounds[i] on.
};

// The room that `read_scans` needs for its stream.
inline size_t stream_room(const Frame& frame) {
  return frame.file_size - frame.scan_start + kStreamPadding;
}

// Writes the scans' data to `stream`, end to end and without stuffing. The task gives the file, its
// frame from parse_progressive_header, and the region. Returns false for a file whose scans are
// irregular or leave bits out, as libjpeg smooths such an image.
bool read_scans(const Task& task, uint8_t* stream, Scans& scans);

// True only for a file that Pillow decodes without an error. Bad codes only make libjpeg warn.
bool screen_progressive(Bytes file, const Frame& frame);

}  // namespace torchdali::jpeg
