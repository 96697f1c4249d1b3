#include "codecs/jpeg/screen.h"

#include <cstring>

#include "common/bytes.h"

namespace torchdali::jpeg {

bool screen(Bytes file, const Frame& frame) {
  constexpr uint8_t kFirstRestart = 0xD0, kEndOfImage = 0xD9;
  const uint8_t *at = file.data() + frame.scan_start, *last = &file.back();
  while (at < last && (at = static_cast<const uint8_t*>(std::memchr(at, 0xFF, last - at)))) {
    const uint8_t code = *++at;
    if (code != 0 && code != 0xFF && (code & ~7) != kFirstRestart) return code == kEndOfImage;
  }
  return false;
}

}  // namespace torchdali::jpeg
