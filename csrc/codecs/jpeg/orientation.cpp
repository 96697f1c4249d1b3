#include "codecs/jpeg/orientation.h"

#include "codecs/jpeg/header.h"
#include "codecs/jpeg/metadata.h"

namespace torchdali::jpeg {

int read_orientation(std::span<const uint8_t> file) {
  return read_plain_exif(find_exif(file)).value_or(1);
}

}  // namespace torchdali::jpeg
