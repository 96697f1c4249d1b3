#include "codecs/png/codec.h"

#include "codecs/png/decode.h"

namespace torchdali::png {

bool PngCodec::probe(EncodedImage& image, uint64_t max_pixels, Purpose) const {
  Header header;
  if (!parse_header(image.file, max_pixels, header)) return false;
  image.width = header.width;
  image.height = header.height;
  return true;
}

DecodeStatus PngCodec::decode(const EncodedImage& image, Rect region, Scratch& scratch,
                              Pixel* pixels, bool) const {
  return png::decode(image.file, region, scratch, pixels) ? DecodeStatus::kDone
                                                          : DecodeStatus::kDamaged;
}

}  // namespace torchdali::png
