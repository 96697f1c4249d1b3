// Tar archives (V7, ustar, GNU and PAX), with their members grouped as WebDataset does.
#pragma once

#include "records/listing.h"

namespace torchdali::records {

constexpr int64_t kTarBlock = 512;

// Adds whole samples from listing.place on, until there are `most` members or the archive ends.
void walk_tar(const Archive& archive, size_t most, Listing& listing);

// That it is the header of a regular file of this size.
void check_member(Bytes header, int64_t size);

}  // namespace torchdali::records
