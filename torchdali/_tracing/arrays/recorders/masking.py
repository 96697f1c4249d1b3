"""Reading and writing the pixels that a real mask selects, as in `image[mask] = other[mask]`."""

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._tracing.arrays.computing import on_device
from torchdali._tracing.arrays.images import tensor_over
from torchdali._tracing.arrays.stand_in import (
    DeferredArray,
    is_deferred,
    new_array,
    part_of,
    real_of,
    shows_files,
)
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.values import Computed, Part
from torchdali._tracing.proxies.memory.windows import dense

_Mask = NDArray[np.bool_]


def _take(image: torch.Tensor, places: torch.Tensor, rank: int) -> torch.Tensor:
    """Given the mask itself, the host would wait for the device to count its pixels."""
    return image.flatten(0, rank - 1).index_select(0, places)


def _put(
    image: torch.Tensor, places: torch.Tensor, rank: int, values: torch.Tensor
) -> torch.Tensor:
    result = image.clone(memory_format=torch.contiguous_format)
    result.flatten(0, rank - 1).index_copy_(0, places, values)
    return result


class _Selection(Computed):
    """A call of `_take`."""

    __slots__ = ("mask", "source")

    def __init__(self, source: Part, mask: _Mask) -> None:
        places = np.flatnonzero(mask)
        window = dense((len(places), *source.window.shape[mask.ndim :]))
        arguments = source, tensor_over(places), mask.ndim
        super().__init__(window, source.value.dtype, _take, arguments, {})
        self.source, self.mask = source, mask.copy()


def mask_for(array: DeferredArray, key: object) -> _Mask | None:
    """The key, if it is a real mask of rows and columns that leaves at most the channels."""
    if type(key) is DeferredArray and not is_deferred(key):
        key = real_of(key)
    if type(key) is not np.ndarray or key.dtype != np.bool_:
        return None
    fits = key.ndim >= max(2, array.ndim - 1) and key.shape == array.shape[: key.ndim]
    return key if fits else None


def selected(array: DeferredArray, mask: _Mask) -> object:
    if not mask.any():
        return array._ghost[mask]
    if not shows_files(array):
        return NotImplemented
    value = _Selection(part_of(array), mask)
    return new_array(Cell(value), value.window)


def with_values(array: DeferredArray, mask: _Mask, values: DeferredArray) -> DeferredArray | None:
    """The array after `array[mask] = values`, for deferred ones of its dtype."""
    value, window = part_of(values)
    if type(value) is _Selection and window == value.window and np.array_equal(value.mask, mask):
        source = value.source
        if source.window.shape == array.shape:  # Only the mask travels, and not its places.
            spread = mask[(..., *[None] * (array.ndim - mask.ndim))]
            return on_device.where(spread, new_array(Cell(source.value), source.window), array)
    places = np.flatnonzero(mask)
    if values.shape != (len(places), *array.shape[mask.ndim :]):
        return None
    arguments = part_of(array), tensor_over(places), mask.ndim, part_of(values)
    window = dense(array.shape)
    return new_array(Cell(Computed(window, value.dtype, _put, arguments, {})), window)
