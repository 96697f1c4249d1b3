#include "codecs/png/codec.h"

#include "codecs/png/decode.h"

namespace torchdali::png {
namespace {

// Those of the mode in which Pillow opens it, with a palette's colours looked up.
int channels_of(const Header& header) {
  if (!header.palette.empty()) return header.has_transparency ? 4 : 3;
  return header.channels == 2 && header.depth == 16 ? 4 : header.channels;
}

}  // namespace

bool PngCodec::probe(EncodedImage& image, uint64_t max_pixels, Purpose purpose) const {
  Header header;
  if (!parse_header(image.file, max_pixels, header)) return false;
  // The loader clips such levels to a byte, as Pillow does, and a pipeline scales them.
  if (purpose == Purpose::kDecoding && header.channels == 1 && header.depth == 16) return false;
  image.width = header.width;
  image.height = header.height;
  image.channels = channels_of(header);
  image.orientation = header.orientation;
  return true;
}

DecodeStatus PngCodec::decode(const EncodedImage& image, Rect region, Scratch& scratch,
                              Pixel* pixels, bool) const {
  Header header;
  return parse_header(image.file, UINT64_MAX, header) &&
                 png::decode(header, region, scratch, pixels)
             ? DecodeStatus::kDone
             : DecodeStatus::kDamaged;
}

}  // namespace torchdali::png
