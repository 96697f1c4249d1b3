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

  bool read_exactly(uint8_t* to, size_t size) const {
    while (size > 0) {
      const ssize_t got = read(descriptor_, to, size);
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0) return false;
      to += got;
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

Bytes Staging::read_file(const char* path) {
  const OpenFile file(path);
  const size_t size = file.size();
  uint8_t* slot = reserve(size);
  return slot && file.read_exactly(slot, size) ? Bytes(slot, size) : Bytes();
}

Bytes Staging::copy(Bytes file) {
  uint8_t* slot = reserve(file.size());
  if (!slot) return {};
  std::memcpy(slot, file.data(), file.size());
  return {slot, file.size()};
}

}  // namespace torchdali
