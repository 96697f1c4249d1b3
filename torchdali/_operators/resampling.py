"""DALI's resampling: any window of the input, filtered an axis at a time."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from torchdali._batches.batch import Batch, Shapes
from torchdali._batches.cache_by_identity import cache_by_identity
from torchdali._batches.enums import DALIInterpType as Filter
from torchdali._batches.images import as_images
from torchdali._batches.layouts import spatial_axes
from torchdali._batches.numbers import converted, round_away
from torchdali._batches.op_context import CPU, NeedsData
from torchdali._batches.sampling import filter_axes
from torchdali._engine.crew import upload
from torchdali._operators.arguments import Bool, DType, InterpEach, require
from torchdali._operators.cropping import flipped
from torchdali._program import operations as ops
from torchdali._program.columns import column
from torchdali._program.types import Axis, Fit

RESAMPLING_HINTS = ("minibatch_size", "temp_buffer_hint")
RESAMPLING_DIFFERENCES = (
    "uint8 images with a linear or nearest filter are rounded between the two axes, so they may "
    "differ from DALI's by one level. A Gaussian tap on the very edge of its window, which weighs "
    "1.8%, is taken on the low side; DALI's rounding takes either side, or both."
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
_NATIVE_MODES = {"default": Fit.STRETCH} | {fit.name.lower(): fit for fit in Fit}
_FEW_WEIGHTS = 1 << 13  # The host makes these in less time than it takes to launch the kernels.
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
        magnifying = self._filter(self.mag_filter)
        changes = (low != 0) | (high != sizes) | (sizes != data.shapes[:, axes[0] : axes[-1] + 1])
        changes |= magnifying == int(Filter.INTERP_GAUSSIAN)
        if not np.count_nonzero(changes):
            return converted(data, dtype)
        require(np.isfinite(low) & np.isfinite(high), "the region", high, "finite")
        origins, spans = np.minimum(low, high).astype(np.float32), np.abs(high - low)
        scales = (spans / sizes).astype(np.float32)
        filters = np.where(scales > 1, self._filter(self.min_filter), magnifying)
        radii = _RADII[filters] * (np.maximum(scales, 1) if self.antialias else np.float32(1))
        images = as_images(data) if dtype == torch.uint8 and _IS_FUSED[filters].all() else None
        if images is None:
            changed = np.flatnonzero(changes.any(0)).tolist()
            columns = (v[:, changed].T for v in (sizes, filters, origins, scales, radii))
            data = _resample(data, [axes[k] for k in changed], dtype, *columns)
        else:
            for k, axis in ((1, Axis.X), (0, Axis.Y)):
                window = origins[:, k], scales[:, k], radii[:, k]
                data = images = images.step(
                    ops.resample_window, axis, sizes[:, k], *window, sizes=None if k else sizes
                )
        if not np.count_nonzero(high < low):
            return converted(data, dtype)
        names = [data.layout[axis] for axis in axes]
        return flipped(converted(data, dtype), dict(zip(names, (high < low).T, strict=True)))

    @cache_by_identity
    def in_advance(self, wanted: Any, mode: str, drawn: tuple[str, ...] = ()) -> tuple[Any, Any]:
        """The steps that do the same to images of unknown sizes, and the new sizes if known."""
        filters = self._filter(self.min_filter), self._filter(self.mag_filter)
        if self.dtype not in (None, torch.uint8) or not all(_IS_FUSED[f].all() for f in filters):
            raise NeedsData
        number = _NATIVE_MODES[mode]
        arguments = (
            *wanted.T[::-1],
            number,
            *(_RADII[f].reshape(-1) for f in filters),
            self.antialias,
        )
        steps = column(len(wanted), ops.resize_window, *arguments, 0, 0, 0, 0, drawn=drawn)
        return steps, round_away(wanted) if number == Fit.STRETCH else None

    def _filter(self, own: Any) -> Any:
        chosen = self.interp_type if own is None else own
        if chosen is None:
            return Filter.INTERP_LINEAR
        require((chosen >= 0) & (chosen < len(_SHAPES)), "the filter", chosen, "a DALIInterpType")
        return chosen[:, None]


def _resample(
    data: Batch,
    axes: list[int],
    dtype: torch.dtype,
    sizes: Any,
    filters: Any,
    origins: Any,
    scales: Any,
    radii: Any,
) -> Batch:
    """The arrays are [axes, samples]. All weights are made at once, as launches cost the most."""
    taps = np.maximum(np.ceil(2 * radii), 1).astype(np.int64)
    table, middles, halves = _tables()
    reach, nearest = np.maximum(radii, 0.5), radii == 0
    size, most_taps = int(sizes.max()), int(taps.max())
    device = CPU if sizes.size * size * most_taps <= _FEW_WEIGHTS else data.device
    rows = origins, scales, radii, reach, taps, middles[filters], halves[filters], nearest
    origin, scale, radius, reach, count, middle, half, is_nearest = upload(
        torch.from_numpy(np.array(rows, np.float32)[..., None, None]), device
    ).unbind()
    halfway = torch.arange(0.5, max(size, most_taps), dtype=torch.float32, device=device)
    centres = origin + halfway[:size, None] * scale
    firsts = (centres - 0.5 - radius).ceil_()
    if nearest.any():
        firsts = torch.where(is_nearest.bool(), centres.floor(), firsts)
    numbers = halfway[:most_taps]
    places = (firsts + numbers - centres).div_(reach).mul_(half).clamp_(-half - 1, half + 1)
    below = places.floor()
    low, high = upload(torch.from_numpy(table), device)[(below + middle).long()].unbind(-1)
    weights = torch.lerp(low, high, places - below) * (numbers < count)
    weights = upload((weights / weights.sum(-1, keepdim=True)).contiguous(), data.device)
    starts = upload(firsts[..., 0].clamp(-(2**30), 2**30).int().contiguous(), data.device)
    return filter_axes(data, axes, weights, taps, dtype, (starts, sizes))


@functools.cache
def _tables() -> tuple[Any, Any, Any]:
    """All filters' values, each beside the next; where each filter's centre is; and its radius."""
    halves = np.array([intervals // 2 for _, _, intervals in _SHAPES.values()])
    values = [
        np.pad(shape(torch.arange(-half, half + 1.0, device="cpu").float() / half).numpy(), 2)
        for (shape, _, _), half in zip(_SHAPES.values(), halves.tolist(), strict=True)
    ]
    line = np.concatenate(values)
    return np.stack([line[:-1], line[1:]], 1), (2 * halves + 5).cumsum() - halves - 3, halves
