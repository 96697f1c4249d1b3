#include "io/file_cache.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "common/arena.h"

namespace torchdali {
namespace {

constexpr std::hash<std::string_view> hash_of;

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

// Its path follows it in memory, and then its note or its contents.
struct FileCache::Record {
  Bytes contents;  // Empty while the file is on its way, and once it is forgotten.
  uint32_t path_size, note_size;

  uint8_t* tail() { return reinterpret_cast<uint8_t*>(this + 1); }
  std::string_view path() { return {reinterpret_cast<const char*>(tail()), path_size}; }
  Entry entry() {
    return contents.empty() ? Entry() : Entry{contents, {tail() + path_size, note_size}};
  }
};

FileCache::FileCache(size_t budget, bool uses_device)
    : budget_(budget), uses_device_(uses_device), memory_(reserve(budget)), index_(2) {}

FileCache::~FileCache() { munmap(memory_, budget_); }

FileCache::Slot& FileCache::slot_for(std::string_view path, size_t hash) {
  for (size_t place = hash;; ++place) {
    Slot& slot = index_[place & (index_.size() - 1)];
    if (!slot.record || (slot.hash == hash && slot.record->path() == path)) return slot;
  }
}

FileCache::Record* FileCache::record_of(std::string_view path) {
  return slot_for(path, hash_of(path)).record;
}

void FileCache::grow_index() {
  for (const Slot& slot : std::exchange(index_, std::vector<Slot>(2 * index_.size()))) {
    if (slot.record) slot_for(slot.record->path(), slot.hash) = slot;
  }
}

FileCache::Entry FileCache::find(std::string_view path) {
  std::lock_guard lock(mutex_);
  Record* const record = record_of(path);
  return record ? record->entry() : Entry();
}

std::vector<FileCache::Entry> FileCache::find_all(std::span<const std::string_view> paths) {
  constexpr int kLineBytes = 64, kRecordLines = 6;
  std::vector<size_t> hashes(paths.size());
  std::ranges::transform(paths, hashes.begin(), hash_of);
  std::vector<Entry> entries(paths.size());
  std::lock_guard lock(mutex_);
  const auto first_slot = [&](size_t hash) { return &index_[hash & (index_.size() - 1)]; };
  for (const size_t hash : hashes) __builtin_prefetch(first_slot(hash));
  for (const size_t hash : hashes) {
    const auto* record = reinterpret_cast<const char*>(first_slot(hash)->record);
    for (int line = 0; record && line < kRecordLines; ++line) {
      __builtin_prefetch(record + line * kLineBytes);
    }
  }
  for (size_t index = 0; index < paths.size(); ++index) {
    if (Record* record = slot_for(paths[index], hashes[index]).record) {
      entries[index] = record->entry();
    }
  }
  return entries;
}

// Returns the room for the note or the contents; null if the file is known, or does not fit.
uint8_t* FileCache::add_entry(std::string_view path, size_t note_size, size_t own_size,
                              size_t device_size) {
  const size_t size =
      round_up(sizeof(Record) + path.size() + note_size + own_size, alignof(Record));
  const size_t charge = size + device_size + 4 * sizeof(Slot), hash = hash_of(path);
  std::lock_guard lock(mutex_);
  if (slot_for(path, hash).record) return nullptr;
  if (charge > budget_ - charged_) {
    was_full_ = true;
    return nullptr;
  }
  if (2 * ++records_ > index_.size()) grow_index();
  auto* const record = new (memory_ + used_) Record{{}, uint32_t(path.size()), uint32_t(note_size)};
  used_ += size;
  charged_ += charge;
  slot_for(path, hash) = {hash, record};
  return std::ranges::copy(path, record->tail()).out;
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
  record_of(path)->contents = contents;
  ++kept_files_;
}

void FileCache::forget(std::string_view path) {
  std::lock_guard lock(mutex_);
  Record* const record = record_of(path);
  if (!record || record->contents.empty()) return;
  record->contents = {};
  --kept_files_;
}

FileCache::Use FileCache::use() {
  std::lock_guard lock(mutex_);
  return {kept_files_, int64_t(charged_), was_full_};
}

}  // namespace torchdali
