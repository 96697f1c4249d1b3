"""Reading and writing through an index: slices, lists of channels, masks and tables."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from torchdali._tracing.arrays import ghosts
from torchdali._tracing.arrays.computing import on_device
from torchdali._tracing.arrays.computing.pointwise import pointwise
from torchdali._tracing.arrays.images import (
    array_from,
    images_of,
    known_picture,
    overwrite,
    set_picture,
    tensor_over,
)
from torchdali._tracing.arrays.interception import records
from torchdali._tracing.arrays.recorders import joining, masking
from torchdali._tracing.arrays.recorders.arithmetic import astype, compute, store
from torchdali._tracing.arrays.recorders.slices import paste, sliced
from torchdali._tracing.arrays.stand_in import (
    DeferredArray,
    handles,
    is_deferred,
    part_of,
    real_of,
    shows_files,
    view_like,
    window_of,
)
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.values import Picture
from torchdali._tracing.tracer import state

_Function = Callable[..., object]
_BASIC = frozenset([slice, int, type(None), type(...)])
_ALL = slice(None)


def _is_basic(key: object) -> bool:
    parts = key if type(key) is tuple else (key,)
    if _BASIC.issuperset(map(type, parts)):
        return True
    return all(type(part) in _BASIC or isinstance(part, np.integer) for part in parts)


@handles(np.ndarray.__getitem__)
def _get(original: _Function, array: DeferredArray, key: object) -> object:
    if not is_deferred(array):
        return NotImplemented
    if not _is_basic(key):
        if (mask := masking.mask_for(array, key)) is not None:
            return masking.selected(array, mask)
        return _frames(array, key) if array.ndim == 4 else _channels(array, key)
    ghost = array._ghost[key]  # type: ignore[call-overload]
    if ghost.size == 0:
        return ghost.copy()
    view = view_like(array, ghost)
    whole = known_picture(array)
    if whole is not None and type(view) is DeferredArray and (part := sliced(whole, key)):
        set_picture(view, part)
    return view


def _frames(clip: DeferredArray, key: object) -> object:
    """For a list of indices along the first axis."""
    if type(key) is np.ndarray and key.ndim == 1 and key.dtype.kind in "iu":
        key = key.tolist()
    if type(key) is not list or not key or not clip._ghost.flags.c_contiguous:
        return NotImplemented
    if not all(type(index) in (int, np.int64) for index in key):
        return NotImplemented
    return joining.stack(None, [view_like(clip, clip._ghost[index]) for index in key], _order="C")


def _channels(array: DeferredArray, key: object) -> object:
    """For a key such as `[..., [2, 1, 0]]`."""
    parts = key if type(key) is tuple else (key,)
    lists = [n for n, part in enumerate(parts) if not (part is ... or _is_all(part))]
    if len(lists) != 1 or (found := images_of(array)) is None or array.ndim != 3:
        return NotImplemented
    place = lists[0]
    chosen = parts[place]
    if type(chosen) is np.ndarray and chosen.shape == (3,):
        chosen = chosen.tolist()
    axis = place if all(part is not ... for part in parts[:place]) else 3 - len(parts) + place
    if type(chosen) not in (list, tuple) or axis != found.axes[0] or array.shape[axis] != 3:
        return NotImplemented
    (image,) = found.images
    if type(image) is not Picture or not all(type(n) is int and -3 <= n < 3 for n in chosen):
        return NotImplemented
    if (picture := pictures.select(image, [n % 3 for n in chosen])) is None:
        return NotImplemented
    small = array._ghost[tuple(_ALL if n == axis else slice(2) for n in range(3))][key]  # type: ignore[call-overload]
    shape = [len(chosen) if n == axis else size for n, size in enumerate(array.shape)]
    return array_from([picture], found.axes, ghosts.enlarged(small, shape))


def _is_all(part: object) -> bool:
    return type(part) is slice and part.start is part.stop is part.step is None


@handles(np.ndarray.__setitem__)
def _set(original: _Function, array: DeferredArray, key: object, value: object) -> object:
    if not is_deferred(array):
        return NotImplemented
    if (type(key) is DeferredArray or type(key) is np.ndarray) and key.dtype == np.bool_:
        if type(value) is np.ndarray and value.shape == (3,) and value.dtype == array.dtype:
            value = tuple(value)  # A colour, as from a palette.
        if isinstance(value, np.ndarray) and (mask := masking.mask_for(array, key)) is not None:
            return _set_selection(array, mask, value)
        return None if store(_through_mask(array, key, value), array) is array else NotImplemented
    if not _is_basic(key):
        return _set_channels(array, key, value)
    ghost = array._ghost[key]  # type: ignore[call-overload]
    if ghost.size == 0:  # numpy checks the shapes, and writes nothing.
        ghost[...] = value._ghost if type(value) is DeferredArray else value
        return None
    if (whole := known_picture(array)) is not None and paste(array, whole, key, value):
        return None
    target = view_like(array, ghost)
    return None if type(target) is DeferredArray and assign(target, value) else NotImplemented


def _set_channels(array: DeferredArray, key: object, value: object) -> object:
    """For `array[..., [0, 2]] = 0`."""
    if type(key) is not tuple or len(key) != 2 or key[0] is not ... or array.shape[2:] != (3,):
        return NotImplemented
    if type(key[1]) not in (list, tuple, np.ndarray) or np.ndim(key[1]) != 1:
        return NotImplemented
    if not isinstance(value, (int, float, np.number)):
        return NotImplemented

    def assigned(values: Array) -> Array:
        values[key] = value
        return values

    return None if store(pointwise(assigned, [array]), array) is array else NotImplemented


def _set_selection(array: DeferredArray, mask: NDArray[np.bool_], values: object) -> object:
    """For `array[mask] = other[mask]`, also with arithmetic on the right."""
    assert isinstance(values, np.ndarray)
    if values.size == 0 and not mask.any():  # numpy checks the shapes, and writes nothing.
        array._ghost[mask] = values
        return None
    if type(values) is not DeferredArray or not shows_files(values):
        return NotImplemented
    cast = astype(None, values, array.dtype, copy=False)
    result = masking.with_values(array, mask, cast) if type(cast) is DeferredArray else None
    return None if store(result, array) is array else NotImplemented


def _through_mask(array: DeferredArray, mask: DeferredArray | Array, value: object) -> object:
    """The array after `array[mask] = value`, for a number or a colour."""
    is_number = isinstance(value, (int, float, np.number))
    if not mask.ndim or mask.shape != array.shape[: mask.ndim]:
        return NotImplemented
    if not (is_number or (_is_colour(value) and array.shape[mask.ndim :] == (3,))):
        return NotImplemented
    is_table = is_number and type(mask) is DeferredArray and mask.ndim == array.ndim
    if is_table and (result := compute(_masked, (array, mask, value), {})) is not NotImplemented:
        return result
    fill = np.empty(() if is_number else 3, array.dtype)
    fill[...] = value  # type: ignore[assignment]
    return on_device.where(mask[(..., *[None] * (array.ndim - mask.ndim))], fill, array)


def _masked(values: Array, mask: NDArray[np.bool_], value: float) -> Array:
    values[mask] = value
    return values


def assign(target: DeferredArray, value: object) -> bool:
    """As `target[...] = value`. False leaves the target as it was."""
    if type(value) is DeferredArray and not is_deferred(value):
        value = real_of(value)
    if type(value) is DeferredArray:
        if value._cell is target._cell and window_of(value) == window_of(target):
            return bool(target._ghost.flags.writeable)  # The last step of `array[key] += 1`.
        if type(source := value._cell.value) is Picture and value._cell is not target._cell:
            source.recording.file.is_piece = True
        cast = astype(None, value, target.dtype, copy=False)
        return type(cast) is DeferredArray and overwrite(target, part_of(cast))
    if type(value) is np.ndarray:
        if value.size > 3 and not shows_files(target) and not _may_get_files(target):
            return False
        if value.dtype == target.dtype:
            return overwrite(target, tensor_over(value))
    elif not isinstance(value, (int, float, np.number)) and not _is_colour(value):
        return False
    cast = np.empty_like(value, target.dtype)
    cast[...] = value  # type: ignore[assignment]
    return overwrite(target, tensor_over(cast))


def _may_get_files(part: DeferredArray) -> bool:
    """Whether it is part of what may become a mosaic. Other canvases are better filled now."""
    canvas, tracer = part._cell.value, state.tracer
    is_part = type(canvas) is Picture and part.size < canvas.numel and part.dtype == np.uint8
    return is_part and tracer is not None and tracer.has_deferred


def _is_colour(value: object) -> bool:
    if not isinstance(value, (tuple, list)) or len(value) != 3:
        return False
    return all(isinstance(level, (int, float, np.number)) for level in value)


@handles(np.ndarray.fill)
def _fill(original: _Function, array: DeferredArray, value: object) -> object:
    is_plain = type(value) is int or (type(value) is float and array.dtype.kind == "f")
    return None if is_plain and is_deferred(array) and assign(array, value) else NotImplemented


@handles(np.copyto)
def _copy_to(original: _Function, dst: DeferredArray, src: object) -> object:
    is_plain = is_deferred(dst) and isinstance(src, np.ndarray) and src.dtype == dst.dtype
    return None if is_plain and assign(dst, src) else NotImplemented


@records("numpy", "take")
def _take(original: _Function, a: object, indices: DeferredArray, **options: object) -> object:
    """`table[image]` gives numpy's own code the stand-in, but this spelling can be seen."""
    if type(a) is not np.ndarray or a.ndim != 1 or options.keys() - {"mode", "axis"}:
        return NotImplemented
    result = pointwise(lambda ramp: original(a, ramp, **options), [indices])
    return NotImplemented if result is None else result
