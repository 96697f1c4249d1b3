// A file that is open for reading. Nothing here throws: a file that cannot be opened reads nothing.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <span>

#include "generated/schema.h"

namespace torchdali {

inline bool operator==(const Stamp& a, const Stamp& b) {
  return a.size == b.size && a.inode == b.inode && a.modified == b.modified;
}

class OpenFile {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer for ever.
  explicit OpenFile(const char* path)
      : descriptor_(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  OpenFile(const OpenFile&) = delete;
  ~OpenFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  bool is_open() const { return descriptor_ >= 0; }

  bool look_up(struct stat& status) const { return fstat(descriptor_, &status) == 0; }

  // Both are zero for anything but a regular file.
  size_t size() const { return stamp().size; }
  Stamp stamp() const {
    struct stat status;
    if (!look_up(status) || !S_ISREG(status.st_mode)) return {};
    const int64_t modified = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
    return {status.st_size, int64_t(status.st_ino), modified};
  }

  // After a failure errno has the reason, or zero if the file is too short.
  bool read_exactly(uint8_t* to, size_t size, off_t offset) const {
    while (size > 0) {
      const ssize_t got = pread(descriptor_, to, size, offset);
      if (got < 0 && errno == EINTR) continue;
      if (got == 0) errno = 0;
      if (got <= 0) return false;
      to += got;
      offset += got;
      size -= got;
    }
    return true;
  }

  // Fills two buffers with one call. That may fall short where `read_exactly` would not.
  bool read_both(std::span<uint8_t> first, std::span<uint8_t> second, off_t offset) const {
    const iovec parts[] = {{first.data(), first.size()}, {second.data(), second.size()}};
    return preadv(descriptor_, parts, 2, offset) == ssize_t(first.size() + second.size());
  }

 private:
  int descriptor_;
};

}  // namespace torchdali
