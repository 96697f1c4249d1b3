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
    : paths_(paths.begin(), paths.end()), most_kept_(most_kept()), kept_(paths.size()) {}

FileSet::~FileSet() {
  kept_by_all -= kept_.size() - std::count(kept_.begin(), kept_.end(), nullptr);
}

std::shared_ptr<const OpenFile> FileSet::open(size_t number) {
  if (const std::lock_guard lock(mutex_); kept_.at(number)) return kept_[number];
  auto file = std::make_shared<const OpenFile>(paths_[number].c_str());
  if (!file->is_open()) throw std::system_error(errno, std::generic_category());
  if (const std::lock_guard lock(mutex_); !kept_[number] && kept_by_all < most_kept_) {
    kept_[number] = file;
    ++kept_by_all;
  }
  return file;
}

}  // namespace torchdali
