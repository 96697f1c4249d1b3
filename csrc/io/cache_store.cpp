#include "io/cache_store.h"

#include <algorithm>

namespace torchdali {

void CacheStore::read(std::vector<ReadRequest> requests, Staging& staging, Arrived arrived,
                      Done done) {
  std::vector<std::string_view> paths(requests.size());
  std::ranges::transform(requests, paths.begin(), &ReadRequest::path);
  const std::vector<FileCache::Entry> entries = cache_.find_all(paths);
  std::vector<ReadRequest> others;
  for (size_t item = 0; item < requests.size(); ++item) {
    ReadRequest& request = requests[item];
    const auto [contents, note] = entries[item];
    request.is_cached = !contents.empty() && request.is_whole();
    if (request.is_cached && !note.empty()) {
      arrived(request, {.bytes = contents, .note = note});
      continue;
    }
    if (request.is_cached) {
      request.memory = contents;
      request.spare = 0;  // That room is for files on their way into the cache.
    }
    others.push_back(request);
  }
  behind_.read(std::move(others), staging, std::move(arrived), std::move(done));
}

}  // namespace torchdali
