#include "jpeg/header.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string_view>

#include "jpeg/metadata.h"
#include "jpeg/standard_codes.h"

namespace torchdali::jpeg {
namespace {

using Bytes = std::span<const uint8_t>;
using namespace std::string_view_literals;

enum Marker : uint8_t {
  kBaselineFrame = 0xC0,
  kExtendedFrame = 0xC1,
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

constexpr int kLongestSide = 65500;  // libjpeg's limit.
constexpr int kMaxSlots = 10;
constexpr uint64_t kMaxPixels = uint64_t{1} << 29;  // Keeps offsets within an image in 31 bits.

size_t read16(Bytes bytes, size_t at) { return bytes[at] << 8 | bytes[at + 1]; }

bool starts_with(Bytes bytes, std::string_view prefix) {
  return bytes.size() >= prefix.size() &&
         std::memcmp(bytes.data(), prefix.data(), prefix.size()) == 0;
}

// The header's segments, as views of the file.
struct Segments {
  Bytes frame, scan, exif;
  Bytes quantisers[4];
  Bytes codes[2][4];  // DC, AC.
  int restart_interval = 0;
  bool jfif = false;
  int adobe_transform = -1;
};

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

bool note_segment(uint8_t marker, Bytes payload, Segments& segments) {
  switch (marker) {
    case kBaselineFrame:
    case kExtendedFrame:
      if (!segments.frame.empty() || payload.size() < 6) return false;
      segments.frame = payload;
      return true;
    case kStartOfScan:
      segments.scan = payload;
      return !segments.frame.empty();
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

// Returns where the scan's data starts, or zero.
size_t find_segments(Bytes file, Segments& segments) {
  if (!starts_with(file, "\xFF\xD8\xFF")) return 0;
  note_codes(kStandardCodes, segments);
  size_t at = 2;
  while (at + 4 <= file.size()) {
    const uint8_t marker = file[at + 1];
    if (file[at] != 0xFF || marker == 0xFF || marker == 0) {
      ++at;  // Both skip fill bytes and junk between segments.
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

// Components whose codes are equal share a pair, whatever ids the file gives those codes.
bool assign_codes(const Segments& segments, int selector, Frame& frame, Component& component) {
  const int dc = selector >> 4, ac = selector & 15;
  HuffmanCode* pair = &frame.codes[2 * frame.code_pairs];
  if (dc > 3 || ac > 3 || !build_code(segments.codes[0][dc], true, pair[0]) ||
      !build_code(segments.codes[1][ac], false, pair[1])) {
    return false;
  }
  component.code_pair = 0;
  while (std::memcmp(&frame.codes[2 * component.code_pair], pair, 2 * sizeof *pair) != 0) {
    ++component.code_pair;
  }
  if (component.code_pair == frame.code_pairs) ++frame.code_pairs;
  return true;
}

bool read_component(const Segments& segments, int index, Frame& frame) {
  const Bytes declared = segments.frame.subspan(6 + 3 * index, 3);
  const Bytes scanned = segments.scan.subspan(1 + 2 * index, 2);
  if (scanned[0] != declared[0]) return false;
  for (int earlier = 0; earlier < index; ++earlier) {
    if (segments.frame[6 + 3 * earlier] == declared[0]) return false;
  }

  Component& component = frame.components[index];
  const int across = declared[1] >> 4, down = declared[1] & 15;
  if (across < 1 || across > 4 || down < 1 || down > 4) return false;
  // A lone component is never interleaved, whatever factors it declares.
  component.x.blocks_per_mcu = frame.component_count == 1 ? 1 : across;
  component.y.blocks_per_mcu = frame.component_count == 1 ? 1 : down;

  if (declared[2] > 3 || segments.quantisers[declared[2]].empty()) return false;
  const Bytes table = segments.quantisers[declared[2]];
  for (int k = 0; k < 64; ++k) {
    component.quantisers[k] = table.size() == 64 ? table[k] : read16(table, 2 * k);
  }
  return assign_codes(segments, scanned[1], frame, component);
}

// Completes every component's sampling along one axis. Returns the MCU count, or zero.
int spread_samples(Frame& frame, Sampling Component::* axis, int pixels) {
  const std::span components(frame.components, frame.component_count);
  int most = 1;
  for (Component& component : components) most = std::max(most, (component.*axis).blocks_per_mcu);
  for (Component& component : components) {
    Sampling& sampling = component.*axis;
    if (most % sampling.blocks_per_mcu != 0) return 0;
    sampling.ratio = most / sampling.blocks_per_mcu;
    sampling.samples = ceil_div(pixels, sampling.ratio);
  }
  return ceil_div(pixels, 8 * most);
}

// libjpeg-turbo interpolates only these layouts, and repeats samples in all others.
void choose_upsampling(Component& component) {
  Sampling &x = component.x, &y = component.y;
  x.interpolate = x.ratio == 2 && y.ratio <= 2 && x.samples > 2;
  y.interpolate = y.ratio == 2 && (x.ratio == 1 || x.interpolate);
}

bool assign_slots(Frame& frame) {
  frame.slots = frame.slot_components = frame.slot_code_pairs = 0;
  for (int index = 0; index < frame.component_count; ++index) {
    Component& component = frame.components[index];
    component.first_slot = frame.slots;
    for (int i = 0; i < component.x.blocks_per_mcu * component.y.blocks_per_mcu; ++i) {
      if (frame.slots == kMaxSlots) return false;
      frame.slot_components |= index << 2 * frame.slots;
      frame.slot_code_pairs |= component.code_pair << 2 * frame.slots;
      ++frame.slots;
    }
  }
  // Slots come in runs by component, so the sequence is either constant or has no shorter period.
  frame.slot_period = frame.code_pairs == 1 ? 1 : frame.slots;
  return true;
}

ColorSpace color_space_of(const Segments& segments, int component_count) {
  if (component_count == 1) return ColorSpace::kGrey;
  if (segments.jfif) return ColorSpace::kYCbCr;
  const Bytes ids = segments.frame.subspan(6);
  const bool rgb = segments.adobe_transform >= 0 ? segments.adobe_transform == 0
                                                 : ids[0] == 'R' && ids[3] == 'G' && ids[6] == 'B';
  return rgb ? ColorSpace::kRgb : ColorSpace::kYCbCr;
}

}  // namespace

Bytes find_exif(Bytes file) {
  Segments segments;
  find_segments(file, segments);
  return segments.exif;
}

bool parse_header(Bytes file, uint64_t max_pixels, Frame& frame) {
  Segments segments;
  frame.scan_start = find_segments(file, segments);
  frame.file_size = file.size();
  if (frame.scan_start == 0) return false;

  const size_t count = segments.frame[5];
  if (segments.frame[0] != 8 || (count != 1 && count != 3) ||
      segments.frame.size() != 6 + 3 * count || segments.scan.size() != 4 + 2 * count ||
      segments.scan[0] != count) {
    return false;
  }
  frame.component_count = count;
  frame.height = read16(segments.frame, 1);
  frame.width = read16(segments.frame, 3);
  if (std::max(frame.width, frame.height) > kLongestSide ||
      uint64_t(frame.width) * frame.height > std::min(max_pixels, kMaxPixels)) {
    return false;
  }
  frame.color_space = color_space_of(segments, count);

  frame.code_pairs = 0;
  for (size_t index = 0; index < count; ++index) {
    if (!read_component(segments, index, frame)) return false;
  }
  frame.mcus_across = spread_samples(frame, &Component::x, frame.width);
  frame.mcus_down = spread_samples(frame, &Component::y, frame.height);
  const int mcus = frame.mcus_across * frame.mcus_down;
  if (mcus == 0 || !assign_slots(frame)) return false;
  std::for_each_n(frame.components, count, choose_upsampling);

  frame.interval_mcus = segments.restart_interval ? segments.restart_interval : mcus;
  frame.intervals = ceil_div(mcus, frame.interval_mcus);
  // A block takes at least two bits, so a small file cannot make us allocate for a huge image.
  return uint64_t(mcus) * frame.slots * 2 <= uint64_t(file.size() - frame.scan_start) * 8;
}

}  // namespace torchdali::jpeg
