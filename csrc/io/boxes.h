// Reads a box of an array in a file straight to its place in memory. It uses no mapping, which
// would end the process if the file shrank.
#pragma once

#include <span>
#include <vector>

#include "io/open_file.h"

namespace torchdali {

// Fills `head` with the file's first bytes, as far as it has any. A zero stamp means failure.
Stamp read_head(const char* path, std::span<uint8_t> head);

class Box {
 public:
  Box(const BoxPlace& place, std::span<const BoxAxis> axes);

  // Threads may read the pieces at the same time.
  int piece_count() const { return piece_count_; }
  // False if the file cannot be read, or no longer has its stamp.
  bool read_piece(const char* path, int piece) const;

 private:
  // Elements that are neighbours in the file.
  struct Run {
    int64_t offset, output, count;
  };
  class Cursor;

  bool read_runs(const OpenFile& file, std::span<const Run> runs) const;

  BoxPlace place_;
  std::vector<BoxAxis> axes_;  // In the file's order, the innermost first; that one has no gaps.
  int64_t element_count_ = 1;
  int piece_count_;
};

}  // namespace torchdali
