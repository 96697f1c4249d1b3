// A cache in front of another store. It keeps nothing by itself, as where a file is best kept
// depends on its codec: see engine/caching.h.
#pragma once

#include "io/file_cache.h"
#include "io/store.h"

namespace torchdali {

class CacheStore final : public Store {
 public:
  CacheStore(FileCache& cache, Store& behind) : cache_(cache), behind_(behind) {}

  // The calling thread looks the paths up, which takes less time than waking several others. Files
  // that are on a device arrive at once, and are not staged.
  void read(std::vector<ReadRequest> requests, Staging& staging, Arrived arrived,
            Done done) override;

 private:
  FileCache& cache_;
  Store& behind_;
};

}  // namespace torchdali
