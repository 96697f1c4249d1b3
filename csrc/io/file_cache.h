// Keeps the contents of files in memory, by path, for later epochs.
#pragma once

#include <mutex>
#include <string_view>
#include <unordered_map>

#include "io/staging.h"

namespace torchdali {

// The first files to come stay. An epoch reads each file once, in a new order, so evicting one for
// another would gain nothing. Safe to use from several threads.
class FileCache {
 public:
  struct Use {
    int64_t files, bytes;
    bool was_full;
  };

  explicit FileCache(size_t budget);
  FileCache(const FileCache&) = delete;
  ~FileCache();

  // As Staging::read_file, from memory if the file is kept.
  Bytes read_file(const char* path, Staging& staging);

  // Empty if the file is not kept. Otherwise it is valid for the life of the cache.
  Bytes find(std::string_view path);
  // For good: its room cannot be used again, as a thread may still be reading it.
  void forget(std::string_view path);
  Use use();

 private:
  void keep(std::string_view path, Bytes file);

  const size_t budget_;
  uint8_t* const memory_;
  std::mutex mutex_;
  // Both point into the memory. A file that is being copied, or was forgotten, is empty.
  std::unordered_map<std::string_view, Bytes> files_;
  int64_t kept_files_ = 0;
  size_t used_ = 0;
  size_t charged_ = 0;  // That, and the map's share.
  bool was_full_ = false;
};

}  // namespace torchdali
