"""Operators that resize, and DALI's rules for the output's size."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch

from torchdali._batches.batch import Batch, Shapes
from torchdali._batches.cache_by_identity import cache_by_identity
from torchdali._batches.layouts import any_picture, spatial_axes
from torchdali._batches.numbers import round_away
from torchdali._batches.op_context import NeedsData
from torchdali._batches.unsized import Unsized
from torchdali._operators.arguments import (
    Bool,
    FloatEach,
    Floats,
    FloatsEach,
    IntEach,
    Ints,
    Kind,
    require,
    widen,
)
from torchdali._operators.declaring import exclusive, operator
from torchdali._operators.resampling import RESAMPLING_DIFFERENCES, RESAMPLING_HINTS, Resampling
from torchdali._operators.windows import Crop, RandomArea
from torchdali._program.chains import BOX

_MODES = ("default", "stretch", "not_larger", "not_smaller")
_ONE_SIZE = exclusive(
    "size", "resize_x resize_y resize_z", "resize_shorter", "resize_longer", needed=True
)


@dataclass(frozen=True)
class Sizing:
    size: FloatsEach = None
    resize_x: FloatEach = None
    resize_y: FloatEach = None
    resize_z: FloatEach = None
    resize_shorter: FloatEach = None
    resize_longer: FloatEach = None
    mode: Annotated[Any, Kind("str", choices=_MODES)] = "default"
    max_size: Floats = None
    roi_start: FloatsEach = None
    roi_end: FloatsEach = None
    roi_relative: Bool = False
    subpixel_scale: Bool = True

    def plan(self, extents: Shapes) -> tuple[Shapes, Any, Any]:
        """The output's sizes, and the window of the input that it shows."""
        low, high = self._region(extents)
        wanted, mode = self._wanted(extents.shape)
        require(np.abs(wanted) < 2**28, "the size", wanted, "finite, and below 2^28")
        is_plain = self.roi_start is None and self.max_size is None and mode == "default"
        if is_plain and not np.count_nonzero((wanted < 1) | (wanted != np.rint(wanted))):
            return wanted.astype(np.int64), low, high  # The usual case, and a third of the work.
        exact = self._complete(np.abs(wanted), np.abs(high - low), mode)
        flips = (wanted < 0) != (high < low)
        if mode in ("default", "stretch"):  # In DALI, only an axis whose size is given can flip.
            flips &= wanted != 0
        low, high = np.minimum(low, high), np.maximum(low, high)
        low, high = np.where(flips, high, low), np.where(flips, low, high)
        sizes = np.maximum(round_away(exact), 1)
        if self.subpixel_scale:  # The window gives way, about its centre, and the scale stays.
            centre, stretch = (low + high) / 2, sizes / exact
            low, high = centre + (low - centre) * stretch, centre + (high - centre) * stretch
        return sizes, low, high

    @cache_by_identity
    def in_advance(self, count: int) -> tuple[Any, str]:
        """The wanted sizes and the mode, if the engine can do the rest by itself."""
        wanted, mode = self._wanted((count, 2))
        has_limits = any(own is not None for own in (self.roi_start, self.roi_end, self.max_size))
        if has_limits or not self.subpixel_scale or not 1 <= wanted.min() <= wanted.max() < 2**28:
            raise NeedsData
        return wanted, mode

    def _region(self, extents: Shapes) -> tuple[Any, Any]:
        if (self.roi_start is None) != (self.roi_end is None):
            raise ValueError("roi_start and roi_end must be given together")
        if self.roi_start is None:
            return np.zeros(extents.shape, order="F"), extents.astype(np.float64)
        unit = extents if self.roi_relative else np.float64(1)
        low = widen(self.roi_start, extents.shape[1], "roi_start") * unit
        high = widen(self.roi_end, extents.shape[1], "roi_end") * unit
        return low, np.where(np.abs(high - low) < 1e-3, low + 1e-3, high)

    def _wanted(self, shape: tuple[int, ...]) -> tuple[Any, str]:
        wanted = np.zeros(shape, np.float32, "F")
        for side, mode in (
            (self.resize_shorter, "not_smaller"),
            (self.resize_longer, "not_larger"),
        ):
            if side is not None:
                if self.mode not in ("default", mode):
                    raise ValueError(f"resize_shorter and resize_longer exclude mode={self.mode!r}")
                return wanted + side[:, None], mode
        if self.size is not None:
            return widen(self.size, shape[1], "size"), self.mode
        for axis, side in enumerate((self.resize_z, self.resize_y, self.resize_x)[-shape[1] :]):
            if side is not None:
                wanted[:, axis] = side
        return wanted, self.mode

    def _complete(self, wanted: Any, spans: Any, mode: str) -> Any:
        """Zero stands for a size that was not given."""
        given, scales = wanted > 0, wanted / spans
        most = np.inf
        if self.max_size is not None:
            most = widen(np.array([self.max_size]), spans.shape[1], "max_size")
        if mode in ("default", "stretch"):
            counts = np.maximum(given.sum(1, keepdims=True), 1)
            average = np.where(given, scales, 1).prod(1, keepdims=True) ** (1 / counts)
            exact = np.minimum(
                np.where(given, wanted, spans * (average if mode == "default" else 1)), most
            )
        else:
            if mode == "not_smaller":
                scale = scales.max(1, keepdims=True)
            else:
                scale = np.where(given, scales, np.inf).min(1, keepdims=True)
            scale = np.where(given.any(1, keepdims=True), scale, 1)
            exact = spans * np.minimum(scale, (most / spans).min(1, keepdims=True))
        return exact.astype(np.float32)


