#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace torchdali {

using Bytes = std::span<const uint8_t>;

inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace torchdali
