// The operations that draw numbers.
#include <algorithm>
#include <climits>
#include <cmath>
#include <numeric>

#include "program/lowering.h"

namespace torchdali::op {
namespace {

using program::Image;
using program::Lowering;
using program::Random;

Rect random_place(const Image& image, Random& random, int width, int height) {
  const int y = random.up_to(std::max(image.height() - height, 0));
  return {random.up_to(std::max(image.width() - width, 0)), y, width, height};
}

}  // namespace

void lower(const DrawUniform& node, Lowering& lowering) {
  lowering.push_number(lowering.random().uniform(node.low, node.high));
}

void lower(const DrawInteger& node, Lowering& lowering) {
  if (node.most < node.least || uint64_t(node.most) - uint64_t(node.least) > INT_MAX) {
    throw std::invalid_argument("there is no whole number from " + std::to_string(node.least) +
                                " to " + std::to_string(node.most) + " to draw, or too many");
  }
  lowering.push_number(node.least + lowering.random().up_to(node.most - node.least));
}

void lower(const DrawIndices& node, Lowering& lowering) {
  thread_local std::vector<double> weights, drawn;
  weights.resize(lowering.data().size() / sizeof(double));
  std::copy_n(lowering.data().begin(), weights.size() * sizeof(double),
              reinterpret_cast<std::byte*>(weights.data()));
  drawn.clear();
  while (std::ssize(drawn) < node.count) {
    double rest = lowering.random().uniform(0, std::accumulate(weights.begin(), weights.end(), 0.));
    int chosen = -1;
    for (int index = 0; index < std::ssize(weights) && rest >= 0; ++index) {
      if (weights[index] > 0) rest -= weights[chosen = index];
    }
    if (chosen < 0) throw std::invalid_argument("too few of the weights are above zero");
    if (!node.may_repeat) weights[chosen] = 0;
    drawn.push_back(chosen);
  }
  for (size_t index = drawn.size(); index-- > 0;) lowering.push_number(drawn[index]);
}

void lower(const DrawPlace& node, Lowering& lowering) {
  const Image& image = lowering.top();
  check_size(image, "crop", node.width, node.height);
  if (node.width > image.width() || node.height > image.height()) {
    throw std::invalid_argument("the crop size " + program::size_text(node.width, node.height) +
                                " is larger than the image size " +
                                program::size_text(image.width(), image.height()) +
                                " (width x height)");
  }
  lowering.push_box(random_place(image, lowering.random(), node.width, node.height));
}

void lower(const DrawArea& node, Lowering& lowering) {
  const Image& image = lowering.top();
  Random& random = lowering.random();
  const double wide = image.width(), tall = image.height();
  const double low = std::log(node.least_ratio), high = std::log(node.most_ratio);
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = wide * tall * random.uniform(node.least_share, node.most_share);
    const double ratio = std::exp(random.uniform(low, high));
    // nearbyint rounds halves to even, as Python does.
    const double width = std::nearbyint(std::sqrt(area * ratio));
    const double height = std::nearbyint(std::sqrt(area / ratio));
    if (width > 0 && width <= wide && height > 0 && height <= tall) {
      return lowering.push_box(random_place(image, random, width, height));
    }
  }
  int width = wide, height = tall;
  if (wide / tall < node.least_ratio) {
    height = std::nearbyint(wide / node.least_ratio);
  } else if (wide / tall > node.most_ratio) {
    width = std::nearbyint(tall * node.most_ratio);
  }
  lowering.push_box({(image.width() - width) / 2, (image.height() - height) / 2, width, height});
}

// DALI also checks the aspect after rounding, and has another fallback.
void lower(const DrawWindow& node, Lowering& lowering) {
  const Image& image = lowering.top();
  Random random(node.key, node.row);
  const double wide = image.width(), tall = image.height();
  const double low = std::log(node.least_ratio) / 2, high = std::log(node.most_ratio) / 2;
  for (int64_t attempt = 0; attempt < node.attempts; ++attempt) {
    const double side = std::sqrt(random.uniform(node.least_share, node.most_share) * wide * tall);
    const double stretch = std::exp(random.uniform(low, high));
    const double width = std::max(std::nearbyint(side * stretch), 1.0);
    const double height = std::max(std::nearbyint(side / stretch), 1.0);
    const double ratio = width / height;
    const bool keeps_aspect = ratio >= node.least_ratio - 1e-7 && ratio <= node.most_ratio + 1e-7;
    if (width <= wide && height <= tall && keeps_aspect) {
      return lowering.push_box(random_place(image, random, width, height));
    }
  }
  // The largest window of an allowed aspect, within the allowed area.
  const double width = std::min(wide, tall * node.most_ratio);
  const double height = std::min(tall, wide / node.least_ratio);
  const double scale = std::min(1.0, std::sqrt(node.most_share * wide * tall / (width * height)));
  const auto scaled = [&](double size) { return std::max(1.0, std::floor(size + 1e-6) * scale); };
  lowering.push_box(random_place(image, random, scaled(width), scaled(height)));
}

}  // namespace torchdali::op
