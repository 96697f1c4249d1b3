"""DALI's resampling: any window of the input, filtered an axis at a time."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from torchdali._dali.data.algorithms.sampling import filter_axes
from torchdali._dali.data.batch import Batch, Shapes
from torchdali._dali.data.cache_by_identity import cache_by_identity
from torchdali._dali.data.clips import narrowed, pending_clips
from torchdali._dali.data.enums import DALIInterpType as Filter
from torchdali._dali.data.images import as_images
from torchdali._dali.data.layouts import spatial_axes
from torchdali._dali.data.numbers import converted, own_type_or_float
from torchdali._dali.data.op_context import CPU
from torchdali._dali.ops.arguments import Bool, DType, InterpEach, require
from torchdali._dali.ops.fusion import Misfit, Question
from torchdali._dali.ops.image.cropping import flipped
from torchdali._io.blocking_pool import upload
from torchdali._program import operations as ops
from torchdali._program.columns import Words, column

RESAMPLING_HINTS = ("minibatch_size", "temp_buffer_hint")
RESAMPLING_DIFFERENCES = (
    "uint8 images with a linear or nearest filter are rounded between the two axes, so they may "
    "differ from DALI's by one level. A Gaussian tap on the very edge of its window, which weighs "
    "1.8%, is taken on the low side; DALI's rounding takes either side, or both. With a nearest "
    "filter on only some axes, it shows the window that was asked for, which DALI misplaces. "
    "There, and in a `tensor_resize` that keeps the height, INTERP_NN may take the other of two "
    "equally near pixels."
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
# Bytes are rounded between the axes if a batch uses only these filters.
_IN_BYTES = Filter.INTERP_NN, Filter.INTERP_LINEAR, Filter.INTERP_TRIANGULAR
_FEW_WEIGHTS = 1 << 13  # The host makes these in less time than it takes to launch the kernels.
_PASS_COSTS = 21, 20, 22  # DALI's estimates for an element: in depth, down and across.
_IS_IN_FLOATS = np.array([filter not in _IN_BYTES for filter in _SHAPES])
Edges = NDArray[np.float64] | Shapes  # Of windows: [samples, axes].
_WINDOW = "left", "top", "across", "down"


@dataclass(frozen=True)
class Resampling:
    interp_type: InterpEach | None = None
    mag_filter: InterpEach | None = None
    min_filter: InterpEach | None = None
    antialias: Bool = True
    dtype: DType | None = None

    def apply(self, data: Batch, sizes: Shapes, low: Edges, high: Edges) -> Batch:
        """Maps the window from `low` to `high` onto `sizes`. A window that runs backwards flips."""
        dtype, axes = own_type_or_float(data, self.dtype), spatial_axes(data)
        data = narrowed(data)
        if not data.sizes.all():
            return self._with_empty_samples(data, sizes, low, high)
        magnifying = self._filter(self.mag_filter)
        changes = (low != 0) | (high != sizes) | (sizes != data.shapes[:, axes[0] : axes[-1] + 1])
        changes |= magnifying == int(Filter.INTERP_GAUSSIAN)
        if not np.count_nonzero(changes):
            return converted(data, dtype)
        require(np.isfinite(low) & np.isfinite(high), "the region", high, "finite")
        origins, spans = np.minimum(low, high).astype(np.float32), np.abs(high - low)
        scales = (spans / sizes).astype(np.float32)
        filters = np.where(scales > 1, self._filter(self.min_filter), magnifying)
        if dtype == torch.uint8 and (images := as_images(data) or pending_clips(data)):
            window = *low.T[::-1], *(high - low).T[::-1]
            # Sequences that are no program are resampled in floats too.
            in_floats = data.layout == "FHWC" or _IS_IN_FLOATS[filters].any()
            return images.then(
                self._nodes(len(data), *sizes.T[::-1], *window, in_floats=in_floats), sizes
            )
        radii = _RADII[filters] * (np.maximum(scales, 1) if self.antialias else np.float32(1))
        changed = np.flatnonzero(changes.any(0)).tolist()
        nearest = None
        if not radii.all():
            nearest = _nearest_inputs(data.shapes[:, axes], sizes, low, high)[changed]
        columns: list[NDArray[Any]] = [
            v[:, changed].T for v in (sizes, filters, origins, scales, radii)
        ]
        data = _resample(data, [axes[k] for k in changed], dtype, nearest, *columns)
        if not np.count_nonzero(high < low):
            return converted(data, dtype)
        names = [data.layout[axis] for axis in axes]
        return flipped(converted(data, dtype), dict(zip(names, (high < low).T, strict=True)))

    def _with_empty_samples(self, data: Batch, sizes: Shapes, low: Edges, high: Edges) -> Batch:
        shapes, rows = data.shapes.copy(), np.flatnonzero(data.sizes)
        shapes[:, spatial_axes(data)] = sizes
        is_possible = (data.sizes > 0) | (shapes == 0).any(1)
        require(is_possible, "the input's shape", data.shapes, "free of zeros")
        if not len(rows):
            return Batch.empty(shapes, self.dtype or data.dtype, data.device, data.layout)
        filters = {
            name: getattr(self, name) for name in ("interp_type", "mag_filter", "min_filter")
        }
        how = replace(self, **{name: own[rows] for name, own in filters.items() if own is not None})
        others = Batch(data.data, data.shapes[rows], data.layout)
        made = how.apply(others, sizes[rows], low[rows], high[rows])
        return data.passing_info_to(Batch(made.data, shapes, data.layout))

    def may_be_nearest(self) -> NDArray[np.bool_]:
        """For each sample, or for all."""
        first, second = (np.ravel(self._filter(own)) for own in (self.min_filter, self.mag_filter))
        return np.asarray((first == Filter.INTERP_NN) | (second == Filter.INTERP_NN))

    @cache_by_identity
    def of_drawn_window(self, count: int, sizes: Shapes | None) -> Words:
        """Nodes that take the window from the stack, and without `sizes` the new size too."""
        in_floats = _IS_IN_FLOATS[self._filter(self.min_filter)].any()
        drawn = ("width", "height", *_WINDOW) if sizes is None else _WINDOW
        width, height = (0, 0) if sizes is None else sizes.T[::-1]
        return self._nodes(count, width, height, 0, 0, 0, 0, in_floats=in_floats, drawn=drawn)

    def _nodes(
        self, count: int, *geometry: ArrayLike, in_floats: ArrayLike, drawn: tuple[str, ...] = ()
    ) -> Words:
        filters = (np.ravel(self._filter(own)) for own in (self.min_filter, self.mag_filter))
        how = *filters, self.antialias, in_floats
        return column(count, ops.resize_window, *geometry, *how, drawn=drawn)

    def _filter(self, own: NDArray[np.int64] | None) -> NDArray[np.int64] | Filter:
        chosen = self.interp_type if own is None else own
        if chosen is None:
            return Filter.INTERP_LINEAR
        require((chosen >= 0) & (chosen < len(_SHAPES)), "the filter", chosen, "a DALIInterpType")
        return chosen[:, None]


def resampling_misfit(question: Question) -> Misfit | None:
    """For unsized images, whether a batch is resampled in floats must not depend on their sizes."""
    given = [name for name in ("min_filter", "mag_filter") if question.has(name)]
    if not question.images.is_sized and given:
        kinds = []
        for name in ("min_filter", "mag_filter"):
            source = name if name in given else "interp_type"
            filters = question.rows(source) if question.has(source) else np.array([[_IN_BYTES[1]]])
            kinds.append(~np.isin(filters, _IN_BYTES))
        if all(map(len, kinds)) and (kinds[0] | kinds[1]).any() != (kinds[0] & kinds[1]).any():
            return Misfit(
                "only one of its two filters is linear, triangular or nearest, so its rounding "
                "depends on the files' sizes",
                "give one interp_type in place of min_filter and mag_filter",
                given[0],
            )
    return question.type_misfit()


def _skipped_by_dali(extents: Shapes, sizes: Shapes, low: Edges, high: Edges) -> Shapes:
    """As `skipped_by_dali` in csrc/program/resizing.cpp, and for volumes too."""
    starts, ends = (np.float32(pick(low, high)) for pick in (np.minimum, np.maximum))
    firsts: Shapes = np.floor(starts).clip(0, extents).astype(np.int64)
    if not np.count_nonzero(firsts):
        return firsts
    counts = np.ceil(ends + np.float32(1)).clip(0, extents) - firsts
    orders = np.array(list(itertools.permutations(reversed(range(rank := sizes.shape[1])))))
    costs = np.zeros((len(orders), len(sizes)))
    for cost, order in zip(costs, orders, strict=True):
        shapes = counts.astype(np.float64)
        for axis in order:
            shapes[:, axis] = sizes[:, axis]
            cost += _PASS_COSTS[axis - rank] * shapes.prod(1)
    firsts[np.arange(len(sizes)), orders[costs.argmin(0), 0]] = 0
    return firsts


def _nearest_inputs(extents: Shapes, sizes: Shapes, low: Edges, high: Edges) -> NDArray[np.int32]:
    """[axes, samples, outputs], as `walk_nearest_as_dali` in csrc/kernels/image/float_weights.h."""
    starts, ends, counts = (v.T[..., None].astype(np.float32) for v in (low, high, sizes))
    scales, numbers = (ends - starts) / counts, np.arange(sizes.max())
    skipped = _skipped_by_dali(extents, sizes, low, high).T[..., None]
    places = (starts - skipped.astype(np.float32)) + (numbers + 0.5).astype(np.float32) * scales
    places[:-1, :, 1:] = scales[:-1]
    places[:-1] = places[:-1].cumsum(2)
    if np.count_nonzero(scales < 0):
        backwards = (sizes.T[..., None] - 1 - numbers).clip(0)
        places = np.where(scales < 0, np.take_along_axis(places, backwards, 2), places)
    return places.clip(0, 2**30).astype(np.int32) + skipped.astype(np.int32)


def _resample(
    data: Batch,
    axes: list[int],
    dtype: torch.dtype,
    nearest: NDArray[np.int32] | None,
    sizes: Shapes,
    filters: NDArray[np.int64],
    origins: NDArray[np.float32],
    scales: NDArray[np.float32],
    radii: NDArray[np.float32],
) -> Batch:
    """Resamples what is no uint8 image, with the arithmetic of csrc/kernels/image/float_weights.h.

    The arrays are [axes, samples]. All weights are made at once, as launches cost the most.
    """
    taps = np.maximum(np.ceil(2 * radii), 1).astype(np.int64)
    size, most_taps = int(sizes.max()), int(taps.max())
    if nearest is not None:
        nearest = nearest[..., :size]
        if not radii.any():
            ones = torch.ones((*nearest.shape, 1), dtype=torch.float32, device=data.device)
            return filter_axes(data, axes, ones, taps, dtype, (data.constant(nearest), sizes))
    table, middles, halves = _tables()
    device = CPU if sizes.size * size * most_taps <= _FEW_WEIGHTS else data.device
    rows = origins, scales, radii, taps, middles[filters], halves[filters]
    origin, scale, radius, count, middle, half = upload(
        torch.from_numpy(np.array(rows, np.float32)[..., None, None]), device
    ).unbind()
    halfway = torch.arange(0.5, max(size, most_taps), dtype=torch.float32, device=device)
    centres = origin + halfway[:size, None] * scale
    firsts = (centres - 0.5 - radius).ceil_()
    numbers = halfway[:most_taps]
    places = (firsts + numbers - centres).div_(radius).mul_(half).clamp_(-half - 1, half + 1)
    starts = firsts[..., 0].clamp(-(2**30), 2**30).int()
    if nearest is not None:
        places.masked_fill_(radius == 0, 0)
        chosen = upload(torch.from_numpy(np.ascontiguousarray(nearest)), device)
        starts = torch.where(radius[..., 0] == 0, chosen, starts)
    below = places.floor()
    low, high = upload(torch.from_numpy(table), device)[(below + middle).long()].unbind(-1)
    weights = torch.lerp(low, high, places - below) * (numbers < count)
    weights = upload((weights / weights.sum(-1, keepdim=True)).contiguous(), data.device)
    starts = upload(starts.contiguous(), data.device)
    return filter_axes(data, axes, weights, taps, dtype, (starts, sizes))


@functools.cache
def _tables() -> tuple[NDArray[np.float32], NDArray[np.int64], NDArray[np.int64]]:
    """All filters' values, each beside the next; where each filter's centre is; and its radius."""
    halves = np.array([intervals // 2 for _, _, intervals in _SHAPES.values()])
    values = [
        np.pad(shape(torch.arange(-half, half + 1.0, device="cpu").float() / half).numpy(), 2)
        for (shape, _, _), half in zip(_SHAPES.values(), halves.tolist(), strict=True)
    ]
    line = np.concatenate(values)
    return np.stack([line[:-1], line[1:]], 1), (2 * halves + 5).cumsum() - halves - 3, halves
