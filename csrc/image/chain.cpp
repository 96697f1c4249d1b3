#include "image/chain.h"

#include <algorithm>
#include <climits>
#include <stdexcept>

#include "image/weights.h"

namespace torchdali::image {
namespace {

void crop_axis(AxisMap& map, int start, int size) {
  map.origin += map.step * start;
  map.size = size;
}

void crop_pass(Pass& pass, Rect rect) {
  crop_axis(pass.maps[kX], rect.x, rect.width);
  crop_axis(pass.maps[kY], rect.y, rect.height);
}

int lowest_position(const AxisMap& map) {
  return map.step > 0 ? map.origin : map.origin - (map.size - 1);
}

// Limits the resampling to the shown positions, and returns the input pixels that those draw on.
Span narrow_resampling(Resampling& resampling, Span shown) {
  resampling.first = shown.first;
  resampling.count = shown.count;
  if (resampling.filter == Filter::kNearest) {
    resampling.max_taps = 1;
    Span read{};
    walk_nearest(resampling, [&](int i, int input) {
      if (i == 0) read.first = input;
      read.count = input + 1 - read.first;
    });
    return read;
  }
  return with_kernel(resampling, [&](const auto kernel) {
    resampling.max_taps = kernel.max_taps();
    const Span first = kernel.span(shown.first), last = kernel.span(shown.first + shown.count - 1);
    return Span{first.first, last.first + last.count - first.first};
  });
}

Span narrow_axis(Pass& pass, Axis axis) {
  Span read = shown_positions(pass, axis);
  if (pass.resampling.axis == axis) read = narrow_resampling(pass.resampling, read);
  return {read.first + pass.maps[axis].input_offset, read.count};
}

bool vertical_first(PassOrder order, int64_t from_width, int64_t from_height, int64_t width,
                    int64_t height) {
  if (height >= from_height) return false;
  if (order == PassOrder::kVerticalFirstIfVeryTall) return from_height > 100 * from_width;
  return order == PassOrder::kVerticalFirstIfRowsShrink &&
         from_height - height > 2 * (from_width - width);
}

bool only_copies(const Pass& pass, Rect input) {
  const auto keeps = [](const AxisMap& map, int size) { return map.step > 0 && map.size == size; };
  return pass.resampling.axis == kNoAxis && !pass.padded && keeps(pass.maps[kX], input.width) &&
         keeps(pass.maps[kY], input.height);
}

void check_indexable(Rect image) {
  if (area_of(image) > INT_MAX - kTeamSize) {
    throw std::invalid_argument("it would take an image of more than 2^31 pixels");
  }
}

}  // namespace

Chain::Chain(int width, int height, PassOrder order) : order_(order) {
  stages_.reserve(2);
  begin_pass(width, height);
}

Pass& Chain::begin_pass(int width, int height) {
  Pass& pass = std::get<Pass>(stages_.emplace_back());
  pass.maps[kX].size = width;
  pass.maps[kY].size = height;
  pass.maps[kX].step = pass.maps[kY].step = 1;
  pass.resampling.axis = kNoAxis;
  return pass;
}

void Chain::crop(Rect rect) { crop_pass(last_pass(), rect); }

void Chain::flip(Axis axis) {
  AxisMap& map = last_pass().maps[axis];
  map.origin += map.step * (map.size - 1);
  map.step = -map.step;
}

void Chain::pad(const Padding& padding) {
  if (padding.before[kX] + padding.before[kY] + padding.after[kX] + padding.after[kY] == 0) return;
  Pass& pass = last_pass().padded ? begin_pass(width(), height()) : last_pass();
  pass.padded = true;
  pass.pad_mode = padding.mode;
  pass.fill = padding.fill;
  for (const Axis axis : {kX, kY}) {
    AxisMap& map = pass.maps[axis];
    map.low = lowest_position(map);
    map.high = map.low + map.size;
    crop_axis(map, -padding.before[axis], padding.before[axis] + map.size + padding.after[axis]);
  }
}

void Chain::resize(int new_width, int new_height, Filter filter) {
  if (vertical_first(order_, width(), height(), new_width, new_height)) {
    resample(kY, new_height, filter);
  }
  resample(kX, new_width, filter);
  resample(kY, new_height, filter);
}

void Chain::resample(Axis axis, int new_size, Filter filter, Window window) {
  const bool whole = filter != Filter::kWindow || (window.origin == 0 && window.scale == 1);
  if (new_size == size(axis) && whole) return;
  // The weights are not quite symmetric, so a flip cannot be moved behind the resampling.
  const Pass& last = last_pass();
  const bool folds = last.resampling.axis == kNoAxis && !last.padded && last.maps[axis].step > 0;
  Pass& pass = folds ? last_pass() : begin_pass(width(), height());
  AxisMap& map = pass.maps[axis];
  pass.resampling = {axis, filter, map.size, new_size, 0, 0, 0, window};
  map.input_offset = map.origin;
  map.origin = 0;
  map.size = new_size;
}

void Chain::apply(const Effect& effect, std::span<const std::byte> data) {
  if (stages_.size() > 1 && only_copies(last_pass(), output_of(stages_.end()[-2]))) {
    stages_.pop_back();
  }
  stages_.push_back(EffectStage{effect, {data.begin(), data.end()}});
  begin_pass(effect.width, effect.height);
}

Rect Chain::narrow() {
  for (size_t index = stages_.size() - 1;; --index) {
    check_indexable(output_of(stages_[index]));
    Pass* pass = std::get_if<Pass>(&stages_[index]);
    if (!pass) continue;
    const Span x = narrow_axis(*pass, kX), y = narrow_axis(*pass, kY);
    const Rect read{x.first, y.first, x.count, y.count};
    check_indexable(read);
    if (index == 0) return read;
    if (Pass* earlier = std::get_if<Pass>(&stages_[index - 1])) {
      crop_pass(*earlier, read);
      read_from(read, *pass);
    }
  }
}

Rect output_of(const Stage& stage) {
  if (const Pass* pass = std::get_if<Pass>(&stage)) {
    return {0, 0, pass->maps[kX].size, pass->maps[kY].size};
  }
  const Effect& effect = std::get<EffectStage>(stage).effect;
  return {0, 0, effect.width, effect.height};
}

Span shown_positions(const Pass& pass, Axis axis) {
  const AxisMap& map = pass.maps[axis];
  if (!pass.padded) return {lowest_position(map), map.size};
  int first = INT_MAX, last = INT_MIN;
  for (int i = 0; i < map.size; ++i) {
    const int index = position_of(pass, axis, i).index;
    first = std::min(first, index);
    last = std::max(last, index);
  }
  return {first, last + 1 - first};
}

void read_from(Rect part, Pass& pass) {
  pass.maps[kX].input_offset -= part.x;
  pass.maps[kY].input_offset -= part.y;
}

void place_weights(PassTask& task, Arena& arena) {
  const Resampling& resampling = task.pass.resampling;
  task.spans = arena.take<Span>(resampling.count);
  task.weights = arena.take<int32_t>(size_t(resampling.count) * resampling.max_taps);
}

}  // namespace torchdali::image
