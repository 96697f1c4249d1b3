// How much GPU scratch memory a group of sources takes.
//
// Most stages are read only by the next level, so two areas take turns:
//
//   even area:  files           planes           level 0          level 2
//   odd area:          streams           pixels           level 1         ...
#pragma once

#include "engine/batch.h"

namespace torchdali {

// Between two files that are uploaded together: room for a record's labels and headers.
constexpr size_t kWidestGap = 4096;

struct Footprint {
  size_t files = 0, planes = 0, even_stages = 0;
  size_t streams = 0, pixels = 0, odd_stages = 0;
  size_t lasting = 0;      // Weights, measured tables, and the stages that last.
  size_t descriptors = 0;  // Written in pinned memory, and copied to the device.

  static Footprint without_sources(size_t table_bytes);
  static Footprint of(const Batch& batch, const Group& group);

  Footprint operator+(const Footprint& other) const;
  size_t even_area() const;
  size_t odd_area() const;
  size_t total() const { return even_area() + odd_area() + lasting + descriptors; }
};

// Whether a stage is read after its area would have been written again.
inline bool lasts(const program::Stage& stage) {
  return stage.last_reading_level > stage.level + 1;
}

// The part of a source's image that is on the device for its first passes. Pillow's pixels are
// copied in whole rows.
Rect held_on_device(const Source& source);

}  // namespace torchdali
