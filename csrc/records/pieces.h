// Reads the images and fields that lie within shards, and checks the framing around each.
#pragma once

#include "io/file_set.h"
#include "records/failure.h"

namespace torchdali::records {

// Whether its numbers agree with one another. The other functions rely on that.
bool is_valid(const Piece& piece);

// `to` has the piece's length. A file that has changed fails with ESTALE.
Failure read_piece(const char* path, const Piece& piece, FileSet& files, std::span<uint8_t> to);

// What a cache calls it.
std::string key_of(std::string_view path, const Piece& piece);

}  // namespace torchdali::records
