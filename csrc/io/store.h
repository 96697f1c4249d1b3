// Where bytes come from. A store reads in the background, and decides for itself how many reads are
// in flight.
#pragma once

#include <vector>

#include "io/staging.h"
#include "io/thread_pool.h"

namespace torchdali {

// Where an image lies within a shard. Its path is then only its name in a cache.
struct Within {
  const char* shard = nullptr;
  const Piece* piece = nullptr;
};

struct ReadRequest {
  static constexpr int64_t kToTheEnd = -1;

  int index;         // The caller's own number for it.
  const char* path;  // Empty for bytes that are in memory.
  Bytes memory{};    // Those bytes.
  Range range{0, kToTheEnd};
  size_t spare = 0;        // So much room must follow its slot in the staging buffer.
  bool is_cached = false;  // A cache has found the path, and has set `memory`.
  Within within{};

  bool is_whole() const { return range.offset == 0 && range.size == kToTheEnd; }
};

constexpr bool is_error(ReadStatus status) {
  return status != ReadStatus::kOk && status != ReadStatus::kUnstaged;
}

struct Contents {
  ReadStatus status = ReadStatus::kOk;
  int error_number = 0;  // Zero with kDamaged for what is not a regular file.
  Bytes bytes{};         // In the staging buffer, unless there is a note.
  Bytes note{};          // From a cache that has the bytes on a device: see FileCache::Entry.
};

class Store {
 public:
  // Runs once for each request, on any thread, and on several at once. It may parse a header, but
  // longer work would hold up the reads.
  using Arrived = std::function<void(const ReadRequest&, const Contents&)>;
  // Runs last, with an exception that `Arrived` threw, or null. A failed read is no exception.
  using Done = ThreadPool::Done;

  virtual ~Store() = default;

  // Does not wait for I/O. Either callback may run before it returns.
  virtual void read(std::vector<ReadRequest> requests, Staging& staging, Arrived arrived,
                    Done done) = 0;
};

}  // namespace torchdali
