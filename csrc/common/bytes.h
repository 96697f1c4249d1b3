#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace torchdali {

using Bytes = std::span<const uint8_t>;

// Whether a part lies within `total` bytes. Negative numbers do not.
constexpr bool fits(uint64_t offset, uint64_t size, uint64_t total) {
  return offset <= total && size <= total - offset;
}

inline bool contains(Bytes memory, uintptr_t address, uint64_t size) {
  return fits(address - reinterpret_cast<uintptr_t>(memory.data()), size, memory.size());
}

constexpr bool is_element_size(int64_t size) {
  return size == 1 || size == 2 || size == 4 || size == 8;
}

inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace torchdali
