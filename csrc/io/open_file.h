// A file descriptor for reading at offsets, which several threads may share.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

namespace torchdali {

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

  // Zero for anything but a regular file.
  size_t size() const {
    struct stat status;
    if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) return 0;
    return S_ISREG(status.st_mode) ? status.st_size : 0;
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

 private:
  int descriptor_;
};

}  // namespace torchdali
