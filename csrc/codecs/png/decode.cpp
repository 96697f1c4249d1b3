#include "codecs/png/decode.h"

#include <algorithm>
#include <cstring>

#include "codecs/png/inflate.h"
#include "codecs/png/unfilter.h"

namespace torchdali::png {
namespace {

// Turns samples into pixels.
class Colours {
 public:
  explicit Colours(const Header& header) : depth_(header.depth), channels_(header.channels) {
    const int brightest = (1 << std::min(depth_, 8)) - 1;
    for (int level = 0; channels_ <= 2 && level <= brightest; ++level) {
      if (header.palette.empty()) {
        table_[level] = level * 255 / brightest * 0x010101;
      } else if (3u * level < header.palette.size()) {
        const uint8_t* colour = &header.palette[3 * level];
        table_[level] = colour[0] | colour[1] << 8 | colour[2] << 16;
      } else {
        table_[level] = kBeyondPalette;
      }
    }
  }

  // Returns false for an index beyond the palette, whose colour depends on Pillow's version.
  bool convert(const uint8_t* row, int first, int count, Pixel* pixels) const {
    const int step = channels_ * depth_ / 8;
    const uint8_t* from = row + size_t(first) * step;
    Pixel all = 0;
    if (depth_ < 8) {
      for (int x = 0, bit = first * depth_; x < count; ++x, bit += depth_) {
        all |= pixels[x] = table_[uint8_t(row[bit / 8] << bit % 8) >> (8 - depth_)];
      }
    } else if (channels_ <= 2) {
      for (int x = 0; x < count; ++x, from += step) all |= pixels[x] = table_[*from];
    } else if (depth_ == 16) {
      for (int x = 0; x < count; ++x, from += step) {
        pixels[x] = from[0] | from[2] << 8 | from[4] << 16;
      }
    } else if (channels_ == 4) {
      std::memcpy(pixels, from, count * sizeof(Pixel));
    } else {
#pragma GCC unroll 4
      for (int x = 0; x < count; ++x) std::memcpy(&pixels[x], from + 3 * x, sizeof(Pixel));
    }
    return all != kBeyondPalette;
  }

 private:
  static constexpr Pixel kBeyondPalette = -1;

  int depth_, channels_;
  Pixel table_[256];
};

struct Buffers {
  uint8_t *stream = nullptr, *lines = nullptr;
  Pixel* row = nullptr;  // Of one pass.
  Unfilter unfilter;

  Buffers(const Header& header, int columns, Scratch& scratch) {
    scratch.lay_out([&](Arena& arena) {
      stream = arena.take<uint8_t>(header.data.size() > 1 ? header.data_size : 0);
      lines = arena.take<uint8_t>(header.lines_size());
      row = arena.take<Pixel>(header.is_interlaced ? columns : 0);
      unfilter = {header.bytes_of(columns), header.filter_step(), arena};
    });
  }
};

bool has_valid_filters(const Header& header, const uint8_t* line) {
  for (const Pass& pass : header.passes()) {
    const size_t line_size = 1 + header.bytes_of(pass.columns_before(header.width));
    for (const uint8_t* end = line + header.lines_size(pass); line < end; line += line_size) {
      if (*line > Unfilter::kLastFilter) return false;
    }
  }
  return true;
}

// Pillow ignores the chunks' checksums. But libdeflate takes a few faults in a stream that zlib
// refuses, so no stream that was damaged after it was written may reach it.
bool inflate_lines(const Header& header, const Buffers& buffers) {
  Bytes stream = header.data[0];
  if (!std::ranges::all_of(header.data, is_intact)) return false;
  if (header.data.size() > 1) {
    uint8_t* end = buffers.stream;
    for (const Bytes part : header.data) end = std::ranges::copy(part, end).out;
    stream = {buffers.stream, end};
  }
  const size_t size = header.lines_size();
  return inflate(stream, {buffers.lines, size}) == size && has_valid_filters(header, buffers.lines);
}

// A pixel depends only on those above it and to its left.
bool decode_pass(const Header& header, const Pass& pass, const uint8_t* lines, Rect region,
                 Buffers& buffers, Pixel* pixels) {
  const int first = pass.columns_before(region.x), top = pass.rows_before(region.y);
  const int end = pass.columns_before(region.x + region.width);
  if (first == end) return true;
  const Colours colours(header);
  bool is_sound = true;
  const auto take = [&](int y, const uint8_t* row) {
    if (y < top) return;
    Pixel* to = pixels + size_t(pass.top + y * pass.y_step - region.y) * region.width +
                (pass.left + first * pass.x_step - region.x);
    is_sound &= colours.convert(row, first, end - first, pass.x_step > 1 ? buffers.row : to);
    for (int x = 0; pass.x_step > 1 && x < end - first; ++x) to[x * pass.x_step] = buffers.row[x];
  };
  buffers.unfilter.run(lines, 1 + header.bytes_of(pass.columns_before(header.width)),
                       pass.rows_before(region.y + region.height), header.bytes_of(end), take);
  return is_sound;
}

}  // namespace

bool decode(const Header& header, Rect region, Scratch& scratch, Pixel* pixels) {
  Buffers buffers(header, region.x + region.width, scratch);
  if (!inflate_lines(header, buffers)) return false;
  const uint8_t* lines = buffers.lines;
  for (const Pass& pass : header.passes()) {
    if (!decode_pass(header, pass, lines, region, buffers, pixels)) return false;
    lines += header.lines_size(pass);
  }
  return true;
}

bool read_rows(const Header& header, Scratch& scratch, uint8_t* rows) {
  Buffers buffers(header, header.width, scratch);
  if (!inflate_lines(header, buffers)) return false;
  const size_t size = header.bytes_of(header.width);
  buffers.unfilter.run(buffers.lines, 1 + size, header.height, size,
                       [&](int y, const uint8_t* row) { std::memcpy(rows + y * size, row, size); });
  return true;
}

}  // namespace torchdali::png
