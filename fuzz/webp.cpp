// Our parser of WebP's chunks, and our use of libwebp. An input is a Margins, and then the file.
#include "codecs/webp/decode.h"
#include "codecs/webp/libwebp.h"
#include "regions.h"

namespace torchdali::webp {
namespace {

Image decoded(const Header& header, Rect region) {
  Scratch scratch;
  std::vector<Pixel> pixels(area_of(region));
  return decode(header, region, scratch, pixels.data()) ? Image(pixels) : std::nullopt;
}

void check(Margins margins, std::vector<uint8_t> file) {
  Header header;
  if (!parse_header(file, kMostPixels / 16, header)) return;
  const Rect region = margins.region(header.width, header.height);
  const Image whole = decoded(header, {0, 0, header.width, header.height});
  for (int time = 0; time < 2; ++time) {  // The second time, it stops below the region.
    const Image part = decoded(header, region);
    expect(whole || !part, "damage is found whatever the region");
    expect_part(part, region, whole, header.width);
  }
}

}  // namespace
}  // namespace torchdali::webp

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  torchdali::expect(torchdali::webp::use_libwebp("libwebp.so.7"), "the system has libwebp");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  torchdali::Margins margins;
  if (size < sizeof margins) return 0;
  std::memcpy(&margins, data, sizeof margins);
  // A copy, so that the sanitizer guards both of its ends.
  torchdali::webp::check(margins, std::vector<uint8_t>(data + sizeof margins, data + size));
  return 0;
}
