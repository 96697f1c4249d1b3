// The index files of DALI's tfrecord2idx, rec2idx (which are im2rec's) and wds2idx.
#pragma once

#include "records/listing.h"

namespace torchdali::records {

// RecordIO's index has no sizes, so they are zero. Nothing is compared with the data here.
void parse_index(RecordFormat format, Bytes index, Listing& listing);

}  // namespace torchdali::records
