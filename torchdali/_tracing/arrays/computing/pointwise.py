"""Calls that treat all pixels alike. numpy runs each on a ramp of all bytes, to give a table."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from torchdali._tracing.arrays import ghosts
from torchdali._tracing.arrays.computing.tables import ArrayTable, rows_of
from torchdali._tracing.arrays.ghosts import TORCH_TYPES
from torchdali._tracing.arrays.images import (
    AS_IMAGE,
    Axes,
    array_from,
    array_of_picture,
    images_of,
    planes_in,
    real_axes,
    tensor_over,
)
from torchdali._tracing.arrays.stand_in import DeferredArray
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory.tables import Table, byte_table
from torchdali._tracing.proxies.memory.values import AnyImage, Patch, Picture
from torchdali._tracing.proxies.recording import Recording

# It gets a real array for each stand-in, and may change those.
Function = Callable[..., object]

_MOST_REMEMBERED = 512


class _Outcome(NamedTuple):
    table: ArrayTable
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
    if (first := images_of(arrays[0])) is None:
        return None
    shape, axes, lists = arrays[0].shape, first.axes, [first.images]
    for array in arrays[1:]:
        if (other := images_of(array)) is None or other.axes != axes or array.shape != shape:
            return None
        lists.append(other.images)
    try:
        call = _Call(function, [array._ghost for array in arrays], axes, key)
        images = list(map(call.on, *lists))
    except _Refused:
        return None
    if (small := call.small) is None:
        return None
    if axes in AS_IMAGE and small.flags.c_contiguous and shape[2:] != (1,):
        assert type(images[0]) is Picture
        return array_of_picture(images[0])
    return array_from(images, axes, ghosts.enlarged(small, shape))


class _Call:
    def __init__(self, function: Function, likes: list[Array], axes: Axes, key: Hashable) -> None:
        self._function = function
        self._likes = likes
        self._axes = axes
        self._key = key
        self.small: Array | None = None
        # No ramp has the layout of a single row or column, or of values that are repeated.
        rows, columns = real_axes(axes)[-2:]
        for like in likes:
            shape, strides = like.shape, like.strides
            if shape[rows] == 1 or shape[columns] == 1:
                raise _Refused
            if 0 in strides and any(n > 1 and not s for n, s in zip(shape, strides, strict=True)):
                raise _Refused

    def on(self, first: AnyImage, *others: AnyImage) -> AnyImage:
        if type(first) is not Picture:
            if others:
                raise _Refused
            assert isinstance(first, torch.Tensor)
            return self._on_values(first)
        if not others and first.table.dtype == torch.uint8 and (picture := self._on_bytes(first)):
            return picture
        tables = [first.table]
        for other in others:
            if type(other) is not Picture or not are_alike(first.recording, other.recording):
                raise _Refused
            if first.patches or other.patches:
                raise _Refused
            tables.append(other.table)
        if any(table.holds_floats for table in tables):
            raise _Refused
        if (outcome := self._outcome(tables)) is None:
            raise _Refused
        self.small = outcome.small
        return first.with_table(outcome.table, self._on_values)

    def _on_bytes(self, picture: Picture) -> Picture | None:
        """What the call makes of every byte serves any table of bytes, so it is seldom run."""
        recording, before, patches, is_interleaved = picture
        if before.holds_floats or not (outcome := self._outcome([byte_table(before.channels)])):
            return None
        table, self.small = outcome
        patches = patches and tuple(
            Patch(rect, _looked_up(table, values)) for rect, values in patches
        )
        if not before.is_identity:
            # Equal tables are one object, so that later calls on them are remembered too.
            key = table, before
            if (known := _outcomes.get(key)) is None:
                known = _Outcome(ArrayTable(table.of_bytes(rows_of(before))), self.small)
                _remember(key, known)
            table = known.table
        return Picture(recording, table, patches, is_interleaved)

    def _outcome(self, tables: list[Table]) -> _Outcome | None:
        ramps = [self._room(like, 16, 16) for like in self._likes]
        key = None
        if self._key is not None:
            key = self._key, self._axes, ramps[0].shape, *tables, *[ramp.strides for ramp in ramps]
            if (known := _outcomes.get(key, key)) is not key:
                return known  # type: ignore[return-value]
        for ramp, table in zip(ramps, tables, strict=True):
            planes_in(ramp, self._axes)[...] = rows_of(table).reshape(-1, 16, 16)
        small, outcome = run_on_ramps(self._function, ramps), None
        if small is not None:
            outcome = _Outcome(ArrayTable(self._planes_of(small).reshape(-1, 256)), small)
        if key is not None:
            _remember(key, outcome)
        return outcome

    def _on_values(self, values: torch.Tensor) -> torch.Tensor:
        """For real pixels, as [C, H, W]."""
        room = self._room(self._likes[0], *values.shape[1:])
        planes_in(room, self._axes)[...] = values.numpy()
        if (result := run_on_ramps(self._function, [room])) is None:
            raise _Refused
        return tensor_over(self._planes_of(result))

    def _room(self, like: Array, height: int, width: int) -> Array:
        """An array whose axes lie in memory as those of the stand-in do."""
        axes, shape = real_axes(self._axes), list(like.shape)
        for axis in axes[: len(self._axes) - 3]:
            shape[axis] = min(shape[axis], 2)
        shape[axes[-2]], shape[axes[-1]] = height, width
        return np.empty_like(like, shape=shape)

    def _planes_of(self, result: Array) -> Array:
        planes = planes_in(result, self._axes)
        return np.array(planes[(0,) * (planes.ndim - 3)], order="C")


def _looked_up(table: ArrayTable, values: torch.Tensor) -> torch.Tensor:
    levels = values.numpy()
    return tensor_over(table.of_bytes(levels.reshape(len(levels), -1)).reshape(levels.shape))


def _remember(key: Hashable, outcome: _Outcome | None) -> None:
    if len(_outcomes) > _MOST_REMEMBERED:  # The arguments may be random.
        _outcomes.clear()
    _outcomes[key] = outcome


# numpy would warn of these only if the image has the byte at fault.
@np.errstate(divide="raise", over="raise", invalid="raise")
def run_on_ramps(function: Function, ramps: Sequence[Array]) -> Array | None:
    """Calls the function on ramps, which are arrays of all 256 byte values.

    None unless it gives an array of their shape, and of a dtype that a stand-in may have.
    """
    try:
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
