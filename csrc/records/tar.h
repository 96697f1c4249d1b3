// Tar archives (V7, ustar, GNU and PAX), with their members grouped as WebDataset does.
#pragma once

#include "records/listing.h"

namespace torchdali::records {

constexpr int64_t kTarBlock = 512;

// Adds whole samples from listing.place on, until there are `most` members or the archive ends.
void walk_tar(const Archive& archive, size_t most, Listing& listing);

// The content of a member that is given exactly, from its header on.
Bytes unwrap_member(Bytes member);

}  // namespace torchdali::records
