#include "io/stores.h"

#include <algorithm>
#include <map>

namespace torchdali {
namespace {

// Calls `done` once it has itself been called `count` times.
Store::Done after_all(size_t count, Store::Done done) {
  struct Shared {
    std::mutex mutex;
    size_t finished = 0;
    std::exception_ptr error;
  };
  return [count, done, shared = std::make_shared<Shared>()](std::exception_ptr error) {
    std::unique_lock lock(shared->mutex);
    if (error) shared->error = std::move(error);
    if (++shared->finished < count) return;
    lock.unlock();
    done(shared->error);
  };
}

}  // namespace

Store* Stores::store_for(const ReadRequest& request) {
  if (request.is_cached || !*request.path) return &memory_;
  if (request.within.piece) return &pieces_;
  return &files_;
}

void Stores::read(std::vector<ReadRequest> requests, Staging& staging, Arrived arrived, Done done) {
  if (requests.empty()) return done(nullptr);
  Store* const first = store_for(requests[0]);
  if (std::ranges::all_of(requests, [&](const auto& other) { return store_for(other) == first; })) {
    return first->read(std::move(requests), staging, std::move(arrived), std::move(done));
  }
  std::map<Store*, std::vector<ReadRequest>> shares;
  for (const ReadRequest& request : requests) shares[store_for(request)].push_back(request);
  const Done share_done = after_all(shares.size(), std::move(done));
  for (auto& [store, share] : shares) store->read(std::move(share), staging, arrived, share_done);
}

}  // namespace torchdali
