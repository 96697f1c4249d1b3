#include "io/staging.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "common/arena.h"

namespace torchdali {
namespace {

class OpenFile {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer for ever.
  explicit OpenFile(const char* path)
      : descriptor_(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  OpenFile(const OpenFile&) = delete;
  ~OpenFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  // Zero for anything but a regular file.
  size_t size() const {
    struct stat status;
    if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) return 0;
    return S_ISREG(status.st_mode) ? status.st_size : 0;
  }

  bool read_exactly(uint8_t* to, size_t size, off_t offset) const {
    while (size > 0) {
      const ssize_t got = pread(descriptor_, to, size, offset);
      if (got < 0 && errno == EINTR) continue;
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

}  // namespace

size_t Staging::slot_size(size_t file_size) { return round_up(file_size + 1, Arena::kAlignment); }

uint8_t* Staging::reserve(size_t size) {
  if (size == 0 || size > kLargestFile) return nullptr;
  const size_t start = needed_.fetch_add(slot_size(size));
  return start + slot_size(size) <= memory_.size() ? memory_.data() + start : nullptr;
}

Bytes Staging::read_file(const char* path, Range range) {
  const OpenFile file(path);
  const size_t size = range.size < 0 ? file.size() : range.size;
  uint8_t* slot = reserve(size);
  return slot && file.read_exactly(slot, size, range.offset) ? Bytes(slot, size) : Bytes();
}

Bytes Staging::copy(Bytes file) {
  if (uintptr_t(file.data()) - uintptr_t(memory_.data()) < memory_.size()) return file;
  uint8_t* slot = reserve(file.size());
  if (!slot) return {};
  std::memcpy(slot, file.data(), file.size());
  return {slot, file.size()};
}

}  // namespace torchdali
