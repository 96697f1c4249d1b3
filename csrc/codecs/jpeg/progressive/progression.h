// The scans of a progressive file: what each one holds, and whether they add up to an image.
#pragma once

#include "codecs/jpeg/progressive/scan.h"
#include "codecs/jpeg/segments.h"

namespace torchdali::jpeg {

class Progression {
 public:
  explicit Progression(int component_count);

  // Fills in what the scan's header says. Returns false unless it gives just the next bits of its
  // coefficients.
  bool add(const Segments& segments, Scan& scan);
  bool is_complete() const;

 private:
  static constexpr int8_t kUnsent = -1;

  bool advance(int component, const Scan& scan);

  int component_count_;
  int8_t low_bits_[kMaxComponents][64];
};

}  // namespace torchdali::jpeg
