// Finds where each of the region's blocks starts in each AC scan, and its DC value, so that blocks
// can then be decoded independently.
//
// How many bits a refining scan has for a block depends on which of its coefficients earlier scans
// have begun. So a decoder that starts at a guess does not fall into step, and one thread must walk
// a *chain*: all the AC scans of one component, or all the DC scans. It needs no AC value, only a
// bit for each coefficient. The walk takes kWarpSize blocks at a time, and the other threads of the
// warp do all that can be done for those blocks before and after it.
#pragma once

#include "codecs/jpeg/progressive/index_task.h"
#include "codecs/jpeg/progressive/steps.h"
#include "common/warp.h"

namespace torchdali::jpeg {

// Chain i has the AC scans of component i.
constexpr int kDcChain = kMaxComponents;
constexpr int kChains = kDcChain + 1;

// So that the tables of all components fit where an AC scan has its one.
constexpr int kDcLookupBits = kLookupBits - 2;

// A block's band before a refining scan. A run counts only its zeros, and each other coefficient
// that the run passes takes a correcting bit.
struct Zeros {
  uint8_t count;
  uint8_t others_before[67];  // For each zero, and then for the end. The rest spreads the banks.
};

// The arrays have a place for each block of the present turn.
struct ChainMemory {
  uint16_t steps[kLookupSize];
  uint64_t found[kWarpSize];
  BlockStart starts[kWarpSize];
  Zeros zeros[kWarpSize];
  int16_t* dc_targets[kWarpSize];  // Null outside the region.
  int16_t dc[kWarpSize];
  uint8_t places[kWarpSize];  // Of the block's component in the scan.
  bool is_damaged;
};

// Where the walk stands in a restart interval.
struct IntervalWalk {
  BitReader reader;
  uint32_t end_bit;
  int blocks_left;
  int ended_blocks = 0;  // So many have no new coefficient in the band.
  DcSums predictors{};

  TD_PORTABLE IntervalWalk(const IndexTask& task, int interval, int blocks)
      : reader(task.stream, 8 * task.bounds[interval]),
        end_bit(8 * task.bounds[interval + 1]),
        blocks_left(blocks) {}

  TD_PORTABLE BlockStart block_start() const { return reader.position() << 1 | (ended_blocks > 0); }

