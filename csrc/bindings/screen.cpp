// Workers call this for every sample, and a torch operator would cost more than the work.
#include "codecs/jpeg/screen.h"

#include "generated/schema.h"

// All zeros unless Pillow is sure to decode the file. The orientation is not given.
extern "C" __attribute__((visibility("default"))) torchdali::ImageHeader torchdali_screen(
    const uint8_t* file, size_t size) {
  torchdali::jpeg::Frame frame;
  torchdali::jpeg::Tables tables;
  if (!torchdali::jpeg::screen({file, size}, frame, tables)) return {};
  return {frame.height, frame.width, frame.component_count, 0};
}
