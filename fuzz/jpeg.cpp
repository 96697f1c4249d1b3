// All that reads a JPEG file. An input is a Choices, and then the file.
#include <algorithm>
#include <cstring>
#include <vector>

#include "codecs/jpeg/decode_cpu.h"
#include "codecs/jpeg/header.h"
#include "codecs/jpeg/orientation.h"
#include "codecs/jpeg/progressive/scans.h"
#include "codecs/jpeg/screen.h"
#include "io/staging.h"
#include "regions.h"

namespace torchdali::jpeg {
namespace {

struct Choices {
  Margins margins;
  uint8_t skew;  // A file inside a record may start anywhere.
};

template <class Decode>
Image decoded(Decode decode, const uint8_t* file, const Frame& frame, Rect region) {
  Scratch scratch;
  std::vector<Pixel> pixels(area_of(region));
  if (!decode(file, frame, region, scratch, pixels.data())) return std::nullopt;
  for (Pixel& pixel : pixels) pixel &= 0xFFFFFF;
  return pixels;
}

// Only this decoder may read the padding of a slot, whose content must not matter.
Image decoded_in_slot(Bytes file, size_t skew, const Frame& frame, Rect region) {
  std::vector<uint8_t> slot(Staging::slot_size(skew + file.size()), skew & 16 ? 0xFF : 0);
  std::ranges::copy(file, slot.begin() + skew);
  return decoded(decode_like_gpu, slot.data() + skew, frame, region);
}

template <class Decode>
void compare_with_whole(Decode decode, Bytes file, const Frame& frame, Rect region,
                        const Image& part) {
  const Image whole = decoded(decode, file.data(), frame, {0, 0, frame.width, frame.height});
  expect_part(part, region, whole, frame.width);
}

void check(Choices choices, Bytes file) {
  const int orientation = read_orientation(file);
  expect(orientation >= 1 && orientation <= 8, "an orientation lies from 1 to 8");
  Frame frame;
  Tables tables;
  const bool screened = parse_header(file, UINT64_MAX, frame, tables) && screen(file, frame);
  if (parse_progressive_header(file, kMostPixels, frame, tables)) {
    const Rect region = choices.margins.region(frame.width, frame.height);
    const Image part = decoded(decode_progressive, file.data(), frame, region);
    const Image indexed = decoded(decode_progressive_like_gpu, file.data(), frame, region);
    expect(part.has_value() == indexed.has_value(), "the decoders agree on damage");
    expect(part == indexed, "the decoders agree on pixels");
    expect(screen_progressive(file, frame) || !part, "a small file that decodes passes the screen");
    return compare_with_whole(decode_progressive, file, frame, region, part);
  }
  if (!parse_header(file, kMostPixels, frame, tables)) return;

  const Rect region = choices.margins.region(frame.width, frame.height);
  const Image serial = decoded(decode_serially, file.data(), frame, region);
  const Image parallel = decoded_in_slot(file, choices.skew, frame, region);
  expect(serial.has_value() == parallel.has_value(), "the decoders agree on damage");
  expect(serial == parallel, "the decoders agree on pixels");
  if (!serial) return;
  expect(screened, "a file that decodes passes the screen");
  compare_with_whole(decode_serially, file, frame, region, serial);
}

}  // namespace
}  // namespace torchdali::jpeg

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  torchdali::jpeg::Choices choices;
  if (size < sizeof choices) return 0;
  std::memcpy(&choices, data, sizeof choices);
  // A copy, so that the sanitizer guards both of its ends.
  const std::vector<uint8_t> file(data + sizeof choices, data + size);
  torchdali::jpeg::check(choices, file);
  return 0;
}
