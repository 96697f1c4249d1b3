"""Sees an array's stand-in as images, and makes a stand-in of images."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from torchdali._compat import torch_names
from torchdali._tracing.arrays import ghosts
from torchdali._tracing.arrays.stand_in import DeferredArray, new_array, stand_in, window_of
from torchdali._tracing.proxies import lending
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory.cells import Cell, lock
from torchdali._tracing.proxies.memory.reading import are_few_crops, laid_out, read
from torchdali._tracing.proxies.memory.values import (
    AnyImage,
    Computed,
    Part,
    Picture,
    image_window,
)
from torchdali._tracing.proxies.memory.windows import Shape, Window
from torchdali._tracing.proxies.memory.writing import copy_of, write

# The array's axes in the order [..., C, H, W]. A grey image may have none for its channel.
Axes = tuple[int | None, ...]

_COLOUR, _GREY = AS_IMAGE = (2, 0, 1), (None, 0, 1)  # [H, W, C] and [H, W].


class Images(NamedTuple):
    images: Sequence[AnyImage]
    axes: Axes
    source: object  # The value that they were read from.


_new = tuple.__new__  # A named tuple's own is a function in Python.


@functools.lru_cache(1024)
def possible_axes(shape: Shape) -> list[Axes]:
    rank = len(shape)
    possible: list[Axes] = []
    if rank > 2 and shape[-1] in (1, 3):
        possible.append((*range(rank - 3), rank - 1, rank - 3, rank - 2))
    if rank > 2 and shape[-3] in (1, 3):
        possible.append(tuple(range(rank)))
    if rank > 1:
        possible.append((*range(rank - 2), None, rank - 2, rank - 1))
    return possible


@functools.cache
def real_axes(axes: Axes) -> tuple[int, ...]:
    return tuple(axis for axis in axes if axis is not None)


def images_of(array: object) -> Images | None:
    """The images that a deferred array shows, perhaps cropped or flipped, or else None."""
    if type(array) is not DeferredArray:
        return None
    value = array._cell.value
    if (known := array._images) is not None and known.source is value:
        return known
    if isinstance(value, (torch.Tensor, Computed)):
        return None
    window = window_of(array)
    for axes in possible_axes(window.shape):
        turned = window.permuted(axes)
        count = math.prod(turned.shape[:-3])
        if (count <= 1 or are_few_crops(value, count)) and (images := read(value, turned)):
            array._images = known = Images(images, axes, value)
            return known
    return None


def picture_in(array: object) -> Picture | None:
    """The one picture that an array of shape [H, W] or [H, W, C] shows, or None."""
    found = images_of(array)
    if found is None or found.axes not in AS_IMAGE:
        return None
    return picture if type(picture := found.images[0]) is Picture else None


def array_from(images: Sequence[AnyImage], axes: Axes, window: Window) -> DeferredArray:
    """A new array, laid out as the dense window says."""
    turned = window.permuted(axes)
    is_interleaved = turned.shape[-3] == 3 and turned.strides[-3] == 1
    part = Part(laid_out(images, is_interleaved), image_window(turned.shape, is_interleaved))
    array = new_array(Cell(value := copy_of(part, turned)), window)
    array._images = Images(images, axes, value)
    return array


def array_of_picture(picture: Picture) -> DeferredArray:
    """A contiguous array, of shape [H, W, 3] or [H, W]."""
    recording, table, patches, is_interleaved = picture
    width, height = recording.size
    shape = (height, width) if table.channels == 1 else (height, width, 3)
    if not is_interleaved and table.channels == 3:
        picture = Picture(recording, table, patches, True)
    ghost = ghosts.contiguous_ghost(shape, ghosts.NUMPY_TYPES[table.dtype])
    array = stand_in(Cell(picture), ghost, None, None)
    array._images = _new(Images, ((picture,), _GREY if table.channels == 1 else _COLOUR, picture))
    return array


def known_picture(array: DeferredArray) -> Picture | None:
    """As `picture_in`, for the shapes [H, W] and [H, W, 3], but only if that takes no work."""
    known = array._images
    if known is None or known.source is not array._cell.value or known.axes not in AS_IMAGE:
        return None
    picture = known.images[0]
    is_plain = type(picture) is Picture and array.shape[2:] != (1,)
    return picture if is_plain else None  # type: ignore[return-value]


def set_picture(view: DeferredArray, picture: Picture) -> None:
    """Notes the picture that a view shows, which spares reading its window."""
    view._images = _new(
        Images, ((picture,), _GREY if view.ndim == 2 else _COLOUR, view._cell.value)
    )


def repaint(array: DeferredArray, before: Picture, after: Picture) -> bool:
    """A quick write. False, having done nothing, unless `before` is the array's whole memory."""
    cell = array._cell
    if cell.value is not before or not array._ghost.flags.writeable:
        return False
    lending.recall(cell)
    with lock:
        if cell.value is not before:
            return False
        cell.value = after = laid_out([after], before.is_interleaved)  # type: ignore[assignment]
        set_picture(array, after)
    return True


def planes_in(array: Array, axes: Axes) -> Array:
    """A view of a real array, as [..., C, H, W]."""
    return array[..., None, :, :] if axes[-3] is None else array.transpose(real_axes(axes))


def tensor_over(array: Array) -> torch.Tensor:
    """A tensor for a real array that nothing else will change. It shares the memory if it can."""
    is_taken = array.flags.writeable and min(array.strides, default=0) >= 0
    return torch_names.from_numpy(array if is_taken else np.array(array))


def overwrite(target: DeferredArray, source: Part | torch.Tensor) -> bool:
    """The source has the target's dtype. False leaves the target as it was."""
    if not target._ghost.flags.writeable:
        return False
    lending.recall(target._cell)
    with lock:
        return write(target._cell, window_of(target), source)
