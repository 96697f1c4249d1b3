// Snappy's raw format, in which most Parquet pages are compressed.
#pragma once

#include <vector>

#include "records/bytes.h"

namespace torchdali::records {

// A literal or a copy.
struct SnappyElement {
  int64_t packed, unpacked;  // Where it starts in the stream, and in the result.
  int64_t source;            // The first byte of the result that it needs.
};

// Runs elements until `result` is full. The last may be cut where it is no longer needed.
void unpack_elements(Bytes elements, std::span<uint8_t> result,
                     std::vector<SnappyElement>* found = nullptr);

// A whole stream, which must give just that many bytes.
std::vector<SnappyElement> unpack_snappy(Bytes stream, std::span<uint8_t> result);

}  // namespace torchdali::records
