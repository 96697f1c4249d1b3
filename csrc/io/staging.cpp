#include "io/staging.h"

#include <cstring>

#include "common/arena.h"
#include "io/open_file.h"

namespace torchdali {

size_t Staging::slot_size(size_t file_size) { return round_up(file_size + 1, Arena::kAlignment); }

uint8_t* Staging::reserve(size_t size, size_t spare) {
  if (size == 0 || size > kLargestFile) return nullptr;
  const size_t room = slot_size(size) + spare, start = needed_.fetch_add(room);
  return start + room <= memory_.size() ? memory_.data() + start : nullptr;
}

Bytes Staging::read_file(const char* path, size_t spare) {
  const OpenFile file(path);
  const size_t size = file.size();
  uint8_t* slot = reserve(size, spare);
  return slot && file.read_exactly(slot, size, 0) ? Bytes(slot, size) : Bytes();
}

Bytes Staging::copy(Bytes file) {
  if (file.size() > kLargestFile) return {};
  if (uintptr_t(file.data()) - uintptr_t(memory_.data()) < memory_.size()) return file;
  uint8_t* slot = reserve(file.size());
  if (!slot) return {};
  std::memcpy(slot, file.data(), file.size());
  return {slot, file.size()};
}

}  // namespace torchdali
