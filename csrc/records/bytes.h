// What the record parsers share. They trust nothing in their input, and throw Damage.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "common/bytes.h"
#include "generated/schema.h"

namespace torchdali::records {

static_assert(std::endian::native == std::endian::little);

// The message quotes no text from the input. The caller adds the file and the offset.
struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool condition, const char* otherwise) {
  if (!condition) [[unlikely]]
    throw Damage(otherwise);
}

inline Bytes slice(Bytes bytes, uint64_t offset, uint64_t size) {
  require(offset <= bytes.size() && size <= bytes.size() - offset, "the record is cut off");
  return bytes.subspan(offset, size);
}

template <class T>
T load(Bytes bytes, uint64_t offset) {
  T value;
  std::memcpy(&value, slice(bytes, offset, sizeof value).data(), sizeof value);
  return value;
}

// Negative unless it is all decimal digits, and few enough that sums of two cannot overflow.
inline int64_t decimal(std::string_view text) {
  if (text.empty() || text.size() > 18) return -1;
  int64_t value = 0;
  for (const char digit : text) {
    if (digit < '0' || digit > '9') return -1;
    value = value * 10 + (digit - '0');
  }
  return value;
}

}  // namespace torchdali::records
