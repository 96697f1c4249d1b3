"""Crops, slices and flips."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch

from torchdali._batches.batch import Batch, Shapes
from torchdali._batches.cache_by_identity import cache_by_identity
from torchdali._batches.gather import remap
from torchdali._batches.images import pending
from torchdali._batches.layouts import any_picture, channel_axis, spatial_axes
from torchdali._batches.numbers import converted
from torchdali._batches.op_context import NeedsData
from torchdali._batches.signals import Signals, Trimmed
from torchdali._batches.unsized import Unsized
from torchdali._engine.tasks import Border
from torchdali._operators.arguments import DType, Floats, IntEach, Kind
from torchdali._operators.declaring import OLD_DTYPE, operator
from torchdali._operators.windows import Crop, Slice, Window
from torchdali._program import operations as ops
from torchdali._program.columns import column

_BORDERS = {
    "pad": Border.FILL,
    "constant": Border.FILL,
    "edge": Border.CLAMP,
    "clamp": Border.CLAMP,
    "reflect": Border.REFLECT_1001,
    "reflect_1001": Border.REFLECT_1001,
    "reflect_101": Border.REFLECT_101,
    "wrap": Border.WRAP,
}


@dataclass(frozen=True)
class Bounds:
    out_of_bounds_policy: Annotated[
        Any, Kind("str", choices=("error", "trim_to_shape", *_BORDERS))
    ] = "error"
    fill_values: Floats = (0.0,)

    def fit(self, data: Batch, window: Window) -> tuple[Shapes, Shapes, bool]:
        """The window after the policy, and whether it lies within the data."""
        starts, sizes = window
        outside = (starts < 0) | (starts + sizes > data.shapes)
        if not np.count_nonzero(outside):
            return starts, sizes, True
        if self.out_of_bounds_policy == "error":
            row = int(outside.any(1).argmax())
            name = data.source_info[row] if data.source_info else f"sample {row}"
            raise ValueError(
                f"a window of shape {sizes[row].tolist()} at {starts[row].tolist()} lies outside "
                f"{name}, of shape {data.shapes[row].tolist()}; see out_of_bounds_policy"
            )
        if self.out_of_bounds_policy != "trim_to_shape":
            return starts, sizes, False
        ends, starts = (starts + sizes).clip(0, data.shapes), starts.clip(0, data.shapes)
        return starts, ends - starts, True

    def cut(self, data: Batch, window: Window, dtype: torch.dtype | None = None) -> Batch:
        return self.cut_fitted(data, *self.fit(data, window), dtype)

    def cut_fitted(
        self, data: Batch, starts: Shapes, sizes: Shapes, within: bool, dtype: torch.dtype | None
    ) -> Batch:
        if within and not np.count_nonzero(sizes != data.shapes):
            return converted(data, dtype)
        images = pending(data)
        if images and within and sizes.all() and (sizes[:, 2] == data.shapes[:, 2]).all():
            return converted(images.cropped(starts[:, :2], sizes[:, :2]), dtype)
        if within and isinstance(data, Signals):
            return converted(Trimmed(data, starts, sizes), dtype)
        if not within:  # The fill values have the output's type.
            data = converted(data, dtype)
        axis = channel_axis(data) if data.layout else data.ndim - 1
        border = _BORDERS.get(self.out_of_bounds_policy, Border.FILL)
        fill = 0 if within else self.fill_values
        return converted(
            remap(data, sizes, start=starts, border=border, fill=fill, fill_axis=axis), dtype
        )


def spatial_window(data: Batch, chooser: Any, with_frames: bool = False) -> Window:
    """Widens the chooser's window, over the spatial axes, to all axes."""
    axes = [0] * with_frames + spatial_axes(data)
    span = slice(axes[0], axes[-1] + 1)  # They are neighbours in every layout.
    starts, sizes = np.zeros(data.shapes.shape, np.int64, "F"), data.shapes.copy("F")
    starts[:, span], sizes[:, span] = chooser.window(sizes[:, span])
    return starts, sizes


def with_size(data: Batch, where: Crop, bounds: Bounds) -> Batch:
    """Crops images of unknown sizes in advance, after which the same crop changes nothing."""
    if not isinstance(data, Unsized) or bounds.out_of_bounds_policy != "error":
        return data
    return data.sized_by(*_placed_crop(where, len(data)))


@cache_by_identity
def _placed_crop(where: Crop, count: int) -> tuple[Any, Shapes]:
    sizes, places = where.wanted(count, 2)
    if np.count_nonzero(sizes <= 0):
        raise NeedsData
    rounds = where.rounding == "round"
    return column(count, ops.placed_crop, *sizes.T[::-1], *places.T[::-1], rounds), sizes


def flipped(data: Batch, choices: dict[str, Any]) -> Batch:
    """`choices` says, by axis name, which samples are flipped."""
    if images := pending(data):
        return images.flipped(choices.get("H", 0), choices.get("W", 0))
    flips = np.zeros(data.shapes.shape, bool)
    for axis, name in enumerate(data.layout):
        if name in choices:
            flips[:, axis] = choices[name]
    if not np.count_nonzero(flips):
        return data
    return remap(data, data.shapes, start=flips * (data.shapes - 1), step=1 - 2 * flips)


@operator(
    "crop",
    ("image_type",),
    renamed=OLD_DTYPE,
    differences="A depth is refused, not ignored, unless the data are volumes, or FHWC frames.",
)
def crop(data: Batch, *, where: Crop, bounds: Bounds, dtype: DType = None) -> Batch:
    """Cuts a window of a given size, whose position is a share of the room that it has."""
    data = with_size(any_picture(data), where, bounds)
    frames_are_depth = data.layout == "FHWC"
    return bounds.cut(data, spatial_window(data, where, frames_are_depth), dtype)


@operator("slice", ("image_type",), renamed=OLD_DTYPE, host_inputs=(1, 2))
def slice_(
    data: Batch,
    anchor: Batch | None = None,
    shape: Batch | None = None,
    *,
    where: Slice,
    bounds: Bounds,
    dtype: DType = None,
) -> Batch:
    """Cuts a window along any axes (by default width, then height), in pixels or in shares."""
    return bounds.cut(data, where.window(data, anchor, shape), dtype)


@operator("flip")
def flip(
    data: Batch, *, horizontal: IntEach = 1, vertical: IntEach = 0, depthwise: IntEach = 0
) -> Batch:
    """Mirrors along the chosen axes."""
    return flipped(any_picture(data), {"W": horizontal, "H": vertical, "D": depthwise})
