"""Arguments that choose a window of each sample, which decoders and other operators share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from torchdali._dali.data.array_types import FloatArray, IntArray, NumberArray
from torchdali._dali.data.batch import Batch, Shapes
from torchdali._dali.data.cache_by_identity import cache_by_identity
from torchdali._dali.data.layouts import any_picture, axes_of
from torchdali._dali.data.numbers import round_away
from torchdali._dali.data.op_context import op_context
from torchdali._dali.ops.arguments import (
    Bool,
    FloatEach,
    Floats,
    FloatsEach,
    Int,
    IntsEach,
    Kind,
    Text,
    require,
)
from torchdali._program import operations as ops
from torchdali._program.columns import Words, column, fields_of
from torchdali._runtime.native import evaluate

Window = tuple[Shapes, Shapes]  # Starts and sizes.


@dataclass(frozen=True)
class Crop:
    crop: FloatsEach | None = None
    crop_d: FloatEach | None = None
    crop_h: FloatEach | None = None
    crop_w: FloatEach | None = None
    crop_pos_x: FloatEach = 0.5
    crop_pos_y: FloatEach = 0.5
    crop_pos_z: FloatEach = 0.5
    rounding: Annotated[str, Kind("str", choices=("round", "truncate"))] = "round"

    def wanted(self, count: int, rank: int) -> tuple[Shapes, FloatArray]:
        """The sizes, zero where none is given, and the positions."""
        sizes = np.zeros((count, rank), np.int64, "F")
        separate = (self.crop_d, self.crop_h, self.crop_w)
        if self.crop is not None:
            if any(size is not None for size in separate):
                raise ValueError("crop excludes crop_d, crop_h and crop_w")
            if not 1 <= self.crop.shape[1] <= rank:
                raise ValueError(f"crop={self.crop[0].tolist()} does not fit {rank} spatial axes")
            sizes[:, -max(self.crop.shape[1], 2) :] = self.crop
        elif (self.crop_h is None) != (self.crop_w is None):
            raise ValueError("crop_h and crop_w must be given together")
        elif self.crop_d is not None and rank < 3:
            raise ValueError("crop_d needs volumes")
        for axis, size in enumerate(separate[-rank:]):
            if size is not None:
                sizes[:, axis] = size
        places = np.array((self.crop_pos_z, self.crop_pos_y, self.crop_pos_x)[-rank:]).T
        require((places >= 0) & (places <= 1), "the crop position", places, "between 0 and 1")
        return sizes, places

    def window(self, extents: Shapes) -> Window:
        """Within the spatial extents, of which there are two or three."""
        sizes, places = self.wanted(*extents.shape)
        sizes = np.where(sizes > 0, sizes, extents)
        if not np.count_nonzero(room := extents - sizes):
            return room, sizes
        exact = places * room
        return round_away(exact) if self.rounding == "round" else exact.astype(np.int64), sizes


@dataclass(frozen=True)
class RandomArea:
    random_area: Floats = (0.08, 1.0)
    random_aspect_ratio: Floats = (3 / 4, 4 / 3)
    num_attempts: Int = 10

    def drawing(self, count: int) -> Words:
        """Nodes that leave each image's window on the stack."""
        nodes = self._drawing_without_key(count).copy()
        fields_of(nodes, ops.draw_window)["key"] = op_context().native_key()
        return nodes

    @cache_by_identity
    def _drawing_without_key(self, count: int) -> Words:
        limits = *self._range("random_area"), *self._range("random_aspect_ratio"), self.num_attempts
        return column(count, ops.draw_window, *limits, 0, np.arange(count))

    def window(self, extents: Shapes) -> Window:
        """Within heights and widths."""
        require(extents > 0, "the input's shape", extents, "free of zeros")
        found = evaluate(extents[:, ::-1], self.drawing(len(extents)), numbers=4)
        windows = found[:, 2:].astype(np.int64)
        return windows[:, 1::-1], windows[:, :1:-1]

    def _range(self, name: str) -> tuple[float, float]:
        bounds = list(getattr(self, name))
        if (
            len(bounds) not in (1, 2)
            or not 0 <= bounds[0] <= bounds[-1]
            or not 0 < bounds[-1] < np.inf
        ):
            raise ValueError(f"{name} must be a rising pair of positive numbers, got {bounds}")
        return max(bounds[0], 1e-9), bounds[-1]


