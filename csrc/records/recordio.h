// MXNet's RecordIO, with the header that im2rec puts before each image.
#pragma once

#include "records/listing.h"

namespace torchdali::records {

// Adds records from listing.place on, until there are `most` or the file ends.
void walk_recordio(const Archive& archive, size_t most, Listing& listing);

struct Labelled {
  Bytes payload;
  Bytes labels;  // Floats, not aligned.
};

// The first record in `bytes`. If it is in several parts, they are joined in place.
Labelled unwrap_recordio(std::span<uint8_t> bytes);

}  // namespace torchdali::records
