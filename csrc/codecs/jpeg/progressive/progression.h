// The scans of a progressive file: what each one holds, and whether they add up to an image.
#pragma once

#include <optional>

#include "codecs/jpeg/segments.h"

namespace torchdali::jpeg {

struct Scan {
  int component_count;
  int components[kMaxComponents];  // Their indices in the frame.
  HuffmanCode codes[kMaxComponents];
  int first, last;  // The band of coefficients, in zigzag order.
  int low_bit;
  bool refines;  // It adds one bit to values that earlier scans have begun.

  bool is_dc() const { return first == 0; }
};

class Progression {
 public:
  explicit Progression(int component_count);

  // Nothing unless the scan gives just the next bits of its coefficients.
  std::optional<Scan> add(const Segments& segments);
  bool is_complete() const;

 private:
  static constexpr int8_t kUnsent = -1;

  bool advance(int component, const Scan& scan);

  int component_count_;
  int8_t low_bits_[kMaxComponents][64];
};

}  // namespace torchdali::jpeg
