// The files of a data set of records.
#pragma once

#include <map>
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
  explicit FileSet(const std::vector<const char*>& paths = {});
  ~FileSet();

  int64_t size() const { return paths_.size(); }
  // Both throw std::system_error. A path need not be among the numbered ones.
  std::shared_ptr<const OpenFile> open(const char* path);
  std::shared_ptr<const OpenFile> numbered(size_t number) {
    return open(paths_.at(number).c_str());
  }

 private:
  std::vector<std::string> paths_;
  size_t most_kept_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const OpenFile>, std::less<>> kept_;
};

}  // namespace torchdali
