// From the parameters that Pillow and torchvision take to the effects that give their pixels.
#pragma once

#include <span>

#include "image/chain.h"

namespace torchdali::image {

// An effect that keeps the size; its parameters are for the caller to set.
Effect effect_on(const Chain& chain, EffectKind kind);

void swap_axes(Chain& chain);

// The cutoffs are in percent.
void autocontrast(Chain& chain, double dark_cutoff, double light_cutoff);
void box_blur(Chain& chain, float radius_x, float radius_y, int passes);
void pillow_gaussian_blur(Chain& chain, float sigma_x, float sigma_y);
// Each radius must be less than the image's size.
void torch_gaussian_blur(Chain& chain, const double* radii, const double* sigmas);
// `matrix` has six entries if it is affine, and otherwise eight.
void warp(Chain& chain, int width, int height, std::span<const double> matrix, Filter filter,
          Pixel fill);

}  // namespace torchdali::image
