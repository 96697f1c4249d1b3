#include "image/dali_steps.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "image/effect_steps.h"
#include "image/random.h"

namespace torchdali::image {
namespace {

enum class Mode { kStretch, kNotSmaller, kNotLarger };

double round_half_up(double value) { return std::trunc(value + 0.5); }

}  // namespace

Rect random_window(int full_width, int full_height, const double* arguments) {
  const double least_share = arguments[0], most_share = arguments[1];
  const double least_ratio = arguments[2], most_ratio = arguments[3];
  const double wide = full_width, tall = full_height;
  Random random(arguments[5], arguments[6]);
  const auto place = [&](int width, int height) {
    const int y = random.up_to(std::max(full_height - height, 0));
    return Rect{random.up_to(std::max(full_width - width, 0)), y, width, height};
  };
  const double low = std::log(least_ratio) / 2, high = std::log(most_ratio) / 2;
  for (double attempt = 0; attempt < arguments[4]; ++attempt) {
    const double side = std::sqrt(random.uniform(least_share, most_share) * wide * tall);
    const double stretch = std::exp(random.uniform(low, high));
    const double width = std::max(std::nearbyint(side * stretch), 1.0);
    const double height = std::max(std::nearbyint(side / stretch), 1.0);
    const double ratio = width / height;
    const bool keeps_aspect = ratio >= least_ratio - 1e-7 && ratio <= most_ratio + 1e-7;
    if (width <= wide && height <= tall && keeps_aspect) return place(width, height);
  }
  // The largest window of an allowed aspect, within the allowed area.
  const double width = std::min(wide, tall * most_ratio);
  const double height = std::min(tall, wide / least_ratio);
  const double scale = std::min(1.0, std::sqrt(most_share * wide * tall / (width * height)));
  const auto scaled = [&](double size) { return std::max(1.0, std::floor(size + 1e-6) * scale); };
  return place(scaled(width), scaled(height));
}

void resize_window(Chain& chain, Rect window, const double* arguments) {
  const double wanted[2] = {arguments[1], arguments[0]};
  const double starts[2] = {double(window.x), double(window.y)};
  const double spans[2] = {double(window.width), double(window.height)};
  const Mode mode = Mode(int(arguments[2]));
  const double across = wanted[kX] / spans[kX], down = wanted[kY] / spans[kY];
  const double zoom = mode == Mode::kNotSmaller ? std::max(across, down) : std::min(across, down);
  for (const Axis axis : {kX, kY}) {
    const float exact = mode == Mode::kStretch ? wanted[axis] : spans[axis] * zoom;
    const double size = std::max(1.0, round_half_up(exact));
    if (!(size <= kLongestSide)) throw std::invalid_argument("the resized image is too large");
    const double centre = starts[axis] + spans[axis] / 2, reach = spans[axis] / 2 * (size / exact);
    const double low = centre - reach, high = centre + reach;
    const float scale = (high - low) / size, radius = scale > 1 ? arguments[3] : arguments[4];
    const float widening = arguments[5] ? std::max(scale, 1.f) : 1.f;
    chain.resample(axis, size, Filter::kWindow, {float(low), scale, radius * widening});
  }
}

void placed_crop(Chain& chain, const double* arguments) {
  const double room_x = chain.width() - arguments[1], room_y = chain.height() - arguments[0];
  if (std::min(room_x, room_y) < 0)
    throw std::invalid_argument("the crop is larger than the image");
  const auto start = [&](double exact) { return int(arguments[4] ? round_half_up(exact) : exact); };
  chain.crop({start(arguments[3] * room_x), start(arguments[2] * room_y), int(arguments[1]),
              int(arguments[0])});
}

void turn_upright(Chain& chain, int orientation) {
  const auto is_among = [&](auto... cases) { return ((orientation == cases) || ...); };
  if (orientation >= 5) swap_axes(chain);
  if (is_among(3, 4, 7, 8)) chain.flip(kY);
  if (is_among(2, 3, 6, 7)) chain.flip(kX);
}

}  // namespace torchdali::image
