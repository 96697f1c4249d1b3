#include "codecs/registry.h"

#include "codecs/jpeg/codec.h"
#include "codecs/png/codec.h"
#include "codecs/raw/codec.h"
#include "codecs/webp/codec.h"

namespace torchdali {
namespace {

const Codec* const kCodecs[] = {&png::kCodec, &jpeg::kSequentialCodec, &jpeg::kProgressiveCodec,
                                &webp::kCodec, &raw::kCodec};

}  // namespace

bool choose_codec(EncodedImage& image, uint64_t max_pixels, Purpose purpose) {
  for (const Codec* codec : kCodecs) {
    if (codec->serves(purpose) && codec->probe(image, max_pixels, purpose)) {
      image.codec = codec;
      return true;
    }
  }
  return false;
}

ImageHeader header_of(Bytes file, uint64_t max_pixels, Purpose purpose) {
  EncodedImage image;
  image.file = file;
  if (!choose_codec(image, max_pixels, purpose)) return {};
  return {image.height, image.width, image.channels, image.orientation};
}

}  // namespace torchdali
