// Checks the pieces of shards that an operator is given. Their addresses are trusted.
#pragma once

#include "bindings/arguments.h"
#include "records/pieces.h"

namespace torchdali::bindings {

inline std::span<const Piece> pieces_in(const Tensor& packed, size_t count) {
  const std::span<const Piece> pieces = exactly<const Piece>(count, packed, "pieces");
  expect(std::ranges::all_of(pieces, records::is_valid), "pieces", "has an impossible piece");
  return pieces;
}

}  // namespace torchdali::bindings
