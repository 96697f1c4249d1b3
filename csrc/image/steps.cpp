#include "image/steps.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "image/dali_steps.h"
#include "image/effect_steps.h"

namespace torchdali::image {
namespace {

enum class Kind {
  kResize,
  kResizeShortSide,
  kCenterCrop,
  kRandomCrop,
  kRandomArea,
  kPad,
  kFlip,
  kCrop,
  kSwapAxes,
  kWarp,
  kLookUp,
  kGrey,
  kBrightness,
  kSaturation,
  kContrast,
  kHue,
  kAutocontrast,
  kEqualize,
  kConvolve,
  kBoxBlur,
  kPillowGaussianBlur,
  kTorchGaussianBlur,
  kPatch,
  kWindow,
  kMix,
  kNothing,
  kUpright,
  kRandomWindow,
  kResizeWindow,
  kPlacedCrop,
};

using Data = std::span<const std::byte>;

// What one image's steps share.
struct Progress {
  Random& random;
  int orientation;
  std::optional<Rect> window{};  // Chosen for the next resize.
};

std::string size_text(double width, double height) {
  return std::to_string(int64_t(width)) + "x" + std::to_string(int64_t(height));
}

void check_size(const Chain& chain, const char* action, double width, double height) {
  if (std::min(width, height) >= 1 && std::max(width, height) <= kLongestSide) return;
  throw std::invalid_argument(std::string("cannot ") + action + " a " +
                              size_text(chain.width(), chain.height()) + " image to " +
                              size_text(width, height) + " (width x height)");
}

void resize(Chain& chain, double width, double height, Filter filter) {
  check_size(chain, "resize", width, height);
  chain.resize(width, height, filter);
}

// Either limit may be zero, for none.
void resize_short_side(Chain& chain, double size, double max_size, Filter filter) {
  const double was_short = std::min(chain.width(), chain.height());
  const double was_long = std::max(chain.width(), chain.height());
  double new_short = size ? size : was_short;
  double new_long = size ? std::trunc(size * was_long / was_short) : was_long;
  if (max_size && (!size || new_long > max_size)) {
    new_short = std::trunc(max_size * new_short / new_long);
    new_long = max_size;
  }
  const bool upright = chain.width() <= chain.height();
  resize(chain, upright ? new_short : new_long, upright ? new_long : new_short, filter);
}

void center_crop(Chain& chain, int width, int height) {
  check_size(chain, "crop", width, height);
  const int lack_x = std::max(width - chain.width(), 0);
  const int lack_y = std::max(height - chain.height(), 0);
  chain.pad(
      {{lack_x / 2, lack_y / 2}, {(lack_x + 1) / 2, (lack_y + 1) / 2}, PadMode::kConstant, 0});
  // nearbyint rounds halves to even, as Python does.
  chain.crop({int(std::nearbyint((chain.width() - width) / 2.0)),
              int(std::nearbyint((chain.height() - height) / 2.0)), width, height});
}

void random_crop(Chain& chain, Random& random, int width, int height) {
  check_size(chain, "crop", width, height);
  if (width > chain.width() || height > chain.height()) {
    throw std::invalid_argument("the crop size " + size_text(width, height) +
                                " is larger than the image size " +
                                size_text(chain.width(), chain.height()) + " (width x height)");
  }
  const int y = random.up_to(chain.height() - height);
  chain.crop({random.up_to(chain.width() - width), y, width, height});
}

// Pillow resizes an empty image to a black one. So does one black pixel, which a chain can hold.
void crop_nothing(Chain& chain) {
  chain.crop({0, 0, 1, 1});
  chain.pad({{1, 0}, {0, 0}, PadMode::kConstant, 0});
  chain.crop({0, 0, 1, 1});
}

// The crop of RandomResizedCrop, which a resize always follows.
void random_area(Chain& chain, Random& random, double least_share, double most_share,
                 double least_ratio, double most_ratio) {
  const double full_width = chain.width(), full_height = chain.height();
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = full_width * full_height * random.uniform(least_share, most_share);
    const double ratio = std::exp(random.uniform(std::log(least_ratio), std::log(most_ratio)));
    const double width = std::nearbyint(std::sqrt(area * ratio));
    const double height = std::nearbyint(std::sqrt(area / ratio));
    if (width > 0 && width <= full_width && height > 0 && height <= full_height) {
      return random_crop(chain, random, width, height);
    }
  }
  int width = chain.width(), height = chain.height();
  if (full_width / full_height < least_ratio) {
    height = std::nearbyint(full_width / least_ratio);
  } else if (full_width / full_height > most_ratio) {
    width = std::nearbyint(full_height * most_ratio);
  }
  if (width == 0 || height == 0) return crop_nothing(chain);
  chain.crop({(chain.width() - width) / 2, (chain.height() - height) / 2, width, height});
}

// An axis that is still below its least size gets the shortfall on both sides, as in RandomCrop.
void pad(Chain& chain, const double* before, const double* after, const double* least, PadMode mode,
         Pixel fill) {
  Padding padding{{}, {}, mode, fill};
  double sizes[2];
  for (const Axis axis : {kX, kY}) {
    sizes[axis] = before[axis] + chain.size(axis) + after[axis];
    const double shortfall = std::max(least[axis] - sizes[axis], 0.0);
    sizes[axis] += 2 * shortfall;
    padding.before[axis] = std::min(before[axis] + shortfall, kLongestSide);
    padding.after[axis] = std::min(after[axis] + shortfall, kLongestSide);
  }
  check_size(chain, "pad", sizes[kX], sizes[kY]);
  chain.pad(padding);
}

Rect rect_within(const Chain& chain, const double* a) {
  if (!(std::min(a[0], a[1]) >= 0 && std::min(a[2], a[3]) >= 1 && a[0] + a[2] <= chain.width() &&
        a[1] + a[3] <= chain.height())) {
    throw std::invalid_argument("a " + size_text(a[2], a[3]) + " rectangle lies outside the " +
                                size_text(chain.width(), chain.height()) + " image");
  }
  return {int(a[0]), int(a[1]), int(a[2]), int(a[3])};
}

void enhance(Chain& chain, EffectKind kind, float factor, Data data = {}) {
  Effect effect = effect_on(chain, kind);
  effect.factor = factor;
  chain.apply(effect, data);
}

void shift_hue(Chain& chain, int shift) {
  Effect effect = effect_on(chain, EffectKind::kHue);
  effect.hue_shift = shift;
  chain.apply(effect);
}

// The arguments hold the matrix as floats.
void mix(Chain& chain, const double* arguments) {
  Effect effect = effect_on(chain, EffectKind::kMix);
  std::memcpy(effect.matrix, arguments, sizeof effect.matrix);
  chain.apply(effect);
}

void apply_step(const Step& step, Data data, Progress& progress, Chain& chain) {
  const double* a = step.arguments;
  Random& random = progress.random;
  switch (Kind(int(step.kind))) {
    case Kind::kResize:
      return resize(chain, a[0], a[1], Filter(int(a[2])));
    case Kind::kResizeShortSide:
      return resize_short_side(chain, a[0], a[1], Filter(int(a[2])));
    case Kind::kCenterCrop:
      return center_crop(chain, a[0], a[1]);
    case Kind::kRandomCrop:
      return random_crop(chain, random, a[0], a[1]);
    case Kind::kRandomArea:
      return random_area(chain, random, a[0], a[1], a[2], a[3]);
    case Kind::kPad:
      return pad(chain, a, a + 2, a + 4, PadMode(int(a[6])), a[7]);
    case Kind::kFlip:
      if (random.uniform(0, 1) < a[1]) chain.flip(Axis(int(a[0])));
      return;
    case Kind::kCrop:
      return chain.crop(rect_within(chain, a));
    case Kind::kSwapAxes:
      if (a[0]) swap_axes(chain);
      return;
    case Kind::kWarp:
      check_size(chain, "warp", a[0], a[1]);
      return warp(chain, a[0], a[1],
                  {reinterpret_cast<const double*>(data.data()), data.size() / sizeof(double)},
                  Filter(int(a[2])), a[3]);
    case Kind::kLookUp:
      return chain.apply(effect_on(chain, EffectKind::kLookUp), data);
    case Kind::kGrey:
      return chain.apply(effect_on(chain, EffectKind::kGrey));
    case Kind::kBrightness:
      return enhance(chain, EffectKind::kBrightness, a[0]);
    case Kind::kSaturation:
      return enhance(chain, EffectKind::kSaturation, a[0]);
    case Kind::kContrast:
      return enhance(chain, EffectKind::kContrast, a[0]);
    case Kind::kHue:
      return shift_hue(chain, a[0]);
    case Kind::kAutocontrast:
      return autocontrast(chain, a[0], a[1]);
    case Kind::kEqualize:
      return chain.apply(effect_on(chain, EffectKind::kEqualize));
    case Kind::kConvolve:
      return enhance(chain, EffectKind::kConvolve, a[0], data);
    case Kind::kBoxBlur:
      return box_blur(chain, a[0], a[1], 1);
    case Kind::kPillowGaussianBlur:
      return pillow_gaussian_blur(chain, a[0], a[1]);
    case Kind::kTorchGaussianBlur:
      return torch_gaussian_blur(chain, a, a + 2);
    case Kind::kPatch:
      return chain.add_patch({rect_within(chain, a), a[4] != 0, data.data(), data.size()});
    case Kind::kWindow:
      check_size(chain, "resize", a[1], 1);
      return chain.resample(Axis(int(a[0])), a[1], Filter::kWindow,
                            {float(a[2]), float(a[3]), float(a[4])});
    case Kind::kMix:
      return mix(chain, a);
    case Kind::kNothing:
      return;
    case Kind::kUpright:
      return turn_upright(chain, progress.orientation);
    case Kind::kRandomWindow:
      progress.window = random_window(chain.width(), chain.height(), a);
      if (a[7]) chain.crop(*std::exchange(progress.window, {}));
      return;
    case Kind::kResizeWindow: {
      const Rect whole{0, 0, chain.width(), chain.height()};
      return resize_window(chain, std::exchange(progress.window, {}).value_or(whole), a);
    }
    case Kind::kPlacedCrop:
      return placed_crop(chain, a);
  }
  throw std::logic_error("torchdali bug: unknown step kind " + std::to_string(step.kind));
}

}  // namespace

void apply_steps(std::span<const Step> steps, Random& random, int orientation, Chain& chain) {
  Progress progress{random, orientation};
  while (!steps.empty()) {
    const size_t data_size = steps[0].data_size, length = 1 + ceil_div(data_size, sizeof(Step));
    if (length > steps.size()) throw std::logic_error("torchdali bug: a step lacks its data");
    apply_step(steps[0], std::as_bytes(steps.subspan(1)).first(data_size), progress, chain);
    steps = steps.subspan(length);
  }
}

}  // namespace torchdali::image
