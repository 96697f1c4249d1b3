// One scan of a progressive file, in the form that the decoders use.
#pragma once

#include "codecs/jpeg/frame.h"

namespace torchdali::jpeg {

struct Scan {
  int component_count;
  int components[kMaxComponents];  // Their indices in the frame.
  int first, last;                 // The band of coefficients, in zigzag order.
  int low_bit;
  bool refines;  // It adds one bit to values that earlier scans have begun.

  // In MCUs, which are single blocks in a scan of one component.
  int across, down;
  int interval_mcus;
  int first_interval;  // Among those of all scans.
  int needed_rows;     // Nothing below them matters to the region, or can make libjpeg fail.

  HuffmanCode codes[kMaxComponents];

  TD_PORTABLE bool is_dc() const { return first == 0; }
  // The most bits of a value in the data. More would not fit a coefficient.
  TD_PORTABLE int widest_value() const { return is_dc() ? 15 : refines ? 1 : 15 - low_bit; }
  // A bit for each of its coefficients.
  TD_PORTABLE uint64_t band() const { return ~uint64_t{0} << first & ~uint64_t{0} >> (63 - last); }
};

// How many blocks of one of its components an MCU of the scan has, along an axis.
TD_PORTABLE int blocks_per_mcu(const Scan& scan, const Sampling& sampling) {
  return scan.component_count == 1 ? 1 : sampling.blocks_per_mcu;
}

// And in all, for the component at a place in the scan.
TD_PORTABLE int slots_of(const Frame& frame, const Scan& scan, int place) {
  const Component& component = frame.components[scan.components[place]];
  return blocks_per_mcu(scan, component.x) * blocks_per_mcu(scan, component.y);
}

}  // namespace torchdali::jpeg
