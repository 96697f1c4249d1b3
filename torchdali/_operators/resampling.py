"""DALI's resampling: any window of the input, filtered an axis at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from torchdali._batches.batch import Batch, Shapes
from torchdali._batches.enums import DALIInterpType as Filter
from torchdali._batches.images import as_images
from torchdali._batches.layouts import spatial_axes
from torchdali._batches.numbers import round_away
from torchdali._batches.sampling import filter_axis
from torchdali._batches.unsized import Unsized
from torchdali._batches.workbench import NeedsData
from torchdali._engine.steps import Axis, Kind
from torchdali._operators.arguments import Bool, DType, InterpEach, require
from torchdali._operators.cropping import converted, flipped

RESAMPLING_HINTS = ("minibatch_size", "temp_buffer_hint")
RESAMPLING_DIFFERENCES = (
    "uint8 images with a linear or nearest filter are rounded between the two axes, so they may "
    "differ from DALI's by one level."
)


def _cubic(x: torch.Tensor) -> torch.Tensor:
    x = 2 * x.abs()
    return torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)


# Each filter's shape on [-1, 1], its radius when it does not shrink, and the number of intervals in
# which DALI tabulates it.
_SHAPES: dict[int, tuple[Callable[[torch.Tensor], torch.Tensor], int, int]] = {
    Filter.INTERP_NN: (torch.ones_like, 0, 2),
    Filter.INTERP_LINEAR: (lambda x: 1 - x.abs(), 1, 2),
    Filter.INTERP_CUBIC: (_cubic, 2, 128),
    Filter.INTERP_LANCZOS3: (lambda x: torch.sinc(3 * x) * torch.sinc(x), 3, 192),
    Filter.INTERP_TRIANGULAR: (lambda x: 1 - x.abs(), 1, 2),
    Filter.INTERP_GAUSSIAN: (lambda x: torch.exp(-4 * x * x), 1, 64),
}
_RADII = np.array([radius for _, radius, _ in _SHAPES.values()], np.float32)
_FUSED = Filter.INTERP_NN, Filter.INTERP_LINEAR, Filter.INTERP_TRIANGULAR
_NATIVE_MODES = {"default": 0, "stretch": 0, "not_smaller": 1, "not_larger": 2}
_IS_FUSED = np.array([filter in _FUSED for filter in _SHAPES])


@dataclass(frozen=True)
class Resampling:
    interp_type: InterpEach = None
    mag_filter: InterpEach = None
    min_filter: InterpEach = None
    antialias: Bool = True
    dtype: DType = None

    def apply(self, data: Batch, sizes: Shapes, low: Any, high: Any) -> Batch:
        """Maps the window from `low` to `high` onto `sizes`. A window that runs backwards flips."""
        dtype, axes = self.dtype or data.dtype, spatial_axes(data)
        if dtype not in (data.dtype, torch.float32):
            raise TypeError(f"dtype must be the input's or FLOAT, got {dtype}")
        require(data.shapes > 0, "the input's shape", data.shapes, "free of zeros")
        require(np.isfinite(low) & np.isfinite(high), "the region", high, "finite")
        origins, spans = np.minimum(low, high).astype(np.float32), np.abs(high - low)
        scales = (spans / sizes).astype(np.float32)
        filters = np.where(scales > 1, self._filter(self.min_filter), self._filter(self.mag_filter))
        radii = _RADII[filters] * (np.maximum(scales, 1) if self.antialias else np.float32(1))
        images = as_images(data) if dtype == torch.uint8 and _IS_FUSED[filters].all() else None
        for k in reversed(range(len(axes))):
            window = origins[:, k], scales[:, k], radii[:, k]
            if images is None:
                made = dtype if k == 0 else torch.float32
                data = _resample(data, axes[k], sizes[:, k], filters[:, k], *window, made)
                continue
            axis = Axis.X if k else Axis.Y
            data = images = images.step(
                Kind.WINDOW, axis, sizes[:, k], *window, sizes=None if k else sizes
            )
        if not np.count_nonzero(high < low):
            return converted(data, dtype)
        names = [data.layout[axis] for axis in axes]
        return flipped(converted(data, dtype), dict(zip(names, (high < low).T, strict=True)))

    def in_advance(self, images: Unsized, wanted: Any, mode: str) -> Batch:
        """The same, for images of unknown sizes and wanted sizes of at least one."""
        filters = self._filter(self.min_filter), self._filter(self.mag_filter)
        if self.dtype not in (None, torch.uint8) or not all(_IS_FUSED[f].all() for f in filters):
            raise NeedsData
        radii = (_RADII[own].reshape(-1) for own in filters)
        number = _NATIVE_MODES[mode]
        images = images.step(Kind.RESIZE_WINDOW, *wanted.T, number, *radii, self.antialias)
        return images if number else images.sized(round_away(wanted))

    def _filter(self, own: Any) -> Any:
        chosen = self.interp_type if own is None else own
        if chosen is None:
            return Filter.INTERP_LINEAR
        require((chosen >= 0) & (chosen < len(_SHAPES)), "the filter", chosen, "a DALIInterpType")
        return chosen[:, None]


def _resample(
    data: Batch,
    axis: int,
    sizes: Any,
    filters: Any,
    origins: Any,
    scales: Any,
    radii: Any,
    dtype: torch.dtype,
) -> Batch:
    taps = np.maximum(np.ceil(2 * radii), 1).astype(np.int64)
    origin, scale, radius, kind = data.constant(
        np.stack([origins, scales, radii, filters]), torch.float32
    )[:, :, None, None]
    outputs = torch.arange(int(sizes.max()), device=data.device)[:, None]
    centres = origin + (outputs + 0.5) * scale
    firsts = torch.where(radius == 0, centres.floor(), (centres - 0.5 - radius).ceil())
    numbers = torch.arange(int(taps.max()), device=data.device)
    offsets = (firsts + numbers + 0.5 - centres) / radius.clamp(min=0.5)
    weights = torch.zeros_like(offsets)
    for chosen in np.unique(filters).tolist():
        weights = torch.where(kind == chosen, _tabulated(chosen, offsets), weights)
    weights *= numbers < (2 * radius).ceil().clamp(min=1)
    weights /= weights.sum(2, keepdim=True)
    starts = firsts[:, :, 0].clamp(-(2**30), 2**30).int().contiguous()
    return filter_axis(data, axis, weights, taps, dtype, (starts, sizes))


def _tabulated(filter: int, offsets: torch.Tensor) -> torch.Tensor:
    shape, _, intervals = _SHAPES[filter]
    half = intervals / 2
    below = (offsets * half).floor()
    low, high = (
        torch.where(node.abs() <= half, shape(node / half), 0) for node in (below, below + 1)
    )
    return torch.lerp(low, high, offsets * half - below)
