// The files of a data set of records.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "io/open_file.h"

namespace torchdali {

// Files stay open while all sets together hold under a quarter of the process's descriptors. The
// others are opened for each use. Safe to use from several threads.
class FileSet {
 public:
  explicit FileSet(const std::vector<const char*>& paths);
  ~FileSet();

  int64_t size() const { return paths_.size(); }
  std::shared_ptr<const OpenFile> open(size_t number);  // Throws std::system_error.

 private:
  std::vector<std::string> paths_;
  size_t most_kept_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const OpenFile>> kept_;
};

}  // namespace torchdali
