// All that reads a PNG file. An input is a Margins, and then the file.
#include "png/decode.h"
#include "regions.h"

namespace torchdali::png {
namespace {

Image decoded(Bytes file, Rect region) {
  Scratch scratch;
  std::vector<Pixel> pixels(area_of(region));
  return decode(file, region, scratch, pixels.data()) ? Image(pixels) : std::nullopt;
}

void check(Margins margins, Bytes file) {
  Header header;
  if (!parse_header(file, kMostPixels, header)) return;
  const Rect region = margins.region(header.width, header.height);
  expect_part(decoded(file, region), region, decoded(file, {0, 0, header.width, header.height}),
              header.width);
}

}  // namespace
}  // namespace torchdali::png

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  torchdali::Margins margins;
  if (size < sizeof margins) return 0;
  std::memcpy(&margins, data, sizeof margins);
  // A copy, so that the sanitizer guards both of its ends.
  torchdali::png::check(margins, std::vector<uint8_t>(data + sizeof margins, data + size));
  return 0;
}
