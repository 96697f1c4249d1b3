// TFRecord's framing: a length, its checksum, the data, and the data's checksum.
#pragma once

#include "records/listing.h"

namespace torchdali::records {

// Adds records from listing.place on, until there are `most` or the file ends.
void walk_tfrecord(const Archive& archive, size_t most, Listing& listing);

// The data of exactly one record.
Bytes unwrap_tfrecord(Bytes record);

}  // namespace torchdali::records
