"""Calls that treat all pixels alike. numpy runs each on a ramp of all bytes, to give a table."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from torchdali._tracing.arrays import ghosts
from torchdali._tracing.arrays.images import (
    Axes,
    array_from,
    images_of,
    planes_in,
    real_axes,
    tensor_over,
)
from torchdali._tracing.arrays.stand_in import TORCH_TYPES, DeferredArray, new_array, window_of
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.recording import Recording
from torchdali._tracing.proxies.tables import Table
from torchdali._tracing.proxies.values import AnyImage, Picture, Stack
from torchdali._tracing.proxies.windows import dense

# It gets a real array for each stand-in, and may change those.
Function = Callable[..., object]

_MOST_REMEMBERED = 512


class _Outcome(NamedTuple):
    table: Table
    small: Array  # The result for the ramps, which has the layout of the real one.


_outcomes: dict[Hashable, _Outcome | None] = {}


class _Refused(Exception):
    pass


def pointwise(
    function: Function, arrays: Sequence[DeferredArray], key: Hashable = None
) -> DeferredArray | None:
    """Each value of the result must depend only on its channel, and on the arrays' values there.

    Several arrays must have one shape, and be tables of the same images. With a key, the table is
    remembered.
    """
    found = [images_of(array) for array in arrays]
    if (first := found[0]) is None:
        return None
    shape, axes = arrays[0].shape, first.axes
    *_, rows, columns = real_axes(axes)
    if shape[rows] == 1 or shape[columns] == 1:
        return None  # The ramp would have another layout.
    lists = []
    for array, each in zip(arrays, found, strict=True):
        if each is None or each.axes != axes or array.shape != shape or _is_broadcast(array._ghost):
            return None
        lists.append(each.images)
    call = _Call(function, [array._ghost for array in arrays], axes, key)
    try:
        images = [call.on(*images) for images in zip(*lists, strict=True)]
    except _Refused:
        return None
    return (
        None if call.small is None else array_from(images, axes, ghosts.enlarged(call.small, shape))
    )


def reshaped_pointwise(
    function: Function, array: DeferredArray, key: Hashable
) -> DeferredArray | None:
    """For whole images in any shape, such as rows of pixels. All values must be treated alike."""
    value = array._cell.value
    if type(value) is not Picture and type(value) is not Stack:
        return None
    if array.size != value.numel or not array._ghost.flags.c_contiguous:
        return None
    result = pointwise(function, [new_array(array._cell, value.window)], key)
    if result is None or window_of(result) != value.window:
        return None
    return new_array(result._cell, dense(array.shape))


def _is_broadcast(ghost: Array) -> bool:
    strides = ghost.strides
    return 0 in strides and any(n > 1 and not s for n, s in zip(ghost.shape, strides, strict=True))


class _Call:
    def __init__(self, function: Function, likes: list[Array], axes: Axes, key: Hashable) -> None:
        self._function = function
        self._likes = likes
        self._axes = axes
        self._key = key
        self.small: Array | None = None

    def on(self, first: AnyImage, *others: AnyImage) -> AnyImage:
        if isinstance(first, torch.Tensor):
            if others:
                raise _Refused
            return self._on_values(first)
        tables = [first.table]
        for other in others:
            if type(other) is not Picture or not are_alike(first.recording, other.recording):
                raise _Refused
            if first.patches or other.patches:
                raise _Refused
            tables.append(other.table)
        if (outcome := self._outcome(tables)) is None:
            raise _Refused
        self.small = outcome.small
        return first.with_table(outcome.table, self._on_values)

    def _outcome(self, tables: list[Table]) -> _Outcome | None:
        if any(table.holds_floats for table in tables):
            return None
        ramps = [self._room(like, 16, 16) for like in self._likes]
        key = None
        if self._key is not None:
            key = self._key, self._axes, ramps[0].shape, *tables, *[ramp.strides for ramp in ramps]
            if key in _outcomes:
                return _outcomes[key]
        for ramp, table in zip(ramps, tables, strict=True):
            planes_in(ramp, self._axes)[...] = table.values.numpy()
        try:
            small = self._run(ramps)
            outcome = _Outcome(Table(self._values_in(small)), small)
        except _Refused:
            outcome = None
        if key is not None:
            if len(_outcomes) > _MOST_REMEMBERED:  # The arguments may be random.
                _outcomes.clear()
            _outcomes[key] = outcome
        return outcome

    def _on_values(self, values: torch.Tensor) -> torch.Tensor:
        """For real pixels, as [C, H, W]."""
        room = self._room(self._likes[0], *values.shape[1:])
        planes_in(room, self._axes)[...] = values.numpy()
        return self._values_in(self._run([room]))

    def _room(self, like: Array, height: int, width: int) -> Array:
        """An array whose axes lie in memory as those of the stand-in do."""
        axes, shape = real_axes(self._axes), list(like.shape)
        for axis in axes[: len(self._axes) - 3]:
            shape[axis] = min(shape[axis], 2)
        shape[axes[-2]], shape[axes[-1]] = height, width
        return np.empty_like(like, shape=shape)

    def _run(self, inputs: list[Array]) -> Array:
        if (result := run_on_ramps(self._function, inputs)) is None:
            raise _Refused
        return result

    def _values_in(self, result: Array) -> torch.Tensor:
        planes = planes_in(result, self._axes)
        return tensor_over(planes[(0,) * (planes.ndim - 3)].copy())


def run_on_ramps(function: Function, ramps: Sequence[Array]) -> Array | None:
    """None unless it gives an array of their shape, and of a dtype that a stand-in may have."""
    try:
        # numpy would warn of these only if the image has the byte at fault.
        with np.errstate(divide="raise", over="raise", invalid="raise"):
            result = function(*ramps)
    except Exception:  # The real call will raise it.
        return None
    if type(result) is not np.ndarray or result.dtype not in TORCH_TYPES:
        return None
    return result if result.shape == ramps[0].shape else None


def are_alike(first: Recording | None, second: Recording | None) -> bool:
    """Two reads of one view make two recordings, with the same steps."""
    while first is not second:
        if first is None or second is None or first.file is not second.file:
            return False
        if first.steps != second.steps or first.mode != second.mode:
            return False
        if getattr(first, "second", None) is not getattr(second, "second", None):
            return False
        first, second = first.parent, second.parent
    return True
