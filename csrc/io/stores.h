// All stores as one. This is the one place that says which store has which bytes.
#pragma once

#include "io/local_stores.h"
#include "io/piece_store.h"

namespace torchdali {

class Stores final : public Store {
 public:
  // The threads may start after this is made, and must end before it does.
  explicit Stores(ThreadPool* threads) : files_(threads), memory_(threads), pieces_(threads) {}

  void read(std::vector<ReadRequest> requests, Staging& staging, Arrived arrived,
            Done done) override;

 private:
  Store* store_for(const ReadRequest& request);

  FileStore files_;
  MemoryStore memory_;
  PieceStore pieces_;
};

}  // namespace torchdali
