#include "codecs/png/decode.h"

#include <algorithm>
#include <cstring>

#include "codecs/png/inflate.h"
#include "common/simd.h"

namespace torchdali::png {
namespace {

enum Filter : uint8_t { kNone, kLeft, kUp, kAverage, kPaeth };

// A pixel's channels, and then whatever follows it.
using Channels = int32_t __attribute__((vector_size(16)));

Channels magnitude(Channels values) { return values < 0 ? -values : values; }

Channels paeth(Channels left, Channels up, Channels corner) {
  const Channels to_left = magnitude(up - corner), to_up = magnitude(left - corner);
  const Channels to_corner = magnitude(left + (up - corner - corner));
  return to_left <= lesser(to_up, to_corner) ? left : to_up <= to_corner ? up : corner;
}

// `row` holds the row above, and then this one.
template <class Predict>
void unfilter(const uint8_t* bytes, int channels, std::span<Channels> row, Predict predict) {
  Channels left{}, corner{};
  for (Channels& pixel : row) {
    int32_t word;
    std::memcpy(&word, bytes, sizeof word);
    bytes += channels;
    const Channels up = pixel, difference = (Channels{} + word) >> Channels{0, 8, 16, 24};
    pixel = left = (difference + predict(left, up, corner)) & 255;
    corner = up;
  }
}

void unfilter_row(const uint8_t* line, int channels, std::span<Channels> row) {
  const auto with = [&](auto predict) { unfilter(line + 1, channels, row, predict); };
  switch (line[0]) {
    case kNone:
      return with([](Channels, Channels, Channels) { return Channels{}; });
    case kLeft:
      return with([](Channels left, Channels, Channels) { return left; });
    case kUp:
      return with([](Channels, Channels up, Channels) { return up; });
    case kAverage:
      return with([](Channels left, Channels up, Channels) { return (left + up) >> 1; });
    default:
      return with(
          [](Channels left, Channels up, Channels corner) { return paeth(left, up, corner); });
  }
}

// Pillow's colour for an index beyond the palette depends on its version.
bool convert_row(const Header& header, std::span<const Channels> row, Pixel* pixels) {
  if (header.channels >= 3) {
    for (const Channels& pixel : row) *pixels++ = pixel[0] | pixel[1] << 8 | pixel[2] << 16;
  } else if (header.palette.empty()) {
    for (const Channels& pixel : row) *pixels++ = pixel[0] * 0x010101;
  } else {
    for (const Channels& pixel : row) {
      if (3u * pixel[0] >= header.palette.size()) return false;
      const uint8_t* colour = &header.palette[3 * pixel[0]];
      *pixels++ = colour[0] | colour[1] << 8 | colour[2] << 16;
    }
  }
  return true;
}

// A pixel depends only on those above it and to its left.
TD_VECTORISED bool make_region(const Header& header, const uint8_t* lines, Rect region,
                               std::span<Channels> row, Pixel* pixels) {
  for (int y = 0; y < header.height; ++y) {
    if (lines[y * header.row_size()] > kPaeth) return false;
  }
  std::ranges::fill(row, Channels{});
  for (int y = 0; y < region.y + region.height; ++y) {
    unfilter_row(lines + y * header.row_size(), header.channels, row);
    if (y < region.y) continue;
    if (!convert_row(header, row.subspan(region.x), pixels)) return false;
    pixels += region.width;
  }
  return true;
}

}  // namespace

bool decode(Bytes file, Rect region, Scratch& scratch, Pixel* pixels) {
  Header header;
  if (!parse_header(file, UINT64_MAX, header)) return false;
  const size_t size = header.row_size() * header.height, columns = region.x + region.width;
  uint8_t *stream = nullptr, *lines = nullptr;
  Channels* row = nullptr;
  scratch.lay_out([&](Arena& arena) {
    stream = arena.take<uint8_t>(header.data_size);
    lines = arena.take<uint8_t>(size + sizeof(int32_t));  // A pixel is read as a word.
    row = arena.take<Channels>(columns);
  });
  uint8_t* end = stream;
  for (const Bytes part : header.data) end = std::ranges::copy(part, end).out;
  return inflate({stream, header.data_size}, {lines, size}) == size &&
         make_region(header, lines, region, {row, columns}, pixels);
}

}  // namespace torchdali::png
