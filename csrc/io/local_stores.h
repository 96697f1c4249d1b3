// The stores whose reads block a thread. Their depth is the size of the pool that they are lent.
#pragma once

#include "io/store.h"

namespace torchdali {

class PooledStore : public Store {
 public:
  explicit PooledStore(ThreadPool* threads) : threads_(threads) {}

  void read(std::vector<ReadRequest> requests, Staging& staging, Arrived arrived,
            Done done) override;

 private:
  virtual Contents read_one(const ReadRequest& request, Staging& staging) const = 0;

  ThreadPool* threads_;
};

class FileStore final : public PooledStore {
 public:
  using PooledStore::PooledStore;

 private:
  Contents read_one(const ReadRequest& request, Staging& staging) const override;
};

// Bytes that lie in the staging buffer already stay where they are.
class MemoryStore final : public PooledStore {
 public:
  using PooledStore::PooledStore;

 private:
  Contents read_one(const ReadRequest& request, Staging& staging) const override;
};

}  // namespace torchdali
