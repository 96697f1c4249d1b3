#include "io/piece_store.h"

#include "records/pieces.h"

namespace torchdali {

Contents PieceStore::read_one(const ReadRequest& request, Staging& staging) const {
  const auto [shard, piece] = request.within;
  const std::span<uint8_t> slot = staging.reserve(piece->length, request.spare);
  if (slot.empty() || !records::read_piece(shard, *piece, files_, slot).problem.empty()) {
    return {ReadStatus::kUnstaged};
  }
  return {.bytes = slot};
}

}  // namespace torchdali
