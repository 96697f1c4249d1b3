#include "codecs/png/header.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <string_view>

#include "codecs/jpeg/metadata.h"
#include "codecs/png/inflate.h"

namespace torchdali::png {
namespace {

constexpr std::string_view kSignature = "\x89PNG\r\n\x1A\n";
constexpr uint64_t kMaxPixels = uint64_t{1} << 28;
constexpr uint32_t kLongestSide = 1 << 20;
constexpr size_t kBestCompression = 1032;  // Of deflate.
constexpr size_t kMostMetadata = 1 << 20;  // In all, where Pillow allows it for each chunk.
constexpr int kPaletteType = 3;
constexpr Pass kWhole[] = {{0, 0, 1, 1}};
constexpr Pass kAdam7[] = {{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4},
                           {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}};

struct Chunk {
  std::string_view type;
  Bytes payload;
};

uint32_t read32(Bytes bytes, size_t at) {
  return uint32_t(bytes[at]) << 24 | bytes[at + 1] << 16 | bytes[at + 2] << 8 | bytes[at + 3];
}

// The type is empty if the chunk is cut off or damaged. Image data is checked as it is decoded.
Chunk take_chunk(Bytes& rest) {
  if (rest.size() < 12 || read32(rest, 0) > rest.size() - 12) return {};
  const size_t size = read32(rest, 0);
  const Chunk chunk{text_of(rest.subspan(4, 4)), rest.subspan(8, size)};
  if (chunk.type != "IDAT" && (size > kMostMetadata || !is_intact(chunk.payload))) return {};
  rest = rest.subspan(12 + size);
  return chunk;
}

// Tells the chunks that neither change Pillow's pixels nor make it fail.
class Metadata {
 public:
  bool is_harmless(const Chunk& chunk) {
    constexpr std::pair<std::string_view, size_t> kOfFixedSize[] = {
        {"gAMA", 4}, {"cHRM", 32}, {"sRGB", 1}, {"pHYs", 9}};
    constexpr std::string_view kTexts[] = {"iCCP", "iTXt", "tEXt", "zTXt"};
    constexpr std::string_view kHeeded[] = {"acTL", "fcTL", "fdAT", "tRNS"};
    if (!take_room(chunk.payload.size())) return false;
    for (const auto& [type, size] : kOfFixedSize) {
      if (chunk.type == type) return chunk.payload.size() == size;
    }
    if (chunk.type == "eXIf") return jpeg::read_plain_exif(chunk.payload).has_value();
    if (std::ranges::count(kTexts, chunk.type)) return is_harmless_text(chunk);
    return is_ancillary(chunk.type) && !std::ranges::count(kHeeded, chunk.type);
  }

 private:
  static bool is_ancillary(std::string_view type) {
    const auto is_letter = [](char code) { return (code | 32) >= 'a' && (code | 32) <= 'z'; };
    return !type.empty() && type[0] >= 'a' && std::ranges::all_of(type, is_letter);
  }

  bool take_room(size_t size) {
    if (size > room_) return false;
    room_ -= size;
    return true;
  }

  bool is_harmless_text(const Chunk& chunk) {
    constexpr std::string_view kUsualKeys[] = {"comment", "parameters", "prompt", "workflow"};
    const size_t end = text_of(chunk.payload).find('\0');
    if (end == std::string_view::npos) return false;
    const std::string_view key = text_of(chunk.payload).substr(0, end);
    const Bytes rest = chunk.payload.subspan(end + 1);
    const bool starts_with_zero = text_of(rest).starts_with('\0');
    if (chunk.type == "iCCP") return starts_with_zero && inflates(rest.subspan(1));
    // Pillow stores texts among its own findings, whose names are like "interlace".
    const bool could_be_pillows = key.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == key.npos;
    if (could_be_pillows && !std::ranges::count(kUsualKeys, key)) return false;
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
  constexpr int kDepthsByType[] = {1 | 2 | 4 | 8 | 16, 0, 8 | 16, 1 | 2 | 4 | 8, 8 | 16, 0, 8 | 16};
  const Bytes fields = chunk.payload;
  if (chunk.type != "IHDR" || fields.size() != 13) return false;
  const uint8_t depth = fields[8], type = fields[9];
  if (type > 6 || !std::has_single_bit(depth) || !(depth & kDepthsByType[type]) || fields[10] ||
      fields[11] || fields[12] > 1) {
    return false;
  }
  const uint32_t width = read32(fields, 0), height = read32(fields, 4);
  const uint64_t pixels = uint64_t(width) * height;
  header = {};
  header.width = width;
  header.height = height;
  header.depth = depth;
  header.channels = kChannelsByType[type];
  header.is_interlaced = fields[12];
  return pixels > 0 && pixels <= std::min(max_pixels, kMaxPixels) &&
         std::max(width, height) <= kLongestSide;
}

// Between the layout and the data. Converting to RGB drops transparency.
bool note_colours(const Chunk& chunk, bool indexed, Header& header) {
  const size_t size = chunk.payload.size();
  if (chunk.type == "tRNS") {
    header.has_transparency = true;
    return indexed ? size > 0 && 3 * size <= header.palette.size()
                   : header.channels % 2 == 1 && size == 2u * header.channels;
  }
  if (chunk.type != "PLTE" || !indexed || !header.palette.empty()) return false;
  header.palette = chunk.payload;
  return size > 0 && size <= 3 * 256 && size % 3 == 0;
}

}  // namespace

std::span<const Pass> Header::passes() const {
  return is_interlaced ? std::span<const Pass>(kAdam7) : kWhole;
}

size_t Header::lines_size(const Pass& pass) const {
  const int columns = pass.columns_before(width);
  return columns ? (1 + bytes_of(columns)) * pass.rows_before(height) : 0;
}

size_t Header::lines_size() const {
  size_t size = 0;
  for (const Pass& pass : passes()) size += lines_size(pass);
  return size;
}

bool is_intact(Bytes payload) {
  const Bytes chunk(payload.data() - 4, payload.size() + 8);  // From its type to its checksum.
  return crc32(chunk.first(chunk.size() - 4)) == read32(chunk, chunk.size() - 4);
}

bool parse_header(Bytes file, uint64_t max_pixels, Header& header) {
  if (!text_of(file).starts_with(kSignature) || !can_inflate()) return false;
  Bytes rest = file.subspan(kSignature.size());
  Chunk chunk = take_chunk(rest);
  if (!read_layout(chunk, max_pixels, header)) return false;
  const bool indexed = chunk.payload[9] == kPaletteType;

  Metadata metadata;
  while ((chunk = take_chunk(rest)).type != "IDAT") {
    if (!note_colours(chunk, indexed, header) && !metadata.is_harmless(chunk)) return false;
    if (chunk.type == "eXIf") header.orientation = *jpeg::read_plain_exif(chunk.payload);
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
         header.lines_size() <= header.data_size * kBestCompression;
}

}  // namespace torchdali::png
