"""Resizing along any axes, with ONNX's choices of rounding and alignment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from torchdali._dali.data.array_types import FloatArray
from torchdali._dali.data.batch import Batch, Shapes
from torchdali._dali.data.images import unsized
from torchdali._dali.data.layouts import axes_of
from torchdali._dali.ops.arguments import Bool, Floats, FloatsEach, Ints, Kind, Text, require, widen
from torchdali._dali.ops.declaring import exclusive, operator
from torchdali._dali.ops.fusion import Answer, Misfit, Question
from torchdali._dali.ops.image.resampling import (
    RESAMPLING_DIFFERENCES,
    RESAMPLING_HINTS,
    Resampling,
    resampling_misfit,
)
from torchdali._dali.ops.image.resizing import Sizing, resize_unsized

Reals = NDArray[np.float64]  # [samples, axes]

_MODES = "default", "stretch", "not_larger", "not_smaller"
_ROUNDINGS: dict[str, Callable[[Reals], Reals]] = {
    "round": lambda sizes: np.floor(sizes + 0.5),
    "truncate": np.floor,
    "ceil": np.ceil,
}
_THINNEST_REGION = 1e-3
_NOT_PLAIN = Misfit(
    "it does more than give the images a constant height and width",
    "use resize, or give only whole sizes for the axes 'HW'",
)


@dataclass(frozen=True)
class TensorSizing:
    sizes: FloatsEach | None = None
    scales: FloatsEach | None = None
    axes: Ints | None = None
    axis_names: Text | None = None
    alignment: FloatsEach | None = None
    size_rounding: Annotated[str, Kind("str", choices=tuple(_ROUNDINGS))] = "round"
    mode: Annotated[str, Kind("str", choices=_MODES)] = "default"
    max_size: Floats | None = None
    roi_start: FloatsEach | None = None
    roi_end: FloatsEach | None = None
    roi_relative: Bool = False
    subpixel_scale: Bool = True

    def plan(self, data: Batch, how: Resampling) -> tuple[Shapes, Reals, Reals]:
        """For all axes: the output's sizes, and the start and end of the window that it shows."""
        axes = axes_of(data, self.axes or None, self.axis_names or None) or list(range(data.ndim))
        whole = data.shapes.astype(np.float64)

        def on_axes(name: str, values: FloatArray, others: Reals | float) -> Reals:
            spread = np.empty_like(whole)
            spread[:], spread[:, axes] = others, widen(values, len(axes), name)
            require(~np.isnan(spread), name, spread[:, axes], "numbers")
            return spread

        low, high = np.zeros_like(whole), whole
        if (self.roi_start is None) != (self.roi_end is None):
            raise ValueError("roi_start and roi_end must be given together")
        if self.roi_start is not None and self.roi_end is not None:
            unit = whole if self.roi_relative else 1
            low = on_axes("roi_start", self.roi_start, 0) * unit
            high = on_axes("roi_end", self.roi_end, 1 if self.roi_relative else whole) * unit
        high = np.where(np.abs(high - low) < _THINNEST_REGION, low + _THINNEST_REGION, high)
        if self.scales is None:
            assert self.sizes is not None
            wanted = on_axes("sizes", self.sizes, whole)
        elif self.mode.startswith("not_"):
            raise ValueError(f"scales exclude mode={self.mode!r}")
        else:
            wanted = (on_axes("scales", self.scales, 1) * whole).astype(np.float32)
        limits: Reals | float = np.inf
        if self.max_size:
            limits = on_axes("max_size", np.array([self.max_size], np.float32), np.inf)
        given = np.abs(wanted) * (whole > 0), np.abs(high - low), limits
        exact = self._exact_sizes(*given, np.float32)
        require((exact > 0) & (exact < 2**28), "the size", exact, "positive, and below 2^28")
        sizes = np.maximum(_ROUNDINGS[self.size_rounding](exact), 1)
        low, high = np.where(wanted < 0, high, low), np.where(wanted < 0, low, high)
        if self.subpixel_scale and np.count_nonzero(sizes != exact):
            # As in `plan_resize`, only the nearest pixel needs DALI's last bits.
            in_doubles = self._exact_sizes(*given, np.float64)
            exact = np.where(how.may_be_nearest()[:, None], exact, in_doubles)
            point = 0.5 if self.alignment is None else on_axes("alignment", self.alignment, 0)
            fixed = low + (high - low) * point
            low, high = (end + (end - fixed) * (sizes / exact - 1) for end in (low, high))
        return sizes.astype(np.int64) * (whole > 0), low, np.where(whole > 0, high, 0)

    def _exact_sizes(
        self, wanted: Reals, extents: Reals, limits: Reals | float, precision: type[np.floating]
    ) -> Reals:
        """A size of zero is left to the mode. The axes that are not named count as given."""
        is_given, scales = wanted > 0, (wanted / extents).astype(precision).astype(np.float64)
        if self.mode.startswith("not_"):
            least = scales.min(1, where=is_given, initial=np.inf, keepdims=True)
            zoom = least if self.mode == "not_larger" else scales.max(1, keepdims=True)
            zoom = np.minimum(zoom, (limits / extents).min(1, keepdims=True))
            exact = extents * np.where(is_given.any(1, keepdims=True), zoom, 1)
            exact = np.where(scales == zoom, wanted, exact)
        else:
            if self.mode == "default" and not is_given.all():
                product = scales.prod(1, where=is_given, keepdims=True)
                extents = extents * product ** (1 / np.maximum(is_given.sum(1, keepdims=True), 1))
            exact = np.minimum(np.where(is_given, wanted, extents), limits)
        rounded: Reals = exact.astype(np.float32).astype(np.float64)
        return rounded


