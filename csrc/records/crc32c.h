// The Castagnoli checksum, which guards TFRecord files.
#pragma once

#include "records/bytes.h"

namespace torchdali::records {

uint32_t crc32c(Bytes bytes);  // With the processor's instruction, if it has one.
uint32_t portable_crc32c(Bytes bytes);

}  // namespace torchdali::records
