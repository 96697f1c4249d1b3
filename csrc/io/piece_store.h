// The images within shards: in local files, which stay open, or in memory.
#pragma once

#include "io/file_set.h"
#include "io/local_stores.h"

namespace torchdali {

// A read that fails ends as kUnstaged. Python then reads the piece once more, and says what is
// wrong.
class PieceStore final : public PooledStore {
 public:
  using PooledStore::PooledStore;

 private:
  Contents read_one(const ReadRequest& request, Staging& staging) const override;

  mutable FileSet files_;
};

}  // namespace torchdali
