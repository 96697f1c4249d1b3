#include "codecs/jpeg/segments.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string_view>

#include "codecs/jpeg/metadata.h"

namespace torchdali::jpeg {
namespace {

using namespace std::string_view_literals;

enum Marker : uint8_t {
  kBaselineFrame = 0xC0,
  kExtendedFrame = 0xC1,
  kProgressiveFrame = 0xC2,
  kHuffmanTables = 0xC4,
  kStartOfScan = 0xDA,
  kQuantisers = 0xDB,
  kRestartInterval = 0xDD,
  kApp0 = 0xE0,
  kApp1 = 0xE1,
  kApp2 = 0xE2,
  kApp13 = 0xED,
  kApp14 = 0xEE,
  kApp15 = 0xEF,
  kComment = 0xFE,
};

bool starts_with(Bytes bytes, std::string_view prefix) {
  return bytes.size() >= prefix.size() &&
         std::memcmp(bytes.data(), prefix.data(), prefix.size()) == 0;
}

bool note_quantisers(Bytes payload, Segments& segments) {
  while (!payload.empty()) {
    const int wide = payload[0] >> 4, id = payload[0] & 15;
    const size_t size = wide ? 128 : 64;
    if (wide > 1 || id > 3 || 1 + size > payload.size()) return false;
    segments.quantisers[id] = payload.subspan(1, size);
    payload = payload.subspan(1 + size);
  }
  return true;
}

// Pillow refuses a file whose Photoshop resources end between a resource's id and its name.
bool photoshop_resources_are_whole(Bytes payload) {
  size_t at = 14;
  while (at < payload.size() && starts_with(payload.subspan(at), "8BIM")) {
    at += 6;
    if (at >= payload.size()) return false;
    at += 1 + payload[at];
    at += at & 1;
    if (at + 4 > payload.size()) break;
    at += 4 + (read16(payload, at) << 16 | read16(payload, at + 2));
    at += at & 1;
  }
  return true;
}

// Pillow reads fields of some application segments, and refuses a file where they are cut short.
bool note_application(uint8_t marker, Bytes payload, Segments& segments) {
  if (marker == kApp0 && starts_with(payload, "JFIF")) {
    segments.jfif |= payload.size() >= 14 && payload[4] == 0;
    return payload.size() >= 7;
  }
  if (marker == kApp14 && starts_with(payload, "Adobe")) {
    if (payload.size() >= 12) segments.adobe_transform = payload[11];
    return payload.size() >= 7;
  }
  // Later EXIF segments only continue the first, and a plain directory does not reach into them.
  if (marker == kApp1 && starts_with(payload, "Exif\0\0"sv) && segments.exif.empty()) {
    segments.exif = payload.subspan(6);
    return read_plain_exif(segments.exif).has_value();
  }
  if (marker == kApp2 && starts_with(payload, "MPF\0"sv)) return is_plain_mpf(payload.subspan(4));
  if (marker == kApp2 && starts_with(payload, "ICC_PROFILE\0"sv)) return payload.size() >= 14;
  if (marker == kApp13 && starts_with(payload, "Photoshop 3.0\0"sv)) {
    return photoshop_resources_are_whole(payload);
  }
  return true;
}

bool may_stand_between_scans(uint8_t marker) {
  return marker == kHuffmanTables || marker == kRestartInterval || marker == kComment ||
         marker == kStartOfScan;
}

bool note_segment(uint8_t marker, Bytes payload, Segments& segments) {
  if (!segments.scan.empty() && !may_stand_between_scans(marker)) return false;
  switch (marker) {
    case kBaselineFrame:
    case kExtendedFrame:
    case kProgressiveFrame:
      if (!segments.frame.empty() || payload.size() < 6) return false;
      segments.frame = payload;
      segments.progressive = marker == kProgressiveFrame;
      return true;
    case kStartOfScan:
      segments.scan = payload;
      return !segments.frame.empty() && !payload.empty() && payload.size() == 4u + 2 * payload[0];
    case kHuffmanTables:
      return note_codes(payload, segments);
    case kQuantisers:
      return note_quantisers(payload, segments);
    case kRestartInterval:
      if (payload.size() != 2) return false;
      segments.restart_interval = read16(payload, 0);
      return true;
    case kComment:
      return true;
    default:
      return marker >= kApp0 && marker <= kApp15 && note_application(marker, payload, segments);
  }
}

}  // namespace

size_t read_to_first_scan(Bytes file, Segments& segments) {
  return starts_with(file, "\xFF\xD8\xFF") ? read_to_next_scan(file, 2, segments) : 0;
}

size_t read_to_next_scan(Bytes file, size_t at, Segments& segments) {
  while (at + 4 <= file.size()) {
    const uint8_t marker = file[at + 1];
    if (file[at] != 0xFF || marker == 0xFF || marker == 0) {
      ++at;  // Pillow and libjpeg both skip fill bytes and junk between segments.
      continue;
    }
    const size_t length = read16(file, at + 2);
    if (length < 2 || at + 2 + length > file.size()) return 0;
    if (!note_segment(marker, file.subspan(at + 4, length - 2), segments)) return 0;
    at += 2 + length;
    if (marker == kStartOfScan) return at;
  }
  return 0;
}

bool note_codes(Bytes payload, Segments& segments) {
  while (!payload.empty()) {
    if (payload.size() < 17) return false;
    const int kind = payload[0] >> 4, id = payload[0] & 15;
    const size_t symbols = std::accumulate(payload.begin() + 1, payload.begin() + 17, 0);
    if (kind > 1 || id > 3 || symbols > 256 || 17 + symbols > payload.size()) return false;
    segments.codes[kind][id] = payload.subspan(1, 16 + symbols);
    payload = payload.subspan(17 + symbols);
  }
  return true;
}

bool build_code(Bytes definition, bool is_dc, HuffmanCode& code) {
  if (definition.empty()) return false;
  const Bytes symbols = definition.subspan(16);
  if (is_dc && std::ranges::any_of(symbols, [](uint8_t size) { return size > 15; })) return false;
  code = {};
  std::ranges::copy(symbols, code.symbols);
  int next_code = 0, next_symbol = 0;
  for (int length = 1; length <= 16; ++length) {
    code.offset[length] = (next_symbol - next_code) & 255;
    next_code += definition[length - 1];
    next_symbol += definition[length - 1];
    if (next_code >= 1 << length) return false;  // A code of all ones is forbidden.
    code.limit[length] = next_code << (16 - length);
    next_code *= 2;
  }
  return true;
}

}  // namespace torchdali::jpeg
