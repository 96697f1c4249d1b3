// What the image targets share: a region of the fuzzer's choice must be part of the whole.
#pragma once

#include <cstring>
#include <optional>
#include <vector>

#include "common/portable.h"
#include "expect.h"

namespace torchdali {

constexpr uint64_t kMostPixels = 1 << 20;  // Larger images only slow the fuzzer down.

// The shares that are cut off, in 256ths.
struct Margins {
  uint8_t left, top, right, bottom;

  Rect region(int image_width, int image_height) const {
    const int x = image_width * left / 256, y = image_height * top / 256;
    const int width = image_width - x, height = image_height - y;
    return {x, y, width - width * right / 256, height - height * bottom / 256};
  }
};

using Image = std::optional<std::vector<Pixel>>;

inline void expect_part(const Image& part, Rect region, const Image& whole, int width) {
  expect(part || !whole, "a region of a sound file is sound");
  for (int y = 0; whole && y < region.height; ++y) {
    expect(std::memcmp(&(*part)[y * region.width], &(*whole)[(region.y + y) * width + region.x],
                       region.width * sizeof(Pixel)) == 0,
           "a region has the pixels of the whole");
  }
}

}  // namespace torchdali
