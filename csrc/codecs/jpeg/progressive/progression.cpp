#include "codecs/jpeg/progressive/progression.h"

#include <algorithm>

namespace torchdali::jpeg {
namespace {

constexpr int kHighestLowBit = 13;  // libjpeg's limit.

bool read_band(Bytes fields, Scan& scan) {
  const int earlier_low_bit = fields[2] >> 4;
  scan.first = fields[0];
  scan.last = fields[1];
  scan.low_bit = fields[2] & 15;
  scan.refines = earlier_low_bit != 0;
  if (scan.low_bit > kHighestLowBit || (scan.refines && scan.low_bit != earlier_low_bit - 1)) {
    return false;
  }
  if (scan.is_dc()) return scan.last == 0;
  return scan.first <= scan.last && scan.last < 64 && scan.component_count == 1;
}

bool read_code(const Segments& segments, int selector, const Scan& scan, HuffmanCode& code) {
  const int dc = selector >> 4, ac = selector & 15;
  if (dc > 3 || ac > 3) return false;
  if (!scan.is_dc()) return build_code(segments.codes[1][ac], false, code);
  return scan.refines || build_code(segments.codes[0][dc], true, code);
}

}  // namespace

Progression::Progression(int component_count) : component_count_(component_count) {
  for (auto& bits : low_bits_) std::ranges::fill(bits, kUnsent);
}

bool Progression::add(const Segments& segments, Scan& scan) {
  scan.component_count = segments.scan[0];
  if (scan.component_count == 0 || !read_band(segments.scan.last(3), scan)) return false;
  for (int place = 0, index = 0; place < scan.component_count; ++place, ++index) {
    const Bytes fields = segments.scan.subspan(1 + 2 * place, 2);
    while (index < component_count_ && component_id(segments, index) != fields[0]) ++index;
    if (index == component_count_ || !advance(index, scan) ||
        !read_code(segments, fields[1], scan, scan.codes[place])) {
      return false;
    }
    scan.components[place] = index;
  }
  return true;
}

bool Progression::advance(int component, const Scan& scan) {
  int8_t* bits = low_bits_[component];
  if (!scan.is_dc() && bits[0] == kUnsent) return false;
  for (int zigzag = scan.first; zigzag <= scan.last; ++zigzag) {
    if (bits[zigzag] != (scan.refines ? scan.low_bit + 1 : kUnsent)) return false;
    bits[zigzag] = scan.low_bit;
  }
  return true;
}

bool Progression::is_complete() const {
  return std::all_of(low_bits_, low_bits_ + component_count_,
                     [](const auto& bits) { return std::ranges::count(bits, 0) == 64; });
}

}  // namespace torchdali::jpeg
