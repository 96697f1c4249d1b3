// Each inner loop is a function of its own, so that its variables stay in registers.
#include "codecs/jpeg/progressive/readers_cpu.h"

#include <array>
#include <bit>
#include <span>

namespace torchdali::jpeg {
namespace {

// Unlike BitReader it has no branch, as its window is only refilled when the caller says so.
class Bits {
 public:
  static constexpr size_t kLoaded = 57;

  explicit Bits(const ScanPlace& place)
      : stream_(place.stream), position_(place.bit), window_(load()) {}

  size_t position() const { return position_; }
  uint64_t window() const { return window_; }

  // The next kLoaded bits.
  uint64_t load() const {
    uint64_t word;
    std::memcpy(&word, stream_ + position_ / 8, sizeof word);
    return __builtin_bswap64(word) << position_ % 8;
  }

  // Leaves kLoaded - count bits in the window. Its load does not have to wait for the count.
  void skip(size_t count) {
    window_ = load() << count;
    position_ += count;
  }

 private:
  const uint8_t* stream_;
  size_t position_;
  uint64_t window_;
};

// The places of a word's ones, from the lowest.
class Places {
 public:
  explicit Places(uint64_t word) {
    size_t count = 0;
    TD_UNROLL
    for (int byte = 0; byte < 8; ++byte) {
      const size_t bits = word >> 8 * byte & 255;
      const uint64_t found = kOfByte[bits] + byte * 0x0808080808080808;
      std::memcpy(places_ + count, &found, sizeof found);
      count += std::popcount(bits);
    }
  }

  ptrdiff_t operator[](ptrdiff_t index) const { return places_[index]; }

 private:
  static constexpr std::array<uint64_t, 256> kOfByte = [] {
    std::array<uint64_t, 256> table{};
    for (unsigned bits = 1; bits < 256; ++bits) {
      table[bits] = table[bits & (bits - 1)] << 8 | std::countr_zero(bits);
    }
    return table;
  }();

  uint8_t places_[64];
};

// Neighbouring blocks of one restart interval.
struct Blocks {
  uint64_t* nonzero;
  size_t count;
  BlockGroup* groups;  // Null outside the region.
  size_t first_kept;

