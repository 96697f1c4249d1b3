"""The Gaussian blur."""

import numpy as np
import torch

from torchdali._batches.batch import Batch, Shapes
from torchdali._batches.images import SymbolicImages, as_images
from torchdali._batches.sampling import filter_axes
from torchdali._operators.arguments import DType, FloatsEach, IntsEach, require, widen
from torchdali._operators.declaring import operator
from torchdali._program import operations as ops

# The engine's kernel does both axes at once, which wastes more the wider the window is.
_WIDEST_FUSED_RADIUS = 16


def _for_the_engine(data: Batch, radii: Shapes) -> SymbolicImages | None:
    if data.layout != "HWC" or radii.max() > _WIDEST_FUSED_RADIUS:
        return None
    return None if np.count_nonzero(radii >= data.shapes[:, :2]) else as_images(data)


@operator("gaussian_blur", per_frame=True)
def gaussian_blur(
    data: Batch, *, sigma: FloatsEach = (0.0,), window_size: IntsEach = (0,), dtype: DType = None
) -> Batch:
    """Blurs along all axes but frames and channels. Either argument may follow from the other."""
    axes = [axis for axis in range(data.ndim) if data.layout[axis : axis + 1] not in ("F", "C")]
    if dtype not in (None, data.dtype, torch.float32):
        raise TypeError(f"dtype must be the input's or FLOAT, got {dtype}")
    sigmas, windows = widen(sigma, len(axes), "sigma"), widen(window_size, len(axes), "window_size")
    require((sigmas >= 0) & (sigmas < 1e5), "sigma", sigmas, "between 0 and 100,000")
    require((windows == 0) | ((windows > 0) & (windows % 2 == 1)), "window_size", windows, "odd")
    require((sigmas > 0) | (windows > 0), "sigma", sigmas, "positive, if there is no window_size")
    radii = np.where(windows > 0, windows // 2, np.ceil(3 * sigmas)).astype(np.int64)
    sigmas = np.where(sigmas > 0, sigmas, (radii - 1) * 0.3 + 0.8)
    if dtype != torch.float32 and (images := _for_the_engine(data, radii)):
        return images.step(ops.torch_gaussian_blur, *radii.T[::-1], *sigmas.T[::-1])
    offsets = np.arange(2 * radii.max(initial=0) + 1) - radii.T[:, :, None]
    bells = np.exp(-0.5 * (offsets / sigmas.T[:, :, None]) ** 2) * (offsets <= radii.T[:, :, None])
    weights = data.constant((bells / bells.sum(2, keepdims=True)).astype(np.float32))
    return filter_axes(data, axes, weights, 2 * radii.T + 1, dtype or data.dtype)
