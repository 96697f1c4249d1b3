#include "io/file_set.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <system_error>

namespace torchdali {
namespace {

std::atomic<size_t> kept_by_all{0};

size_t most_kept() {
  rlimit limit;
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? std::min<rlim_t>(limit.rlim_cur / 4, 4096) : 0;
}

}  // namespace

FileSet::FileSet(const std::vector<const char*>& paths)
    : paths_(paths.begin(), paths.end()), most_kept_(most_kept()) {}

FileSet::~FileSet() { kept_by_all -= kept_.size(); }

std::shared_ptr<const OpenFile> FileSet::open(const char* path) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto kept = kept_.find(std::string_view(path)); kept != kept_.end())
      return kept->second;
  }
  auto file = std::make_shared<const OpenFile>(path);
  if (!file->is_open()) throw std::system_error(errno, std::generic_category());
  if (const std::lock_guard lock(mutex_); kept_by_all < most_kept_) {
    kept_by_all += kept_.emplace(path, file).second;
  }
  return file;
}

}  // namespace torchdali