  TD_PORTABLE void skip_far(int bits) {
    for (; bits > 31; bits -= 31) reader.skip(31);
    reader.skip(bits);
  }
};

// For each block of the scan's needed rows: before(block, lane), then pass(walk, lane) in order,
// and then after(block, lane). Returns false if the scan is damaged, as `pass` does.
template <class Before, class Pass, class After>
TD_PORTABLE bool walk_scan(Warp& warp, const IndexTask& task, const Scan& scan, int slots,
                           ChainMemory& memory, Before before, Pass pass, After after) {
  const int blocks = scan.needed_rows * scan.across * slots;
  const int interval_blocks = scan.interval_mcus * slots;
  int interval = scan.first_interval;
  IntervalWalk walk(task, interval, interval_blocks);
  for (int first = 0; first < blocks; first += kWarpSize) {
    const int count = lesser(kWarpSize, blocks - first);
    warp.each(count, [&](int lane) { before(first + lane, lane); });
    warp.lead([&] {
      bool is_sound = true;
      for (int lane = 0; lane < count && is_sound; ++lane, --walk.blocks_left) {
        if (walk.blocks_left == 0) walk = IntervalWalk(task, ++interval, interval_blocks);
        is_sound = pass(walk, lane) && walk.reader.position() <= walk.end_bit;
      }
      memory.is_damaged = !is_sound;
    });
    if (memory.is_damaged) return false;
    warp.each(count, [&](int lane) { after(first + lane, lane); });
  }
  return true;
}

// Which of the kept blocks, row by row, or a negative number.
TD_PORTABLE int kept_block(Rect kept, int x, int y) {
  const unsigned column = x - kept.x, row = y - kept.y;
  const bool is_kept = column < unsigned(kept.width) && row < unsigned(kept.height);
  return is_kept ? int(row * kept.width + column) : -1;
}

TD_PORTABLE bool index_dc_scan(Warp& warp, const IndexTask& task, const Scan& scan,
                               ChainMemory& memory) {
  constexpr int kSize = 1 << kDcLookupBits;
  const int low_bit = scan.low_bit;
  const bool refines = scan.refines;
  int slots = 0;
  for (int place = 0; place < scan.component_count; ++place) {
    slots += slots_of(task.frame, scan, place);
  }
  warp.each(refines ? 0 : scan.component_count * kSize, [&](int item) {
    memory.steps[item] = step_of_prefix<kDcLookupBits>(scan.codes[item / kSize], item % kSize);
  });

  const auto locate = [&](int block, int lane) {
    const int mcu = block / slots;
    int place = 0, slot = block % slots;
    while (slot >= slots_of(task.frame, scan, place)) slot -= slots_of(task.frame, scan, place++);
    const Component& component = task.frame.components[scan.components[place]];
    const ComponentIndex& index = task.components[scan.components[place]];
    const int across = blocks_per_mcu(scan, component.x), down = blocks_per_mcu(scan, component.y);
    const int kept = kept_block(index.kept, mcu % scan.across * across + slot % across,
                                mcu / scan.across * down + slot / across);
    memory.places[lane] = place;
    memory.dc_targets[lane] = kept < 0 ? nullptr : index.dc + kept;
  };
  const auto read = [&](IntervalWalk& walk, int lane) {
    const uint32_t window = walk.reader.peek();
    if (refines) {
      memory.dc[lane] = window >> 31 << low_bit;
      walk.reader.skip(1);
      return true;
    }
    const int place = memory.places[lane];
    const Step entry = memory.steps[place * kSize + (window >> (32 - kDcLookupBits))];
    const Step step = complete_step<kDcLookupBits>(entry, scan.codes[place], window);
    walk.reader.skip(step_bits(step));
    const int dc = walk.predictors.add(place, step_value(step, window)) * (1 << low_bit);
    memory.dc[lane] = dc;
    return step != kInvalidStep && dc == int16_t(dc);
  };
  return walk_scan(warp, task, scan, slots, memory, locate, read, [&](int, int lane) {
    if (int16_t* dc = memory.dc_targets[lane]) *dc = memory.dc[lane] | (refines ? *dc : 0);
  });
}

// These two pass one block, and say which of its coefficients the scan begins. A branch costs a
// lone thread as much as a lookup, so the usual symbols have an inner loop with only one.
TD_PORTABLE bool pass_first_bits(const AcScan& scan, IntervalWalk& walk, uint64_t& found) {
  BitReader& reader = walk.reader;
  for (int zigzag = scan.first - 1; walk.ended_blocks == 0;) {
    for (Step step; step = scan.usual_step(reader), zigzag + step_advance(step) <= scan.last;) {
      reader.skip(step_bits(step));
      zigzag += step_advance(step);
      found |= uint64_t{1} << zigzag;
    }
    if (zigzag == scan.last) return true;
    const Step step = scan.step(reader);
    if (ends_band(step)) {
      walk.ended_blocks = read_ended_blocks(step, reader);
      break;
    }
    zigzag += step_advance(step);
    if (zigzag > scan.last || step_size(step) > scan.widest) return false;
    reader.skip(step_bits(step));
    found |= uint64_t(step_size(step) != 0) << zigzag;
  }
  --walk.ended_blocks;
  return true;
}

TD_PORTABLE bool pass_refinements(const AcScan& scan, const Zeros& zeros, IntervalWalk& walk,
                                  uint64_t& found) {
  // The zero at which a step arrives, the other coefficients before it, and the bits to there.
  struct Arrival {
    int zero, others, bits;
  };
  BitReader& reader = walk.reader;
  const int count = zeros.count;
  Arrival at{-1, 0, 0};
  const auto after = [&](Step step) {
    const int zero = lesser(at.zero + step_advance(step), count);
    const int others = zeros.others_before[zero];
    return Arrival{zero, others, step_bits(step) + others - at.others};
  };
  const auto zigzag = [&] { return scan.first + at.zero + at.others; };
  while (walk.ended_blocks == 0) {
    for (Arrival next;
         next = after(scan.usual_step(reader)), (next.zero < count) & (next.bits < 32);) {
      at = next;
      reader.skip(at.bits);
      found |= uint64_t{1} << zigzag();
    }
    if (zigzag() == scan.last) return true;
    const Step step = scan.step(reader);
    if (ends_band(step)) {
      walk.ended_blocks = read_ended_blocks(step, reader);
      break;
    }
    at = after(step);
    if (at.zero == count || step_size(step) > scan.widest) return false;
    walk.skip_far(at.bits);
    found |= uint64_t(step_size(step)) << zigzag();
  }
  --walk.ended_blocks;
  walk.skip_far(zeros.others_before[count] - at.others);
  return true;
}

TD_PORTABLE void list_zeros(const AcScan& scan, uint64_t nonzero, Zeros& zeros) {
  int count = 0;
  for (int zigzag = scan.first; zigzag <= scan.last; ++zigzag) {
    zeros.others_before[count] = zigzag - scan.first - count;
    count += ~nonzero >> zigzag & 1;
  }
  zeros.others_before[count] = scan.last + 1 - scan.first - count;
  zeros.count = count;
}

// `ordinal` counts the component's AC scans.
TD_PORTABLE bool index_ac_scan(Warp& warp, const IndexTask& task, const Scan& scan, int ordinal,
                               ChainMemory& memory) {
  const ComponentIndex index = task.components[scan.components[0]];
  const AcScan ac(scan, memory.steps);
  const int across = scan.across;
  const bool refines = scan.refines;
  warp.each(kLookupSize, [&](int prefix) {
    index.steps[ordinal * kLookupSize + prefix] = memory.steps[prefix] = ac.table_entry(prefix);
  });

  const auto prepare = [&](int block, int lane) {
    memory.found[lane] = ordinal ? index.nonzero[block] : 0;
    if (refines) list_zeros(ac, memory.found[lane], memory.zeros[lane]);
  };
  const auto pass = [&](IntervalWalk& walk, int lane) {
    memory.starts[lane] = walk.block_start();
    uint64_t found = memory.found[lane];
    const bool is_sound = refines ? pass_refinements(ac, memory.zeros[lane], walk, found)
                                  : pass_first_bits(ac, walk, found);
    memory.found[lane] = found;
    return is_sound;
  };
  return walk_scan(warp, task, scan, 1, memory, prepare, pass, [&](int block, int lane) {
    index.nonzero[block] = memory.found[lane];
    const int kept = kept_block(index.kept, block % across, block / across);
    if (kept >= 0) index.starts[ordinal * area_of(index.kept) + kept] = memory.starts[lane];
  });
}

TD_PORTABLE void index_chain(Warp& warp, const IndexTask& task, int chain, ChainMemory& memory) {
  for (int number = 0, ordinal = 0; number < task.scan_count; ++number) {
    const Scan& scan = task.scans[number];
    if (chain != (scan.is_dc() ? kDcChain : scan.components[0])) continue;
    const bool is_sound = scan.is_dc() ? index_dc_scan(warp, task, scan, memory)
                                       : index_ac_scan(warp, task, scan, ordinal++, memory);
    if (!is_sound) return warp.lead([&] { *task.verdict = Verdict::kDamaged; });
  }
}

}  // namespace torchdali::jpeg
