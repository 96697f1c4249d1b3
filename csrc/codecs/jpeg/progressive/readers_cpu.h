// Read the scans of a progressive file on the host, a row of MCUs at a time. Their methods return
// false for data that libjpeg would have to mend.
//
// To follow a refining scan, one must know which coefficients are not zero, but not their values.
// So every block has a bit for each coefficient, and only the region's blocks have the values.
#pragma once

#include "codecs/jpeg/progressive/symbols_cpu.h"
#include "common/simd.h"

namespace torchdali::jpeg {

// The coefficients of neighbouring blocks by zigzag index, a block in each lane.
using BlockGroup = int16_t[64][kLanes];

// One row of a component's blocks.
struct BlockRow {
  uint64_t* nonzero;  // Of the AC coefficients, by zigzag index.
  int first_kept, kept;
  BlockGroup* groups;  // Of the kept blocks.
};

// Where a reader stands in its scan.
struct ScanPlace {
  const uint8_t* stream;
  const uint32_t* next_bounds;
  uint32_t bit = 0, end_bit = 0;
  int mcus_left = 0;     // In the restart interval, as are the next two.
  int ended_blocks = 0;  // So many have no new coefficient in the band.
  int predictors[kMaxComponents] = {};
};

class AcReader {
 public:
  // `bounds` are those of all scans.
  void start(const Scan& scan, const uint8_t* stream, const uint32_t* bounds);
  bool read_row(const BlockRow& row);

 private:
  const Scan* scan_;
  ScanPlace place_;
  SymbolTable table_;
};

class DcReader {
 public:
  DcReader(const Frame& frame, const Scan& scan, const uint8_t* stream, const uint32_t* bounds);

  int slots() const { return slots_; }
  // Gives the scan's bits of each block's value, in the scan's order.
  bool read_row(int16_t* values);

 private:
  const Scan& scan_;
  ScanPlace place_;
  int slots_ = 0;
  uint8_t places_[kMaxSlots];  // Of each slot's component in the scan.
  SymbolTable tables_[kMaxComponents];
};

}  // namespace torchdali::jpeg
