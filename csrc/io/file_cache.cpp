#include "io/file_cache.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace torchdali {
namespace {

constexpr size_t kBytesPerEntry = 80;  // A node of the map, and its bucket.

// Pages count only once they are written.
uint8_t* reserve(size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  madvise(memory, size, MADV_HUGEPAGE);
  // Copying its page tables would slow the start of every other loader's workers.
  madvise(memory, size, MADV_DONTFORK);
  return static_cast<uint8_t*>(memory);
}

}  // namespace

FileCache::FileCache(size_t budget) : budget_(budget), memory_(reserve(budget)) {}

FileCache::~FileCache() { munmap(memory_, budget_); }

Bytes FileCache::read_file(const char* path, Staging& staging) {
  if (const Bytes kept = find(path); !kept.empty()) return staging.copy(kept);
  const Bytes file = staging.read_file(path);
  if (!file.empty()) keep(path, file);
  return file;
}

Bytes FileCache::find(std::string_view path) {
  std::lock_guard lock(mutex_);
  const auto found = files_.find(path);
  return found == files_.end() ? Bytes() : found->second;
}

void FileCache::keep(std::string_view path, Bytes file) {
  const size_t size = path.size() + file.size();
  std::unique_lock lock(mutex_);
  if (files_.contains(path)) return;
  if (size + kBytesPerEntry > budget_ - charged_) {
    was_full_ = true;
    return;
  }
  uint8_t* const place = memory_ + used_;
  used_ += size;
  charged_ += size + kBytesPerEntry;
  std::ranges::copy(path, place);
  const std::string_view key(reinterpret_cast<const char*>(place), path.size());
  files_[key] = {};  // So that no other thread keeps it too.
  lock.unlock();

  std::ranges::copy(file, place + path.size());
  lock.lock();
  files_[key] = {place + path.size(), file.size()};
  ++kept_files_;
}

void FileCache::forget(std::string_view path) {
  std::lock_guard lock(mutex_);
  const auto found = files_.find(path);
  if (found == files_.end() || found->second.empty()) return;
  found->second = {};
  --kept_files_;
}

FileCache::Use FileCache::use() {
  std::lock_guard lock(mutex_);
  return {kept_files_, int64_t(charged_), was_full_};
}

}  // namespace torchdali
