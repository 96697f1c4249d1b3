// The index of one rectangle of a progressive file: what it is made from, and where it lies.
#pragma once

#include "codecs/jpeg/progressive/scans.h"

namespace torchdali::jpeg {

// Where a block's part of an AC scan starts: twice its bit position, plus one if an earlier block
// has said that it has no new coefficient there.
using BlockStart = uint32_t;

struct ComponentIndex {
  Rect kept;          // The blocks that the region needs.
  uint64_t* nonzero;  // For all blocks down to the last of those: a bit for each AC coefficient.
  int16_t* dc;        // For each kept block.
  // These two have a part for each of the component's AC scans.
  BlockStart* starts;  // For each kept block.
  uint16_t* steps;     // The lookup table.
};

struct IndexTask {
  Frame frame;
  const Scan* scans;
  int scan_count;
  const uint32_t* bounds;
  const uint8_t* stream;
  ComponentIndex components[kMaxComponents];
  uint16_t quantisers[kMaxComponents][64];
  Verdict* verdict;  // Starts as sound.
};

// The host's part of the work.
class IndexInput {
 public:
  // Returns false if the file is damaged, or is better left to the host's decoder.
  bool read(Bytes file, const Frame& frame, Rect region);

  // Completes a task, but for its verdict. copy(bytes, size) says where the indexer will find them.
  template <class Copy>
  void describe(IndexTask& task, Copy copy, Arena& arena) const {
    task = task_;
    const auto& [list, bounds] = scans_;
    task.scans = reinterpret_cast<const Scan*>(copy(list.data(), list.size() * sizeof(Scan)));
    task.bounds =
        reinterpret_cast<const uint32_t*>(copy(bounds.data(), bounds.size() * sizeof(uint32_t)));
    task.stream = copy(stream_.get(), bounds.back() + kStreamPadding);
    place_index(task, arena);
  }

 private:
  void place_index(IndexTask& task, Arena& arena) const;

  IndexTask task_{};
  Scans scans_;
  std::unique_ptr<uint8_t[]> stream_;
};

}  // namespace torchdali::jpeg
