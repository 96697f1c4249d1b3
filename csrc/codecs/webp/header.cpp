#include "codecs/webp/header.h"

#include <string_view>

#include "codecs/jpeg/metadata.h"
#include "codecs/webp/libwebp.h"

namespace torchdali::webp {
namespace {

using namespace std::string_view_literals;

enum Flag : uint8_t { kHasXmp = 4, kHasExif = 8, kHasAlpha = 16, kHasProfile = 32 };

uint32_t read32(Bytes bytes, size_t at) {
  return bytes[at] | bytes[at + 1] << 8 | bytes[at + 2] << 16 | uint32_t(bytes[at + 3]) << 24;
}

// The payload of the next chunk, if that is whole and of this type.
std::optional<Bytes> take_chunk(Bytes& rest, std::string_view type) {
  if (rest.size() < 8 || !text_of(rest).starts_with(type)) return std::nullopt;
  const size_t size = read32(rest, 4), padded = size + size % 2;
  if (padded > rest.size() - 8) return std::nullopt;
  const Bytes payload = rest.subspan(8, size);
  rest = rest.subspan(8 + padded);
  return payload;
}

bool read_image(Bytes& rest, bool may_have_alpha, Header& header) {
  const uint8_t* start = rest.data();
  const bool has_alpha_chunk = may_have_alpha && take_chunk(rest, "ALPH");
  if (!take_chunk(rest, "VP8 ") && (has_alpha_chunk || !take_chunk(rest, "VP8L"))) return false;
  header.image = {start, rest.data()};
  return true;
}

bool read_metadata(Bytes& rest, uint8_t flags, Header& header) {
  take_chunk(rest, "XMP ");  // Writers disagree on its place.
  if (std::optional<Bytes> exif = take_chunk(rest, "EXIF"); exif && (flags & kHasExif)) {
    if (text_of(*exif).starts_with("Exif\0\0"sv)) exif = exif->subspan(6);
    const std::optional<int> orientation = jpeg::read_plain_exif(*exif);
    if (!orientation) return false;
    header.orientation = *orientation;
  }
  take_chunk(rest, "XMP ");
  return true;
}

bool read_chunks(Bytes rest, Header& header) {
  const std::optional<Bytes> extension = take_chunk(rest, "VP8X");
  if (!extension) return read_image(rest, false, header) && rest.empty();
  if (extension->size() != 10) return false;
  const uint8_t flags = (*extension)[0];
  take_chunk(rest, "ICCP");
  return !(flags & ~(kHasXmp | kHasExif | kHasAlpha | kHasProfile)) &&
         read_image(rest, flags & kHasAlpha, header) && read_metadata(rest, flags, header) &&
         rest.empty();
}

}  // namespace

bool parse_header(Bytes file, uint64_t max_pixels, Header& header) {
  Bytes rest = file;
  const std::optional<Bytes> riff = take_chunk(rest, "RIFF");
  header = {};
  if (!riff || !text_of(*riff).starts_with("WEBP") || !read_chunks(riff->subspan(4), header)) {
    return false;
  }
  // This also checks that the canvas has the image's size.
  const std::optional<Features> whole = features_of(file), image = features_of(header.image);
  if (!whole || !image || whole->width != image->width || whole->height != image->height) {
    return false;
  }
  header.width = whole->width;
  header.height = whole->height;
  header.has_alpha = whole->has_alpha;
  return uint64_t(header.width) * header.height <= max_pixels;
}

}  // namespace torchdali::webp
