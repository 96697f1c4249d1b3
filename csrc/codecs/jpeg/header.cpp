#include "codecs/jpeg/header.h"

#include <algorithm>
#include <cstring>

#include "codecs/jpeg/segments.h"
#include "codecs/jpeg/standard_codes.h"

namespace torchdali::jpeg {
namespace {

constexpr int kLongestSide = 65500;                 // libjpeg's limit.
constexpr uint64_t kMaxPixels = uint64_t{1} << 29;  // Keeps offsets within an image in 31 bits.

// Components whose codes are equal share a pair, whatever ids the file gives those codes.
bool assign_codes(const Segments& segments, int selector, Frame& frame, Component& component,
                  Tables& tables) {
  const int dc = selector >> 4, ac = selector & 15;
  HuffmanCode* pair = &tables.codes[2 * frame.code_pairs];
  if (dc > 3 || ac > 3 || !build_code(segments.codes[0][dc], true, pair[0]) ||
      !build_code(segments.codes[1][ac], false, pair[1])) {
    return false;
  }
  component.code_pair = 0;
  while (std::memcmp(&tables.codes[2 * component.code_pair], pair, 2 * sizeof *pair) != 0) {
    ++component.code_pair;
  }
  if (component.code_pair == frame.code_pairs) ++frame.code_pairs;
  return true;
}

bool read_component(const Segments& segments, int index, Frame& frame, Tables& tables) {
  const Bytes declared = segments.frame.subspan(6 + 3 * index, 3);
  for (int earlier = 0; earlier < index; ++earlier) {
    if (component_id(segments, earlier) == declared[0]) return false;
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
    tables.quantisers[index][k] = table.size() == 64 ? table[k] : read16(table, 2 * k);
  }
  return true;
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

void assign_slots(Frame& frame) {
  frame.slot_components = frame.slot_code_pairs = 0;
  int slot = 0;
  for (int index = 0; index < frame.component_count; ++index) {
    Component& component = frame.components[index];
    component.first_slot = slot;
    for (int i = 0; i < component.x.blocks_per_mcu * component.y.blocks_per_mcu; ++i, ++slot) {
      frame.slot_components |= index << 2 * slot;
      frame.slot_code_pairs |= component.code_pair << 2 * slot;
    }
  }
  // Slots come in runs by component, so the sequence is either constant or has no shorter period.
  frame.slot_period = frame.code_pairs == 1 ? 1 : frame.slots;
}

ColorSpace color_space_of(const Segments& segments, int component_count) {
  if (component_count == 1) return ColorSpace::kGrey;
  if (segments.jfif) return ColorSpace::kYCbCr;
  const Bytes ids = segments.frame.subspan(6);
  const bool rgb = segments.adobe_transform >= 0 ? segments.adobe_transform == 0
                                                 : ids[0] == 'R' && ids[3] == 'G' && ids[6] == 'B';
  return rgb ? ColorSpace::kRgb : ColorSpace::kYCbCr;
}

// All that does not depend on the scans.
bool read_frame(Bytes file, uint64_t max_pixels, Segments& segments, Frame& frame, Tables& tables) {
  frame.tables = &tables;
  frame.scan_start = read_to_first_scan(file, segments);
  frame.file_size = file.size();
  if (frame.scan_start == 0) return false;

  const size_t count = segments.frame[5];
  if (segments.frame[0] != 8 || (count != 1 && count != 3) ||
      segments.frame.size() != 6 + 3 * count) {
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

  frame.slots = 0;
  for (size_t index = 0; index < count; ++index) {
    if (!read_component(segments, index, frame, tables)) return false;
    const Component& component = frame.components[index];
    frame.slots += component.x.blocks_per_mcu * component.y.blocks_per_mcu;
  }
  frame.mcus_across = spread_samples(frame, &Component::x, frame.width);
  frame.mcus_down = spread_samples(frame, &Component::y, frame.height);
  if (frame.mcus_across * frame.mcus_down == 0 || frame.slots > kMaxSlots) return false;
  std::for_each_n(frame.components, count, choose_upsampling);
  return true;
}

// So that a small file cannot make us allocate for a huge image.
bool has_data_for(const Frame& frame, int least_block_bits) {
  const uint64_t blocks = uint64_t(frame.mcus_across) * frame.mcus_down * frame.slots;
  return blocks * least_block_bits <= uint64_t(frame.file_size - frame.scan_start) * 8;
}

}  // namespace

Bytes find_exif(Bytes file) {
  Segments segments;
  read_to_first_scan(file, segments);
  return segments.exif;
}

bool parse_header(Bytes file, uint64_t max_pixels, Frame& frame, Tables& tables) {
  Segments segments;
  note_codes(kStandardCodes, segments);
  if (!read_frame(file, max_pixels, segments, frame, tables) || segments.progressive ||
      segments.scan[0] != frame.component_count) {
    return false;
  }
  frame.code_pairs = 0;
  for (int index = 0; index < frame.component_count; ++index) {
    const Bytes scanned = segments.scan.subspan(1 + 2 * index, 2);
    if (scanned[0] != component_id(segments, index) ||
        !assign_codes(segments, scanned[1], frame, frame.components[index], tables)) {
      return false;
    }
  }
  assign_slots(frame);
  const int mcus = frame.mcus_across * frame.mcus_down;
  frame.interval_mcus = segments.restart_interval ? segments.restart_interval : mcus;
  frame.intervals = ceil_div(mcus, frame.interval_mcus);
  return has_data_for(frame, 2);
}

bool parse_progressive_header(Bytes file, uint64_t max_pixels, Frame& frame, Tables& tables) {
  Segments segments;
  return read_frame(file, max_pixels, segments, frame, tables) && segments.progressive &&
         has_data_for(frame, 1);
}

}  // namespace torchdali::jpeg
