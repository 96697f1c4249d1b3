// The one place that says which codec takes a file, for every route.
#pragma once

#include "codecs/codec.h"
#include "generated/schema.h"

namespace torchdali {

// Gives `image.file` to the first codec that takes it. Returns false if that is Pillow, the last.
bool choose_codec(EncodedImage& image, uint64_t max_pixels, Purpose purpose);

// All zeros if only Pillow serves the purpose for this file.
ImageHeader header_of(Bytes file, uint64_t max_pixels, Purpose purpose);

}  // namespace torchdali
