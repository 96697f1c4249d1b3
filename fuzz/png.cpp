// All that reads a PNG file. An input is a Margins, and then the file.
#include <dlfcn.h>

#include "codecs/png/decode.h"
#include "regions.h"

namespace torchdali::png {
namespace {

// So that mutations get past them.
void mend_checksums(std::vector<uint8_t>& file) {
  using Crc32 = unsigned long(unsigned long, const uint8_t*, unsigned);
  static const auto crc32 = reinterpret_cast<Crc32*>(dlsym(dlopen("libz.so.1", RTLD_NOW), "crc32"));
  for (size_t at = 8, size; at + 12 <= file.size(); at += 12 + size) {
    uint32_t word;
    std::memcpy(&word, &file[at], sizeof word);
    size = __builtin_bswap32(word);
    if (at + 12 + size > file.size()) return;
    word = __builtin_bswap32(crc32(0, &file[at + 4], 4 + size));
    std::memcpy(&file[at + 8 + size], &word, sizeof word);
  }
}

Image decoded(Bytes file, Rect region) {
  Scratch scratch;
  std::vector<Pixel> pixels(area_of(region));
  return decode(file, region, scratch, pixels.data()) ? Image(pixels) : std::nullopt;
}

void check(Margins margins, std::vector<uint8_t> file) {
  mend_checksums(file);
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
