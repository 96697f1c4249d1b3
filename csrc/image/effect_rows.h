// Runs an effect by whichever of these its node has:
//
//   Pixel recolour(const Node&, const EffectTask&, Pixel)
//   Pixel or FloatPixel make_pixel(const Node&, const EffectTask&, int x, int y)
//   T make_value<T>(const Node&, const EffectTask&, int x, int y), if it keeps its input's type
//   void make_column<kRows>(const Node&, const EffectTask&, int x, int top, Store store)
#pragma once

#include "image/blur.h"
#include "image/combine.h"
#include "image/torch_sampling.h"
#include "image/warp.h"

namespace torchdali::image {

template <class T, class Node>
TD_PORTABLE void make_values(const Node node, const EffectTask& task, int left, int right, int top,
                             int bottom) {
  for (int y = top; y < bottom; ++y) {
    T* __restrict__ to = static_cast<T*>(task.output) + size_t(y) * task.effect.width;
    for (int x = left; x < right; ++x) to[x] = make_value<T>(node, task, x, y);
  }
}

template <int kRows, class Node>
TD_PORTABLE void make_rows(const Node node, const EffectTask& task, int left, int right, int top) {
  const size_t width = task.effect.width;
  const int bottom = lesser(top + kRows, task.effect.height);
  if constexpr (Node::kKeepsType) {
    if (task.effect.dtype == DType::kFloats) {
      make_values<FloatPixel>(node, task, left, right, top, bottom);
    } else {
      make_values<Pixel>(node, task, left, right, top, bottom);
    }
  } else if constexpr (requires { recolour(node, task, Pixel{}); }) {
    for (int y = top; y < bottom; ++y) {
      const Pixel* from = static_cast<const Pixel*>(task.inputs[0]) + y * width;
      Pixel* __restrict__ to = static_cast<Pixel*>(task.output) + y * width;
      for (int x = left; x < right; ++x) to[x] = recolour(node, task, from[x]);
    }
  } else if constexpr (requires { make_pixel(node, task, 0, 0); }) {
    using Made = decltype(make_pixel(node, task, 0, 0));
    static_assert((sizeof(Made) == sizeof(FloatPixel)) == (Node::kGives == DType::kFloats));
    for (int y = top; y < bottom; ++y) {
      Made* __restrict__ to = static_cast<Made*>(task.output) + y * width;
      for (int x = left; x < right; ++x) to[x] = make_pixel(node, task, x, y);
    }
  } else {
    Pixel* __restrict__ to = static_cast<Pixel*>(task.output);
    for (int x = left; x < right; ++x) {
      make_column<kRows>(node, task, x, top, [&](int y, Pixel p) { to[y * width + x] = p; });
    }
  }
}

// Makes columns [left, right) of at most kRows rows: a thread's share on the GPU, and a whole band
// on the host.
template <int kRows>
TD_PORTABLE void make_rows(const EffectTask& task, int left, int right, int top) {
  op::with_effect(task.effect.code, task.effect.node, [&](const auto& node) TD_ALWAYS_INLINE {
    make_rows<kRows>(node, task, left, right, top);
  });
}

}  // namespace torchdali::image
