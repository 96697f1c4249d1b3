// Pixels that a worker has decoded, on their way to the engine: a signature of eight bytes, the
// width and the height as 32-bit integers, and then the rows. They are never stored.
#pragma once

#include "codecs/codec.h"

namespace torchdali::raw {

class RawCodec final : public Codec {
 public:
  bool probe(EncodedImage& image, uint64_t max_pixels, Purpose purpose) const override;
  DecodeStatus decode(const EncodedImage& image, Rect region, Scratch& scratch, Pixel* pixels,
                      bool like_gpu) const override;
};

inline constexpr RawCodec kCodec;

}  // namespace torchdali::raw
