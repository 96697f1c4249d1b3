// The libwebp that Pillow is linked with, so that the pixels and the verdicts on damage are
// Pillow's. It is found at run time, and building needs neither it nor its headers.
#pragma once

#include <optional>

#include "common/bytes.h"
#include "common/portable.h"

namespace torchdali::webp {

// Call it before any decoding. Returns whether that shared library has or needs libwebp.
bool use_libwebp(const char* path);

struct Features {
  int width, height;
  bool has_alpha;
};

// Of a file, or of the chunks of one image. Nothing if they are damaged, or without the library.
std::optional<Features> features_of(Bytes data);

// Writes RGBA, and stops after the window's last row. The window's left and top must be even.
// Returns false if it meets damage.
bool decode_window(Bytes data, Rect window, Pixel* pixels);

}  // namespace torchdali::webp