@dataclass(frozen=True)
class Slice:
    start: IntsEach | None = None
    rel_start: FloatsEach | None = None
    end: IntsEach | None = None
    rel_end: FloatsEach | None = None
    shape: IntsEach | None = None
    rel_shape: FloatsEach | None = None
    axes: IntsEach | None = None
    axis_names: Text | None = None
    normalized_anchor: Bool = True
    normalized_shape: Bool = True

    def window(self, data: Batch, anchor: Batch | None, shape: Batch | None) -> Window:
        """Over all axes."""
        rows, axes = np.arange(len(data))[:, None], self._axes(data)
        extents = data.shapes[rows, axes]
        starts, ends = {"start": self.start, "rel_start": self.rel_start}, {}
        for name in ("end", "rel_end", "shape", "rel_shape"):
            ends[name] = getattr(self, name)
        if anchor is not None:
            if shape is None or any(v is not None for v in (*starts.values(), *ends.values())):
                raise ValueError("give both the anchor and the shape as inputs, or neither")
            floats = anchor.dtype.is_floating_point
            starts = {"rel_" * (floats and self.normalized_anchor) + "start": anchor.numpy()}
            ends = {"rel_" * (floats and self.normalized_shape) + "shape": shape.numpy()}
        # Halves round as in DALI, which scales arguments in float32, and the rest in float64.
        units = extents.astype(np.float32 if anchor is None else np.float64)
        _, low = _absolute(starts, units, 0)
        name, high = _absolute(ends, units, extents)
        if self.rel_shape is not None and self.rel_start is not None:
            exact = extents.astype(np.float64)
            high = self.rel_start * exact + self.rel_shape * exact - low
        high, low = _whole(high + low if name.endswith("shape") else high), _whole(low)
        first, sizes = np.zeros(data.shapes.shape, np.int64), data.shapes.copy()
        first[rows, axes], sizes[rows, axes] = low, high - low
        require(sizes >= 0, "the shape of the slice", sizes, "free of negative extents")
        return first, sizes

    def _axes(self, data: Batch) -> IntArray:
        if self.axes is not None and self.axis_names is None:
            within = (self.axes >= -data.ndim) & (self.axes < data.ndim)
            require(within, "axes", self.axes, f"within the {data.ndim} of the data")
            return self.axes % data.ndim if self.axes.size else np.arange(data.ndim)[None]
        if self.axis_names == "":
            return np.arange(data.ndim)[None]
        if not data.layout:
            data = any_picture(data) if 1 < data.ndim < 5 else data
        if self.axis_names is None and not data.layout:
            return np.array([axes_of(data, [1, 0], None)])
        return np.array([axes_of(data, None, self.axis_names or "WH")])


def _absolute(
    alternatives: Mapping[str, NumberArray | None],
    extents: NDArray[Any],
    default: IntArray | int,
) -> tuple[str, NumberArray | int]:
    given = {name: values for name, values in alternatives.items() if values is not None}
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} exclude each other")
    for name, values in given.items():
        values = values.reshape(len(extents), -1)
        if values.shape[1] != extents.shape[1]:
            raise ValueError(f"{name} has {values.shape[1]} values for {extents.shape[1]} axes")
        values = values * extents if name.startswith("rel_") else values
        return name, values.astype(np.int64 if values.dtype.kind == "i" else np.float64)
    return "", default


def _whole(places: NumberArray | int) -> NumberArray | int:
    return places if isinstance(places, int) or places.dtype.kind == "i" else round_away(places)
