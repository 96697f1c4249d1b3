#include "codecs/webp/codec.h"

#include "codecs/webp/decode.h"

namespace torchdali::webp {

bool WebpCodec::probe(EncodedImage& image, uint64_t max_pixels, Purpose) const {
  Header header;
  if (!parse_header(image.file, max_pixels, header)) return false;
  image.width = header.width;
  image.height = header.height;
  image.channels = header.has_alpha ? 4 : 3;
  image.orientation = header.orientation;
  return true;
}

DecodeStatus WebpCodec::decode(const EncodedImage& image, Rect region, Scratch& scratch,
                               Pixel* pixels, bool) const {
  Header header;
  return parse_header(image.file, UINT64_MAX, header) &&
                 webp::decode(header, region, scratch, pixels)
             ? DecodeStatus::kDone
             : DecodeStatus::kDamaged;
}

}  // namespace torchdali::webp
