"""Arithmetic between two images, as in mixup.

While it treats all channels alike, any such arithmetic is a table of all pairs of bytes, which
numpy fills. A table of bytes becomes a step of the engine, and torch looks up any other.
"""

from collections.abc import Sequence

import numpy as np
import torch

from torchdali._program import operations as ops
from torchdali._tracing.arrays.computing.pointwise import Function, are_alike, run_on_ramps
from torchdali._tracing.arrays.computing.tables import rows_of
from torchdali._tracing.arrays.ghosts import TORCH_TYPES
from torchdali._tracing.arrays.images import Axes, array_from, images_of, tensor_over
from torchdali._tracing.arrays.stand_in import (
    DeferredArray,
    new_array,
    part_of,
    window_of,
)
from torchdali._tracing.proxies.graphs import join
from torchdali._tracing.proxies.media import Array, OnArray
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.values import Computed, Picture
from torchdali._tracing.proxies.memory.windows import Window, dense
from torchdali._tracing.proxies.recording import Recording


def _look_up(first: torch.Tensor, second: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    return table[first.long(), second.long()]


def _replay(first: Array, second: Array, table: Array) -> Array:
    places = first.astype(np.uint16) << 8 | second.astype(np.uint16)
    return np.asarray(table.take(places))


class _Mixture(Computed):
    """An image whose value at each place is `table[first, second]`, for two images' bytes there."""

    __slots__ = ("axes", "sources", "table")

    def __init__(self, sources: list[Recording], table: Array, axes: Axes, window: Window) -> None:
        parts = [part_of(array_from([pictures.picture_of(each)], axes, window)) for each in sources]
        arguments = *parts, tensor_over(table)
        super().__init__(window, TORCH_TYPES[table.dtype], _look_up, arguments, {})
        self.sources, self.table, self.axes = sources, table, axes


class _Pairs:
    """Gathers the two images that some arrays are made of."""

    def __init__(self) -> None:
        self.sources: list[Recording] = []
        self.axes: set[Axes] = set()

    def table_for(self, array: DeferredArray) -> Array | None:
        value = array._cell.value
        if type(value) is _Mixture and window_of(array) == value.window:
            self.axes.add(value.axes)
            places = list(map(self._place_of, value.sources))
            return (value.table if places == [0, 1] else value.table.T).copy()
        found = images_of(array)
        if found is None or len(found.axes) != 3 or type(picture := found.images[0]) is not Picture:
            return None
        if picture.table.holds_floats:
            return None
        self.axes.add(found.axes)
        rows = rows_of(picture.table)
        recording: Recording | None = picture.recording
        if picture.patches or rows.tobytes() != rows[0].tobytes() * len(rows):
            recording, rows = pictures.as_recording(picture), np.arange(256, dtype=np.uint8)[None]
        if recording is None:
            return None
        return rows[:1].repeat(256, 0) if self._place_of(recording) else rows[:1].T.repeat(256, 1)

    def _place_of(self, recording: Recording) -> int:
        for place, source in enumerate(self.sources):
            if are_alike(source, recording):
                return place
        self.sources.append(recording)
        return len(self.sources) - 1


def _are_contiguous_and_alike(arrays: Sequence[DeferredArray]) -> bool:
    return all(each.shape == arrays[0].shape and each._ghost.flags.c_contiguous for each in arrays)


def mixed(function: Function, arrays: Sequence[DeferredArray]) -> DeferredArray | None:
    """The function must treat all values alike."""
    if not _are_contiguous_and_alike(arrays):
        return None
    pairs = _Pairs()
    tables = [table for table in map(pairs.table_for, arrays) if table is not None]
    if (len(tables), len(pairs.sources), len(pairs.axes)) != (len(arrays), 2, 1):
        return None
    if (table := run_on_ramps(function, tables)) is None:
        return None
    (axes,), (first, second), window = pairs.axes, pairs.sources, dense(arrays[0].shape)
    if table.dtype != np.uint8:
        return new_array(Cell(_Mixture(pairs.sources, table, axes, window)), window)
    recording = join(first, second, ops.look_up_pairs(table.tobytes()), (OnArray(_replay), table))
    return None if recording is None else array_from([pictures.picture_of(recording)], axes, window)