  // kLanes apart.
  int16_t* values(size_t block) const {
    return &groups[(first_kept + block) / kLanes][0][(first_kept + block) % kLanes];
  }
};

template <bool kKeeps>
bool begin_blocks(const Scan& scan, const SymbolTable& table, ScanPlace& place, Blocks blocks) {
  Bits bits(place);
  const ptrdiff_t last = scan.last;
  size_t block = place.ended_blocks;
  while (block < blocks.count) {
    int16_t* const values = kKeeps ? blocks.values(block) : nullptr;
    uint64_t& nonzero = blocks.nonzero[block++];
    uint64_t found = nonzero;
    ptrdiff_t zigzag = scan.first - 1;
    const auto take = [&](Symbol symbol, bool has_value) {
      zigzag += symbol.advance;
      found |= uint64_t(has_value) << zigzag;
      if (kKeeps) values[zigzag * kLanes] = symbol.value;
      bits.skip(symbol.bits);
    };
    do {
      Symbol symbol = table.usual_at(bits.window());
      if (zigzag + symbol.advance <= last) [[likely]] {
        take(symbol, true);
        continue;
      }
      symbol = table.complete(symbol, bits.load());
      if (symbol.advance == Symbol::kEndsBand) {
        block += symbol.value - 1;
        bits.skip(symbol.bits);
        break;
      }
      if (zigzag + symbol.advance > last) return false;
      take(symbol, symbol.value != 0);
    } while (zigzag < last);
    nonzero = found;
    if (bits.position() > place.end_bit) return false;
  }
  place.ended_blocks = block - blocks.count;
  place.bit = bits.position();
  return true;
}

// Passes `total` bits. Those after the first `skipped` are corrections, which it may append.
template <bool kKeeps>
void read_corrections(Bits& bits, size_t skipped, size_t total, uint64_t& corrections) {
  constexpr size_t kMostAtOnce = Bits::kLoaded - SymbolTable::kPrefixBits;
  const auto append = [&](size_t part) {
    const size_t count = part - skipped;
    if (kKeeps) corrections = corrections << count | bits.load() << skipped >> 1 >> (63 - count);
    bits.skip(part);
  };
  if (total > kMostAtOnce) [[unlikely]] {
    append(kMostAtOnce);
    total -= kMostAtOnce;
    skipped = 0;
  }
  append(total);
}

// The last bit is that of the highest coefficient.
void correct(int16_t* values, uint64_t begun, uint64_t corrections, int low_bit) {
  const Places places(begun);
  const ptrdiff_t highest = std::popcount(begun) - 1;
  for (; corrections; corrections &= corrections - 1) {
    int16_t& value = values[places[highest - std::countr_zero(corrections)] * kLanes];
    value += (value >> 15 | 1) << low_bit;
  }
}

// A run counts only zeros. Each other coefficient that it passes takes a correcting bit.
template <bool kKeeps>
bool refine_blocks(const Scan& scan, const SymbolTable& table, ScanPlace& place, Blocks blocks) {
  Bits bits(place);
  const uint64_t band = scan.band();
  const ptrdiff_t last = scan.last;
  for (size_t block = 0; block < blocks.count; ++block) {
    int16_t* const values = kKeeps ? blocks.values(block) : nullptr;
    const uint64_t begun = blocks.nonzero[block] & band;
    uint64_t corrections = 0, unread = begun;
    if (place.ended_blocks > 0) {
      --place.ended_blocks;
    } else {
      const Places zeros(band & ~begun);
      const ptrdiff_t zero_count = std::popcount(band & ~begun);
      uint64_t found = 0;
      ptrdiff_t zigzag = scan.first - 1, zero = -1;
      const auto take = [&](Symbol symbol, bool has_value) {
        const ptrdiff_t least = zigzag + symbol.advance - symbol.bits;
        zero += symbol.advance;
        zigzag = zeros[zero];
        found |= uint64_t(has_value) << zigzag;
        if (kKeeps) values[zigzag * kLanes] = symbol.value;
        read_corrections<kKeeps>(bits, symbol.bits, zigzag - least, corrections);
      };
      do {
        Symbol symbol = table.usual_at(bits.window());
        if (zero + symbol.advance < zero_count) [[likely]] {
          take(symbol, true);
          continue;
        }
        symbol = table.complete(symbol, bits.load());
        if (symbol.advance == Symbol::kEndsBand) {
          place.ended_blocks = symbol.value - 1;
          bits.skip(symbol.bits);
          break;
        }
        if (zero + symbol.advance >= zero_count) return false;
        take(symbol, symbol.value != 0);
      } while (zigzag < last);
      blocks.nonzero[block] |= found;
      unread = begun >> zigzag >> 1;
    }
    read_corrections<kKeeps>(bits, 0, std::popcount(unread), corrections);
    if (kKeeps && corrections) correct(values, begun, corrections, scan.low_bit);
    if (bits.position() > place.end_bit) return false;
  }
  place.bit = bits.position();
  return true;
}

TD_VECTORISED bool begin(const Scan& scan, const SymbolTable& table, ScanPlace& place,
                         Blocks blocks) {
  return blocks.groups ? begin_blocks<true>(scan, table, place, blocks)
                       : begin_blocks<false>(scan, table, place, blocks);
}

TD_VECTORISED bool refine(const Scan& scan, const SymbolTable& table, ScanPlace& place,
                          Blocks blocks) {
  return blocks.groups ? refine_blocks<true>(scan, table, place, blocks)
                       : refine_blocks<false>(scan, table, place, blocks);
}

// `places` are those of an MCU's blocks.
TD_VECTORISED bool begin_dc(const SymbolTable* tables, std::span<const uint8_t> places, int low_bit,
                            ScanPlace& place, int mcus, int16_t* values) {
  Bits bits(place);
  for (int mcu = 0; mcu < mcus; ++mcu) {
    for (const size_t component : places) {
      Symbol symbol = tables[component].usual_at(bits.window());
      if (symbol.advance != 1) [[unlikely]] {
        symbol = tables[component].complete(symbol, bits.load());
        if (symbol.advance != 1) return false;
      }
      bits.skip(symbol.bits);
      const int dc = (place.predictors[component] += symbol.value) << low_bit;
      if (dc != int16_t(dc)) return false;
      *values++ = dc;
    }
    if (bits.position() > place.end_bit) return false;
  }
  place.bit = bits.position();
  return true;
}

bool refine_dc(int low_bit, ScanPlace& place, size_t blocks, int16_t* values) {
  const size_t first = place.bit;
  if (first + blocks > place.end_bit) return false;
  for (size_t bit = first; bit < first + blocks; ++bit) {
    *values++ = (place.stream[bit / 8] >> (7 - bit % 8) & 1) << low_bit;
  }
  place.bit += blocks;
  return true;
}

// Calls read(first, count) for the MCUs from `first` to `end`, cut where restart intervals begin.
template <class Read>
bool read_mcus(const Scan& scan, ScanPlace& place, int first, int end, Read read) {
  while (first < end) {
    if (place.mcus_left == 0) {
      const uint32_t* bounds = place.next_bounds;
      place = {place.stream, bounds + 1, 8 * bounds[0], 8 * bounds[1], scan.interval_mcus};
    }
    const int count = std::min(end - first, place.mcus_left);
    if (!read(first, count)) return false;
    place.mcus_left -= count;
    first += count;
  }
  return true;
}

}  // namespace

void AcReader::start(const Scan& scan, const uint8_t* stream, const uint32_t* bounds) {
  scan_ = &scan;
  place_ = {stream, bounds + scan.first_interval};
  table_.build(scan, 0);
}

bool AcReader::read_row(const BlockRow& row) {
  const auto read_part = [&](int first, int end, BlockGroup* groups) {
    return read_mcus(*scan_, place_, first, end, [&](int x, int count) {
      const Blocks blocks{row.nonzero + x, size_t(count), groups, size_t(x - first)};
      return scan_->refines ? refine(*scan_, table_, place_, blocks)
                            : begin(*scan_, table_, place_, blocks);
    });
  };
  const int end_kept = row.first_kept + row.kept;
  return read_part(0, row.first_kept, nullptr) && read_part(row.first_kept, end_kept, row.groups) &&
         read_part(end_kept, scan_->across, nullptr);
}

DcReader::DcReader(const Frame& frame, const Scan& scan, const uint8_t* stream,
                   const uint32_t* bounds)
    : scan_(scan), place_{stream, bounds + scan.first_interval} {
  for (int place = 0; place < scan.component_count; ++place) {
    if (!scan.refines) tables_[place].build(scan, place);
    for (int left = slots_of(frame, scan, place); left > 0; --left) places_[slots_++] = place;
  }
}

bool DcReader::read_row(int16_t* values) {
  return read_mcus(scan_, place_, 0, scan_.across, [&](int x, int count) {
    if (scan_.refines) return refine_dc(scan_.low_bit, place_, count * slots_, values + x * slots_);
    return begin_dc(tables_, {places_, size_t(slots_)}, scan_.low_bit, place_, count,
                    values + x * slots_);
  });
}

}  // namespace torchdali::jpeg
