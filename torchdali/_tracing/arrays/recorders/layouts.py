"""Views and copies, which change where an array's values lie but not what they are."""

import math
import operator
from collections.abc import Callable

import numpy as np

from torchdali._tracing.arrays.images import array_of_picture, known_picture
from torchdali._tracing.arrays.recorders.slices import as_planes
from torchdali._tracing.arrays.stand_in import (
    DeferredArray,
    handles,
    holds_stand_in,
    is_deferred,
    new_array,
    part_of,
    view_like,
    window_of,
)
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.windows import Window, dense
from torchdali._tracing.proxies.memory.writing import copy_of

_Function = Callable[..., object]

_VIEWS = (
    *(np.flip, np.fliplr, np.flipud, np.rot90, np.transpose, np.moveaxis, np.rollaxis, np.swapaxes),
    *(np.expand_dims, np.squeeze, np.broadcast_to, np.atleast_1d, np.atleast_2d, np.atleast_3d),
    *(np.ndarray.transpose, np.ndarray.swapaxes, np.ndarray.squeeze, np.ndarray.view),
)


@handles(*_VIEWS)
def view(original: _Function, array: DeferredArray, *args: object, **kwargs: object) -> object:
    if not is_deferred(array) or holds_stand_in(args, kwargs):
        return NotImplemented
    return view_like(array, original(array._ghost, *args, **kwargs))


@handles(np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit)
def _split(
    original: Callable[..., list[object]], array: DeferredArray, *args: object, **kwargs: object
) -> object:
    if not is_deferred(array) or holds_stand_in(args, kwargs):
        return NotImplemented
    parts = [view_like(array, part) for part in original(array._ghost, *args, **kwargs)]
    return NotImplemented if any(part is NotImplemented for part in parts) else parts


@handles(np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj, np.can_cast)
def _describe(original: _Function, *args: object, **kwargs: object) -> object:
    given = [each._ghost if type(each) is DeferredArray else each for each in args]
    return NotImplemented if holds_stand_in(given, kwargs) else original(*given, **kwargs)


@handles(np.ndarray.__index__, np.ndarray.__bool__)
def _as_number(original: _Function, array: DeferredArray) -> object:
    """numpy tries an index as a number first. For several values these only raise."""
    return original(array._ghost) if array.size > 1 else NotImplemented


def layout_like(array: DeferredArray, order: object) -> Window | None:
    """The layout of a copy in one of numpy's orders."""
    ghost = array._ghost
    if order == "C" or (order in ("K", "A") and ghost.flags.c_contiguous):
        return dense(ghost.shape)
    if order not in ("K", "A", "F"):
        return None
    if order == "A":
        order = "F" if ghost.flags.f_contiguous else "C"
    if order != "K" or ghost.flags.f_contiguous:
        return dense(ghost.shape, None if order == "C" else range(ghost.ndim)[::-1])
    return dense(ghost.shape, window_of(array).order())


def copied(array: DeferredArray, order: object, only_if_needed: bool = False) -> object:
    if not is_deferred(array) or not isinstance(order, str):
        return NotImplemented
    if only_if_needed:
        flags = array._ghost.flags
        is_c, is_f = flags.c_contiguous, flags.f_contiguous
        if order == "K" or (is_c and order in ("C", "A")) or (is_f and order in ("F", "A")):
            return array
    is_in_order = order == "C" or (order == "K" and array._ghost.flags.c_contiguous)
    if is_in_order and (picture := known_picture(array)) is not None:
        return array_of_picture(picture)
    if order == "C" and (planes := as_planes(array)) is not None:
        return new_array(Cell(planes), planes.window)
    if (window := layout_like(array, order)) is None:
        return NotImplemented
    return new_array(Cell(copy_of(part_of(array), window)), window)


@handles(np.ndarray.copy)
def _copy_method(original: _Function, array: DeferredArray, order: object = "C") -> object:
    return copied(array, order)


@handles(np.copy)
def _copy(
    original: _Function, a: DeferredArray, order: object = "K", subok: bool = False
) -> object:
    return copied(a, order)


@handles(np.ndarray.__copy__, np.ndarray.__deepcopy__)
def _standard_copy(original: _Function, array: DeferredArray, memo: object = None) -> object:
    return copied(array, "K")


def _whole_shape(shape: object, size: int) -> tuple[int, ...] | None:
    try:
        given = shape if isinstance(shape, (tuple, list)) else (shape,)
        sizes = tuple(map(operator.index, given))
    except TypeError:
        return None
    if sizes.count(-1) == 1 and (rest := -math.prod(sizes)) > 0:
        sizes = tuple(size // rest if each == -1 else each for each in sizes)
    return sizes if sizes and min(sizes) > 0 and math.prod(sizes) == size else None


@handles(np.reshape)
def _reshape(original: object, a: DeferredArray, shape: object, order: object = "C") -> object:
    if order != "C" or not is_deferred(a) or (sizes := _whole_shape(shape, a.size)) is None:
        return NotImplemented
    # On the ghost, numpy's own copy would cost as much as a real one.
    if not a._ghost.flags.c_contiguous and window_of(a).reshaped(sizes) is None:
        a = a.copy()
    return view_like(a, a._ghost.reshape(sizes))


@handles(np.ndarray.reshape)
def _reshape_method(
    original: object, a: DeferredArray, *shape: object, order: object = "C"
) -> object:
    return _reshape(original, a, shape[0] if len(shape) == 1 else shape, order)


@handles(np.ravel, np.ndarray.ravel, np.ndarray.flatten)
def _ravel(original: _Function, a: DeferredArray, order: object = "C") -> object:
    if order != "C":
        return NotImplemented
    flat = copied(a, "C", only_if_needed=original is not np.ndarray.flatten)
    return flat.reshape(-1) if type(flat) is DeferredArray else NotImplemented


@handles(np.repeat, np.ndarray.repeat)
def _repeat(original: object, a: DeferredArray, repeats: object, axis: object = None) -> object:
    """For an axis of one element, as in making three channels of a grey image."""
    if type(repeats) is not int or type(axis) is not int or not is_deferred(a):
        return NotImplemented
    if repeats < 1 or not -a.ndim <= axis < a.ndim or a.shape[axis] != 1:
        return NotImplemented
    shape = list(a.shape)
    shape[axis] = repeats
    return np.broadcast_to(a, shape).copy()


@handles(np.tile)
def _tile(original: object, A: DeferredArray, reps: object) -> object:
    """For axes of one element."""
    if not is_deferred(A) or not isinstance(reps, (tuple, list)) or len(reps) < A.ndim:
        return NotImplemented
    sizes = (1,) * (len(reps) - A.ndim) + A.shape
    if not all(
        type(n) is int and n > 0 and 1 in (n, size) for n, size in zip(reps, sizes, strict=True)
    ):
        return NotImplemented
    if max(reps) == 1:
        return NotImplemented
    return np.broadcast_to(A, list(map(operator.mul, reps, sizes))).copy()
