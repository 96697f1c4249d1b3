"""Arrays of one colour that wait to see whether a deferred image is pasted into them.

Any other use fills them, which is only the work that was put off, and so is not reported.
"""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from torchdali._tracing.arrays.ghosts import TORCH_TYPES
from torchdali._tracing.arrays.images import (
    Axes,
    array_from,
    array_of_picture,
    images_of,
    possible_axes,
    tensor_over,
)
from torchdali._tracing.arrays.interception import records
from torchdali._tracing.arrays.recorders.layouts import layout_like
from torchdali._tracing.arrays.scopes import may_make_arrays
from torchdali._tracing.arrays.stand_in import (
    DeferredArray,
    handles,
    is_deferred,
    latest,
    new_array,
)
from torchdali._tracing.hooks.pillow import combining
from torchdali._tracing.proxies.graphs import Graph
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.values import Assembly, Picture
from torchdali._tracing.proxies.memory.windows import Window, dense
from torchdali._tracing.proxies.recording import Recording

_Function = Callable[..., Array]
_LEAST_SIDE = 16
_RECENT_ARRAYS = 8
_MOST_ELEMENTS = 1 << 30
_LEVELS = {"zeros": 0, "ones": 1, "empty": 0}
_IMAGE_TYPES = tuple(map(np.dtype, (np.uint8, np.int64, np.float32, np.float64)))


def canvas(window: Window, colour: Array, axes: Axes | None) -> DeferredArray:
    """A stand-in for an array of one colour.

    `colour` has one value or, with the axes of images, one for each channel.
    """
    values = tensor_over(colour)
    if axes is not None:
        *leading, channels, height, width = window.permuted(axes).shape
        if (picture := pictures.filled((channels, height, width), values)) is not None:
            return array_from([picture] * math.prod(leading), axes, window)
    return new_array(Cell(Assembly(window.numel, values.dtype, values)), window)


def _image_axes(shape: object) -> Axes | None:
    """For an image or a batch. A grey one is more often a mask, unless grey images are about."""
    if (type(shape) is not tuple and type(shape) is not list) or not 2 <= len(shape) <= 6:
        return None
    if len(shape) == 2 and type(shape[1]) is int and shape[1] < _LEAST_SIDE:  # As for labels.
        return None
    if not all(isinstance(size, (int, np.integer)) and size > 0 for size in shape):
        return None
    for axes in possible_axes(tuple(shape)):
        *_, channels, rows, columns = axes
        if min(shape[rows], shape[columns]) >= _LEAST_SIDE:  # type: ignore[index]
            is_colour = channels is not None and shape[channels] == 3
            return axes if is_colour or _are_grey_images_about() else None
    return None


def _are_grey_images_about() -> bool:
    values = (array._cell.value for array in latest(_RECENT_ARRAYS))
    return any(
        type(each) is Picture and each.table.channels == 1 and each.files() for each in values
    )


def _colour(fill: object, dtype: object, has_channels_last: bool) -> Array | None:
    """numpy casts it, and gives the dtype."""
    if isinstance(fill, (tuple, list)) or type(fill) is np.ndarray:
        if not has_channels_last or np.shape(fill) != (3,):
            return None
    elif not isinstance(fill, (int, float, np.number)):
        return None
    try:
        colour = np.full(np.size(fill), fill, dtype)  # type: ignore[call-overload]
    except (TypeError, ValueError, OverflowError):
        return None
    return colour if colour.dtype in TORCH_TYPES else None


@functools.lru_cache(16)
def _blank(height: int, width: int, level: int) -> Recording | None:
    fits = 3 * height * width <= _MOST_ELEMENTS
    return combining.blank("RGB", (width, height), (level,) * 3) if fits else None


def _new(shape: tuple[int, ...], axes: Axes, fill: object, dtype: object) -> object:
    if not may_make_arrays():
        return NotImplemented
    is_bytes = dtype is np.uint8 and type(fill) is int and 0 <= fill < 256
    is_mosaic = is_bytes and len(shape) == shape[-1] == 3
    if is_mosaic and (blank := _blank(int(shape[0]), int(shape[1]), fill)) is not None:
        # Canvases that shared a recording would be made once and kept, and not folded into pastes.
        own = Graph(None, None, blank.steps, blank.call, blank.size, blank.mode)
        return array_of_picture(pictures.picture_of(own, True))
    colour = _colour(fill, dtype, axes[-3] == len(shape) - 1 and shape[-1] == 3)
    if colour is None or colour.dtype not in _IMAGE_TYPES or math.prod(shape) > _MOST_ELEMENTS:
        return NotImplemented
    return canvas(dense(tuple(map(operator.index, shape))), colour, axes)


@records("numpy", "zeros", is_source=True)
@records("numpy", "ones", is_source=True)
@records("numpy", "empty", is_source=True)
def _plain(original: _Function, shape: tuple[int, ...], dtype: object = None) -> object:
    if (axes := _image_axes(shape)) is None:
        return NotImplemented
    return _new(shape, axes, _LEVELS[original.__name__], float if dtype is None else dtype)


@records("numpy", "full", is_source=True)
def _full(
    original: _Function, shape: tuple[int, ...], fill_value: object, dtype: object = None
) -> object:
    if (axes := _image_axes(shape)) is None:
        return NotImplemented
    return _new(shape, axes, fill_value, dtype)


@handles(np.full_like)
def _full_like(
    original: _Function,
    a: DeferredArray,
    fill_value: object,
    dtype: object = None,
    order: object = "K",
    *,
    shape: object = None,
) -> object:
    if not is_deferred(a) or type(fill_value) is DeferredArray:
        return NotImplemented
    found, window = images_of(a), layout_like(a, order)
    if shape is not None:
        window = found and window and _resized(window, found.axes, shape)
    if found and window:
        has_channels_last = found.axes[-3] == a.ndim - 1 and a.shape[-1] == 3
        colour = _colour(fill_value, a.dtype if dtype is None else dtype, has_channels_last)
        if colour is not None:
            return canvas(window, colour, found.axes)
    return np.full_like(a._ghost, fill_value, dtype, order, shape=shape)  # type: ignore[call-overload]


def _resized(window: Window, axes: Axes, shape: object) -> Window | None:
    """The same layout, for images of another size."""
    if type(shape) is not tuple or len(shape) != len(window.shape) or 1 in window.shape:
        return None
    if not all(type(size) is int and size > 0 for size in shape):
        return None
    changed = {axis for axis, size in enumerate(shape) if size != window.shape[axis]}
    is_usual = changed <= set(axes[-2:]) and math.prod(shape) <= _MOST_ELEMENTS
    return dense(shape, window.order()) if is_usual else None


@handles(np.zeros_like, np.ones_like, np.empty_like)
def _like(
    original: _Function,
    a: DeferredArray,
    dtype: object = None,
    order: object = "K",
    *,
    shape: object = None,
) -> object:
    level = _LEVELS[original.__name__.removesuffix("_like")]
    return _full_like(original, a, level, dtype, order, shape=shape)
