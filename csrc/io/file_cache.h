// Keeps the contents of files, by path, for later epochs.
#pragma once

#include <mutex>
#include <string_view>
#include <vector>

#include "io/staging.h"

namespace torchdali {

// The first files to come stay. An epoch reads each file once, in a new order, so evicting one for
// another would gain nothing. Safe to use from several threads.
class FileCache {
 public:
  // Both are valid for the life of the cache, and empty if the file is not kept.
  struct Entry {
    Bytes contents;
    Bytes note;  // If there is one, the contents lie in the caller's memory, on a device.
  };

  struct Use {
    int64_t files, bytes;
    bool was_full;
  };

  FileCache(size_t budget, bool uses_device);
  FileCache(const FileCache&) = delete;
  ~FileCache();

  bool uses_device() const { return uses_device_; }

  Entry find(std::string_view path);
  // Far quicker than one at a time, as their waits for memory overlap.
  std::vector<Entry> find_all(std::span<const std::string_view> paths);
  // Copies the file, if it is new and there is room.
  void keep(std::string_view path, Bytes file);
  // Likewise copies the note, and counts `size` bytes on the device. If it does, `place` must
  // follow.
  bool admit(std::string_view path, Bytes note, size_t size);
  void place(std::string_view path, Bytes contents);
  // For good: its room cannot be used again, as a thread may still be reading it.
  void forget(std::string_view path);
  Use use();

 private:
  struct Record;
  struct Slot {
    size_t hash;
    Record* record;  // Null in a free slot.
  };

  Slot& slot_for(std::string_view path, size_t hash);
  Record* record_of(std::string_view path);
  void grow_index();
  uint8_t* add_entry(std::string_view path, size_t note_size, size_t own_size, size_t device_size);

  const size_t budget_;
  const bool uses_device_;
  uint8_t* const memory_;
  std::mutex mutex_;
  std::vector<Slot> index_;  // Probed in sequence, and at most half full.
  size_t records_ = 0;
  int64_t kept_files_ = 0;
  size_t used_ = 0;
  size_t charged_ = 0;  // That, the device's share, and the index's.
  bool was_full_ = false;
};

}  // namespace torchdali