def _resized_axes(shapes: Shapes, sizes: Shapes, low: Reals, high: Reals) -> tuple[int, int]:
    """The first axis and the end. As in DALI, there are two at least, and an outer axis that keeps
    its size is left out even if its window is a fraction of an element too wide."""
    changes = ((sizes != shapes) | (np.trunc(low) != 0) | (np.trunc(high) != sizes)).any(0).tolist()
    first, end = 0, len(changes)
    while end - first > 2 and not changes[first]:
        first += 1
    while end - first > 2 and not changes[end - 1]:
        end -= 1
    if end - first > 3:
        raise ValueError(f"it resizes up to three neighbouring axes, got {first} to {end - 1}")
    return first, end


def _tensor_resize_fits(question: Question) -> Answer:
    axes = question.constant("axes")
    is_plain = (
        (question.constant("axis_names") == "HW" or axes in ([0, 1], [-3, -2]))
        and question.constant("mode") in ("default", "stretch")
        and not any(map(question.has, ("max_size", "roi_start", "roi_end")))
    )
    if not is_plain or (size := question.whole_size(["sizes"])) is None:
        return _NOT_PLAIN
    return resampling_misfit(question) or question.images._replace(is_sized=True, size=size)


def _check(given: Mapping[str, object]) -> None:
    exclusive("sizes", "scales", needed=True)(given)
    exclusive("axes", "axis_names")(given)


@operator(
    "tensor_resize",
    RESAMPLING_HINTS,
    old_names=("experimental.tensor_resize",),
    check=_check,
    differences=RESAMPLING_DIFFERENCES,
    fusion=_tensor_resize_fits,
)
def tensor_resize(data: Batch, *, sizing: TensorSizing, how: Resampling) -> Batch:
    """Resizes up to three neighbouring axes of any data, to `sizes` or by `scales`.

    The window makes up for a rounded size, about the point at `alignment`, by default the middle. A
    `mode` that keeps the aspect scales every axis, the channels too.
    """
    if images := unsized(data):
        return resize_unsized(images, Sizing(size=sizing.sizes), how)
    sizes, low, high = sizing.plan(data, how)
    first, end = _resized_axes(data.shapes, sizes, low, high)
    keeps_last = ((sizes == data.shapes) & (low == 0) & (high == sizes))[:, -1].all()
    if (first, data.ndim) == (1, 3) and keeps_last:  # Images may be a program, which is quicker.
        first, end, low[:, 0], high[:, 0] = 0, 2, 0, sizes[:, 0]
    layout = "F" * first + "DHW"[first - end :] + "C" * (data.ndim - end)
    renamed = data if layout == data.layout else data.reshaped(data.shapes, layout)
    resized = how.apply(renamed, sizes[:, first:end], low[:, first:end], high[:, first:end])
    return resized if layout == data.layout else resized.reshaped(resized.shapes, data.layout)
