#include "io/file_cache.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace torchdali {
namespace {

constexpr size_t kBytesPerEntry = 96;  // A node of the map, and its bucket.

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

FileCache::FileCache(size_t budget, bool uses_device)
    : budget_(budget), uses_device_(uses_device), memory_(reserve(budget)) {}

FileCache::~FileCache() { munmap(memory_, budget_); }

FileCache::Entry FileCache::find(std::string_view path) {
  std::lock_guard lock(mutex_);
  const auto found = files_.find(path);
  return found == files_.end() || found->second.contents.empty() ? Entry() : found->second;
}

// Returns the room for the note or the contents; null if the file is known, or does not fit.
uint8_t* FileCache::add_entry(std::string_view path, size_t note_size, size_t own_size,
                              size_t device_size) {
  const size_t size = path.size() + note_size + own_size;
  const size_t charge = size + device_size + kBytesPerEntry;
  std::lock_guard lock(mutex_);
  if (files_.contains(path)) return nullptr;
  if (charge > budget_ - charged_) {
    was_full_ = true;
    return nullptr;
  }
  uint8_t* const key = memory_ + used_;
  used_ += size;
  charged_ += charge;
  uint8_t* const room = std::ranges::copy(path, key).out;
  files_[{reinterpret_cast<const char*>(key), path.size()}] = {{}, {room, note_size}};
  return room;
}

void FileCache::keep(std::string_view path, Bytes file) {
  if (uint8_t* const room = add_entry(path, 0, file.size(), 0)) {
    std::ranges::copy(file, room);
    place(path, {room, file.size()});
  }
}

bool FileCache::admit(std::string_view path, Bytes note, size_t size) {
  uint8_t* const room = add_entry(path, note.size(), 0, size);
  if (room) std::ranges::copy(note, room);
  return room;
}

void FileCache::place(std::string_view path, Bytes contents) {
  std::lock_guard lock(mutex_);
  files_.at(path).contents = contents;
  ++kept_files_;
}

void FileCache::forget(std::string_view path) {
  std::lock_guard lock(mutex_);
  const auto found = files_.find(path);
  if (found == files_.end() || found->second.contents.empty()) return;
  found->second = {};
  --kept_files_;
}

FileCache::Use FileCache::use() {
  std::lock_guard lock(mutex_);
  return {kept_files_, int64_t(charged_), was_full_};
}

}  // namespace torchdali
