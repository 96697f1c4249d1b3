#include "codecs/png/header.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "codecs/png/inflate.h"

namespace torchdali::png {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSignature = "\x89PNG\r\n\x1A\n";
constexpr uint64_t kMaxPixels = uint64_t{1} << 28;
constexpr uint32_t kLongestSide = 1 << 20;
constexpr size_t kBestCompression = 1032;  // Of deflate.
constexpr size_t kMostMetadata = 1 << 20;  // In all, where Pillow allows it for each chunk.
constexpr int kPaletteType = 3;

struct Chunk {
  std::string_view type;
  Bytes payload;
};

uint32_t read32(Bytes bytes, size_t at) {
  return uint32_t(bytes[at]) << 24 | bytes[at + 1] << 16 | bytes[at + 2] << 8 | bytes[at + 3];
}

uint32_t crc32(Bytes bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t& state = table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) state = state >> 1 ^ (state & 1 ? 0xEDB88320 : 0);
    }
    return table;
  }();
  uint32_t state = ~0u;
  for (const uint8_t byte : bytes) state = state >> 8 ^ kTable[(state ^ byte) & 255];
  return ~state;
}

// The type is empty if the chunk is cut off or damaged. Like Pillow, this trusts the image data,
// which has a checksum of its own.
Chunk take_chunk(Bytes& rest) {
  if (rest.size() < 12 || read32(rest, 0) > rest.size() - 12) return {};
  const size_t size = read32(rest, 0);
  const Chunk chunk{text_of(rest.subspan(4, 4)), rest.subspan(8, size)};
  if (chunk.type != "IDAT" &&
      (size > kMostMetadata || crc32(rest.subspan(4, 4 + size)) != read32(rest, 8 + size))) {
    return {};
  }
  rest = rest.subspan(12 + size);
  return chunk;
}

// Tells the chunks that neither change Pillow's pixels nor make it fail.
class Metadata {
 public:
  bool is_harmless(const Chunk& chunk) {
    constexpr std::pair<std::string_view, size_t> kOfFixedSize[] = {
        {"gAMA", 4}, {"cHRM", 32}, {"sRGB", 1}, {"pHYs", 9}};
    constexpr std::string_view kIgnored[] = {"bKGD", "hIST", "iDOT", "oFFs",
                                             "sBIT", "sPLT", "tIME", "vpAg"};
    if (!take_room(chunk.payload.size())) return false;
    for (const auto& [type, size] : kOfFixedSize) {
      if (chunk.type == type) return chunk.payload.size() == size;
    }
    return std::ranges::count(kIgnored, chunk.type) || is_harmless_text(chunk);
  }

 private:
  bool take_room(size_t size) {
    if (size > room_) return false;
    room_ -= size;
    return true;
  }

  bool is_harmless_text(const Chunk& chunk) {
    const size_t end = text_of(chunk.payload).find('\0');
    if (end == std::string_view::npos) return false;
    const std::string_view key = text_of(chunk.payload).substr(0, end);
    const Bytes rest = chunk.payload.subspan(end + 1);
    const bool starts_with_zero = text_of(rest).starts_with('\0');
    if (chunk.type == "iCCP") return starts_with_zero && inflates(rest.subspan(1));
    // Pillow stores texts among its own findings, whose names are like "interlace".
    const bool could_be_pillows = key.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == key.npos;
    if (could_be_pillows && key != "comment") return false;
    if (chunk.type == "zTXt") return starts_with_zero && inflates(rest.subspan(1));
    return chunk.type == "tEXt" || (chunk.type == "iTXt" && starts_with_zero);  // Uncompressed.
  }

  bool inflates(Bytes stream) {
    const size_t most = std::min(room_, stream.size() * kBestCompression);
    const auto output = std::make_unique_for_overwrite<uint8_t[]>(most);
    const auto size = inflate(stream, {output.get(), most});
    return size && take_room(*size);
  }

  size_t room_ = kMostMetadata;
};

bool read_layout(const Chunk& chunk, uint64_t max_pixels, Header& header) {
  constexpr int kChannelsByType[] = {1, 0, 3, 1, 2, 0, 4};
  const Bytes fields = chunk.payload;
  if (chunk.type != "IHDR" || fields.size() != 13 || fields[8] != 8 || fields[9] > 6 ||
      text_of(fields.last(3)) != "\0\0\0"sv) {
    return false;
  }
  const uint32_t width = read32(fields, 0), height = read32(fields, 4);
  const uint64_t pixels = uint64_t(width) * height;
  header = {int(width), int(height), kChannelsByType[fields[9]], {}, {}, 0};
  return header.channels && pixels > 0 && pixels <= std::min(max_pixels, kMaxPixels) &&
         std::max(width, height) <= kLongestSide;
}

// Between the layout and the data. Converting to RGB drops transparency.
bool note_colours(const Chunk& chunk, bool indexed, Header& header) {
  const size_t size = chunk.payload.size();
  if (chunk.type == "tRNS") {
    return indexed ? size > 0 && 3 * size <= header.palette.size()
                   : header.channels % 2 == 1 && size == 2u * header.channels;
  }
  if (chunk.type != "PLTE" || !indexed || !header.palette.empty()) return false;
  header.palette = chunk.payload;
  return size > 0 && size <= 3 * 256 && size % 3 == 0;
}

}  // namespace

bool parse_header(Bytes file, uint64_t max_pixels, Header& header) {
  if (!text_of(file).starts_with(kSignature) || !can_inflate()) return false;
  Bytes rest = file.subspan(kSignature.size());
  Chunk chunk = take_chunk(rest);
  if (!read_layout(chunk, max_pixels, header)) return false;
  const bool indexed = chunk.payload[9] == kPaletteType;

  Metadata metadata;
  while ((chunk = take_chunk(rest)).type != "IDAT") {
    if (!note_colours(chunk, indexed, header) && !metadata.is_harmless(chunk)) return false;
  }
  for (; chunk.type == "IDAT"; chunk = take_chunk(rest)) {
    if (chunk.payload.empty()) return false;
    header.data.push_back(chunk.payload);
    header.data_size += chunk.payload.size();
  }
  for (; chunk.type != "IEND"; chunk = take_chunk(rest)) {
    if (!metadata.is_harmless(chunk)) return false;
  }
  // The last, so that a small file cannot make us allocate for a huge image.
  return indexed != header.palette.empty() &&
         header.row_size() * header.height <= header.data_size * kBestCompression;
}

}  // namespace torchdali::png
