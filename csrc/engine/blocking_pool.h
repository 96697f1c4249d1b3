// Threads for calls that wait for their own work. Several callers may share a pool.
#pragma once

#include <vector>

#include "array/tasks.h"
#include "io/staging.h"
#include "io/thread_pool.h"

namespace torchdali {

class BlockingPool {
 public:
  explicit BlockingPool(int threads) : threads_("torchdali", threads, [] {}) {}

  // `slots` gets each file's place in `memory`; a size of zero means that it was not read.
  // Returns the size at which `memory` has room for all.
  size_t read(const std::vector<const char*>& paths, std::span<uint8_t> memory,
              std::span<Range> slots);
  void peek(std::span<const Bytes> files, uint64_t max_pixels, std::span<ImageHeader> headers);
  void run(TaskKind kind, const void* tasks, int count);
  void each(int count, std::function<void(int)> work);

 private:
  ThreadPool threads_;
};

}  // namespace torchdali
