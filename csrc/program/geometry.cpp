// Crops, pads and turns.
#include <algorithm>
#include <cmath>

#include "program/lowering.h"

namespace torchdali::op {

using program::Image;
using program::Lowering;

void lower(const Crop& node, Lowering& lowering) {
  Image& image = lowering.top();
  image.crop(box_within(image, node.left, node.top, node.width, node.height));
}

void lower(const CropForResize& node, Lowering& lowering) {
  if (node.width && node.height) {
    return lower(Crop{node.left, node.top, node.width, node.height}, lowering);
  }
  Image& image = lowering.top();
  image.crop({0, 0, 1, 1});
  image.pad({{1, 0}, {0, 0}, PadMode::kConstant, 0});
  image.crop({0, 0, 1, 1});
}

void lower(const CenterCrop& node, Lowering& lowering) {
  Image& image = lowering.top();
  check_size(image, "crop", node.width, node.height);
  const int width = node.width, height = node.height;
  const int lack_x = std::max(width - image.width(), 0);
  const int lack_y = std::max(height - image.height(), 0);
  image.pad(
      {{lack_x / 2, lack_y / 2}, {(lack_x + 1) / 2, (lack_y + 1) / 2}, PadMode::kConstant, 0});
  // nearbyint rounds halves to even, as Python does.
  image.crop({int(std::nearbyint((image.width() - width) / 2.0)),
              int(std::nearbyint((image.height() - height) / 2.0)), width, height});
}

void lower(const PlacedCrop& node, Lowering& lowering) {
  Image& image = lowering.top();
  const double room_x = image.width() - double(node.width);
  const double room_y = image.height() - double(node.height);
  if (std::min(room_x, room_y) < 0)
    throw std::invalid_argument("the crop is larger than the image");
  const auto start = [&](double exact) { return std::trunc(node.rounds ? exact + 0.5 : exact); };
  image.crop(box_within(image, start(node.across * room_x), start(node.down * room_y), node.width,
                        node.height));
}

void lower(const Pad& node, Lowering& lowering) {
  Image& image = lowering.top();
  if (std::min({node.left, node.top, node.right, node.bottom}) < 0) {
    throw std::invalid_argument("padding cannot be negative");
  }
  const double before[2] = {double(node.left), double(node.top)};
  const double after[2] = {double(node.right), double(node.bottom)};
  const double least[2] = {double(node.least_width), double(node.least_height)};
  program::Padding padding{{}, {}, node.mode, node.fill};
  double sizes[2];
  for (const Axis axis : {kX, kY}) {
    sizes[axis] = before[axis] + image.size(axis) + after[axis];
    const double shortfall = std::max(least[axis] - sizes[axis], 0.0);
    sizes[axis] += 2 * shortfall;
    padding.before[axis] = std::min<double>(before[axis] + shortfall, kLongestSide);
    padding.after[axis] = std::min<double>(after[axis] + shortfall, kLongestSide);
  }
  check_size(image, "pad", sizes[kX], sizes[kY]);
  image.pad(padding);
}

void lower(const Flip& node, Lowering& lowering) { lowering.top().flip(node.axis); }

void lower(const Turn& node, Lowering& lowering) {
  const int orientation = node.orientation ? node.orientation : lowering.top().orientation;
  const auto is_among = [&](auto... cases) { return ((orientation == cases) || ...); };
  if (orientation >= 5) lowering.apply(SwapAxes{});
  if (is_among(3, 4, 7, 8)) lowering.top().flip(kY);
  if (is_among(2, 3, 6, 7)) lowering.top().flip(kX);
}

}  // namespace torchdali::op