@operator(
    "resize",
    (*RESAMPLING_HINTS, "image_type"),
    outputs=lambda given: 2 if given.get("save_attrs") else 1,
    check=_ONE_SIZE,
    differences=RESAMPLING_DIFFERENCES,
)
def resize(data: Batch, *, sizing: Sizing, how: Resampling, save_attrs: Bool = False) -> Any:
    """Resizes images, sequences or volumes. With `save_attrs` it also gives the input's sizes."""
    if isinstance(data, Unsized) and not save_attrs:
        return data.sized_by(*how.in_advance(*sizing.in_advance(len(data))))
    data = any_picture(data)
    extents = data.shapes[:, spatial_axes(data)]
    resized = how.apply(data, *sizing.plan(extents))
    if not save_attrs:
        return resized
    return resized, Batch.of_dense(torch.from_numpy(extents).int()).to(data.device)


@operator(
    "resize_crop_mirror",
    RESAMPLING_HINTS,
    old_names=("fast_resize_crop_mirror",),
    check=_ONE_SIZE,
    differences=f"{RESAMPLING_DIFFERENCES} `mirror` means the same axes in every layout.",
)
def resize_crop_mirror(
    data: Batch, *, sizing: Sizing, how: Resampling, where: Crop, mirror: IntEach = 0
) -> Batch:
    """Resizes, crops and flips. `mirror` adds 1 for across, 2 for down and 4 for in depth."""
    data = any_picture(data)
    full, low, high = sizing.plan(data.shapes[:, spatial_axes(data)])
    starts, sizes = where.window(full)
    scales = (high - low) / full
    low, high = low + starts * scales, low + (starts + sizes) * scales
    flips = mirror[:, None] >> np.arange(full.shape[1])[::-1] & 1
    return how.apply(data, sizes, np.where(flips, high, low), np.where(flips, low, high))


@cache_by_identity
def _for_each(size: list[int], count: int) -> Shapes:
    sizes = np.repeat(widen(np.array([size]), 2, "size"), count, 0)
    require(sizes > 0, "size", sizes, "positive")
    return sizes


@operator("random_resized_crop", RESAMPLING_HINTS, random=True, differences=RESAMPLING_DIFFERENCES)
def random_resized_crop(data: Batch, *, size: Ints, where: RandomArea, how: Resampling) -> Batch:
    """Resizes a window of random area, aspect and position to `size`."""
    data = any_picture(data)
    axes = spatial_axes(data)
    if len(axes) != 2:
        raise ValueError(f"it takes images and sequences, got the layout {data.layout!r}")
    sizes = _for_each(size, len(data))
    if isinstance(data, Unsized):
        chosen = data.then(where.drawing(len(data)))
        return chosen.sized_by(*how.in_advance(sizes, "stretch", BOX))
    starts, spans = where.window(data.shapes[:, axes])
    return how.apply(data, sizes, starts, starts + spans)
