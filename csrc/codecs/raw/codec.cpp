#include "codecs/raw/codec.h"

#include <cstring>

namespace torchdali::raw {
namespace {

constexpr std::string_view kSignature = "\x89PIXELS\n";

struct Header {
  char signature[kSignature.size()];
  int32_t width, height;
};

}  // namespace

// Pillow's limit is for compressed files, and the worker's has been applied.
bool RawCodec::probe(EncodedImage& image, uint64_t, Purpose) const {
  Header header;
  if (image.file.size() < sizeof header || !text_of(image.file).starts_with(kSignature)) {
    return false;
  }
  std::memcpy(&header, image.file.data(), sizeof header);
  const uint64_t size = uint64_t(header.width) * header.height * sizeof(Pixel);
  if (header.width <= 0 || header.height <= 0 || image.file.size() - sizeof header != size) {
    return false;
  }
  image.width = header.width;
  image.height = header.height;
  return true;
}

DecodeStatus RawCodec::decode(const EncodedImage& image, Rect region, Scratch&, Pixel* pixels,
                              bool) const {
  for (int y = region.y; y < region.y + region.height; ++y, pixels += region.width) {
    const size_t first = size_t(y) * image.width + region.x;
    std::memcpy(pixels, &image.file[sizeof(Header) + first * sizeof(Pixel)],
                region.width * sizeof(Pixel));
  }
  return DecodeStatus::kDone;
}

}  // namespace torchdali::raw
