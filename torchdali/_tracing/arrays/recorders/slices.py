"""Short cuts for the usual slices of an [H, W, 3] or [H, W] array, which need no windows.

The keys are basic ones that numpy has accepted, and select something.
"""

import numpy as np
import torch
from PIL import Image

from torchdali._tracing.arrays.images import known_picture, repaint, tensor_over
from torchdali._tracing.arrays.stand_in import DeferredArray
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.values import Patch, Picture

_ALL, _BACKWARDS = slice(None), slice(None, None, -1)


def _by_axis(picture: Picture, key: object) -> tuple[range, range, object] | None:
    """The rows, the columns, and the key for the channels."""
    parts = key if type(key) is tuple else (key,)
    if len(parts) == 2 and type(parts[0]) is type(parts[1]) is slice:  # The usual case.
        width, height = picture.recording.size
        return range(height)[parts[0]], range(width)[parts[1]], _ALL
    rank = 2 if picture.table.channels == 1 else 3
    if parts and parts[0] is ...:
        parts = (_ALL,) * (rank + 1 - len(parts)) + parts[1:]
    elif parts and parts[-1] is ...:
        parts = parts[:-1]
    if len(parts) > rank:
        return None
    rows, columns, channels = (*parts, _ALL, _ALL, _ALL)[:3]
    if type(rows) is not slice or type(columns) is not slice:
        return None
    width, height = picture.recording.size
    return range(height)[rows], range(width)[columns], channels


def sliced(whole: Picture, key: object) -> Picture | None:
    if (found := _by_axis(whole, key)) is None:
        return None
    rows, columns, channels = found
    if rows.step not in (1, -1) or columns.step not in (1, -1):
        return None
    picture: Picture | None = whole
    if (size := (len(columns), len(rows))) != whole.recording.size:
        picture = pictures.crop(whole, columns[-(columns.step < 0)], rows[-(rows.step < 0)], *size)
    if picture is not None and columns.step < 0:
        picture = pictures.turned(picture, Image.Transpose.FLIP_LEFT_RIGHT)
    if picture is not None and rows.step < 0:
        picture = pictures.turned(picture, Image.Transpose.FLIP_TOP_BOTTOM)
    if picture is None or channels is _ALL or channels == _ALL:
        return picture
    if type(channels) is int:
        return pictures.select(picture, (channels % 3,))
    return pictures.select(picture, (2, 1, 0)) if channels == _BACKWARDS else None


def as_planes(array: DeferredArray) -> Picture | None:
    """The picture of a whole [H, W, 3] array that is viewed with its channels first, or None.

    Any of its axes may be reversed.
    """
    whole, size = array._cell.value, array.itemsize
    if type(whole) is not Picture or not whole.is_interleaved or array.shape != whole.shape:
        return None
    channels, height, width = array.shape
    planes, rows, columns = array.strides
    if channels != 3 or min(height, width) < 2:
        return None
    if (abs(planes), abs(rows), abs(columns)) != (size, 3 * width * size, 3 * size):
        return None
    key = tuple(_BACKWARDS if stride < 0 else _ALL for stride in (rows, columns, planes))
    picture = sliced(whole, key)
    return None if picture is None else picture._replace(is_interleaved=False)


def paste(array: DeferredArray, whole: Picture, key: object, value: object) -> bool:
    """Writes one colour, or an image of the slice's shape. False leaves the array as it was."""
    if array._cell.value is not whole or (found := _by_axis(whole, key)) is None:
        return False
    rows, columns, channels = found
    if rows.step != 1 or columns.step != 1 or channels != _ALL or whole.table.holds_floats:
        return False
    left, top, size = columns.start, rows.start, (len(columns), len(rows))
    after = None
    if type(value) is DeferredArray:
        piece = known_picture(value)
        fits = value.ndim == array.ndim and value.dtype == array.dtype
        if piece is not None and fits and piece.recording.size == size:
            piece.recording.file.is_piece = True
            after = pictures.pasted(whole, piece, left, top)
    elif size != whole.recording.size and (colour := _colour(value, array)) is not None:
        patches = *whole.patches, Patch((left, top, *size), colour)
        after = Picture(whole.recording, whole.table, patches, whole.is_interleaved)
    return after is not None and repaint(array, whole, after)


def _colour(value: object, array: DeferredArray) -> torch.Tensor | None:
    """The value as a colour of shape [C, 1, 1], or None if it is no colour."""
    channels = 3 if array.ndim == 3 else 1
    if type(value) is np.ndarray:
        if value.shape not in ((), (channels,)):
            return None
    elif type(value) is not int and type(value) is not float:
        return None
    levels = np.empty(channels, array.dtype)
    levels[...] = value
    return tensor_over(levels.reshape(-1, 1, 1))
