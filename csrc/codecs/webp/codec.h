#pragma once

#include "codecs/codec.h"

namespace torchdali::webp {

class WebpCodec final : public Codec {
 public:
  bool serves(Purpose purpose) const override { return purpose != Purpose::kScreening; }
  bool probe(EncodedImage& image, uint64_t max_pixels, Purpose purpose) const override;
  DecodeStatus decode(const EncodedImage& image, Rect region, Scratch& scratch, Pixel* pixels,
                      bool like_gpu) const override;
};

inline constexpr WebpCodec kCodec;

}  // namespace torchdali::webp
