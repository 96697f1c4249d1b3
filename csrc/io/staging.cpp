#include "io/staging.h"

#include "common/arena.h"

namespace torchdali {

size_t Staging::slot_size(size_t file_size) { return round_up(file_size + 1, Arena::kAlignment); }

std::span<uint8_t> Staging::reserve(size_t size, size_t spare) {
  if (size == 0 || size > kLargestFile) return {};
  const size_t room = slot_size(size) + spare, start = needed_.fetch_add(room);
  return start + room <= memory_.size() ? memory_.subspan(start, size) : std::span<uint8_t>();
}

bool Staging::holds(Bytes file) const {
  return !file.empty() && file.size() <= kLargestFile &&
         contains(memory_, reinterpret_cast<uintptr_t>(file.data()), file.size());
}

}  // namespace torchdali
