#include "records/snappy.h"

#include <algorithm>

namespace torchdali::records {
namespace {

constexpr const char* kMalformed = "the Snappy data is malformed";

size_t take_number(Bytes bytes, size_t& at, size_t width) {
  require(fits(at, width, bytes.size()), kMalformed);
  uint32_t number = 0;
  std::memcpy(&number, &bytes[at], width);
  at += width;
  return number;
}

}  // namespace

void unpack_elements(Bytes elements, std::span<uint8_t> result, std::vector<SnappyElement>* found) {
  for (size_t at = 0, made = 0; made < result.size();) {
    const size_t start = at, tag = take_number(elements, at, 1), kind = tag & 3;
    size_t length = tag >> 2, distance = 0;
    if (kind == 0) {
      if (length >= 60) length = take_number(elements, at, length - 59);
    } else if (kind == 1) {
      length = (length & 7) + 3;
      distance = (tag >> 5) << 8 | take_number(elements, at, 1);
    } else {
      distance = take_number(elements, at, kind == 2 ? 2 : 4);
    }
    length = std::min(length + 1, result.size() - made);
    if (kind == 0) {
      require(fits(at, length, elements.size()), kMalformed);
      std::memcpy(&result[made], &elements[at], length);
      at += length;
    } else {
      require(distance > 0 && distance <= made, kMalformed);
      for (size_t k = made; k < made + length; ++k) result[k] = result[k - distance];
    }
    if (found) found->push_back({int64_t(start), int64_t(made), int64_t(made - distance)});
    made += length;
  }
}

std::vector<SnappyElement> unpack_snappy(Bytes stream, std::span<uint8_t> result) {
  size_t at = 0, size = 0;
  for (size_t byte = 128; byte >= 128;) {
    require(at < 5, kMalformed);
    byte = take_number(stream, at, 1);
    size |= (byte & 127) << 7 * (at - 1);
  }
  require(size == result.size(), kMalformed);
  std::vector<SnappyElement> found;
  unpack_elements(stream.subspan(at), result, &found);
  for (SnappyElement& element : found) element.packed += at;
  return found;
}

}  // namespace torchdali::records
