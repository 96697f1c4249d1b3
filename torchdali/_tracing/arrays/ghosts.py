"""Arrays that have a layout, but whose memory is never used.

numpy itself then works out a view's shape, strides and flags, and raises its own errors.
"""

import math
import mmap
from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
import torch

from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory.windows import Window

NUMPY_TYPES: dict[torch.dtype, np.dtype[np.generic]] = {
    getattr(torch, name): np.dtype(name)
    for name in "bool uint8 int8 int16 int32 int64 float16 float32 float64".split()  # noqa: SIM905
}
TORCH_TYPES = {theirs: ours for ours, theirs in NUMPY_TYPES.items()}

_LEAST_BYTES = 1 << 24
# Address space alone, since its pages are never written. The last is the largest.
_spaces: list[Array] = []
_addresses: dict[int, int] = {}  # By the id of a space.


class Flags:
    """A stand-in's flags. They are its ghost's but for `owndata`, as a ghost never owns memory."""

    def __init__(self, ghost: Array, owns_memory: bool) -> None:
        vars(self).update(_flags=ghost.flags, owndata=owns_memory)

    def __getattr__(self, name: str) -> object:
        return getattr(vars(self)["_flags"], name)

    def __getitem__(self, name: str) -> object:
        return self.owndata if name in ("O", "OWNDATA") else vars(self)["_flags"][name]

    def __setattr__(self, name: str, value: object) -> None:
        setattr(vars(self)["_flags"], name, value)

    def __setitem__(self, name: str, value: object) -> None:
        vars(self)["_flags"][name] = value


def ghost_of(window: Window, dtype: np.dtype[np.generic], elements: int) -> Array:
    """A ghost: an array with the window's layout, in a memory of so many unused elements."""
    return laid_over(_space_for(elements * dtype.itemsize), window, dtype)


def contiguous_ghost(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    return np.ndarray(shape, dtype, _space_for(math.prod(shape) * dtype.itemsize))


def _space_for(size: int) -> Array:
    if not _spaces or _spaces[-1].size < size:
        memory = mmap.mmap(-1, max(2 * size, _LEAST_BYTES), mmap.MAP_PRIVATE)
        space = np.frombuffer(memory, np.uint8)
        _addresses[id(space)] = space.ctypes.data
        _spaces.append(space)
    return _spaces[-1]


def laid_over(memory: Array, window: Window, dtype: np.dtype[np.generic]) -> Array:
    size = dtype.itemsize
    strides = window.strides if size == 1 else [stride * size for stride in window.strides]
    return np.ndarray(window.shape, dtype, memory, window.offset * size, strides)


def is_view(result: object, ghost: Array) -> TypeGuard[Array]:
    """Whether a call on the ghost has given a view with some elements, of the same type."""
    if type(result) is not np.ndarray or result.base is not ghost.base:
        return False
    return result.size > 0 and result.ndim > 0 and result.dtype is ghost.dtype


def window_of(ghost: Array) -> Window:
    size = ghost.itemsize
    offset = ghost.__array_interface__["data"][0] - _addresses[id(ghost.base)]
    strides = ghost.strides if size == 1 else tuple([stride // size for stride in ghost.strides])
    return Window(ghost.shape, strides, offset // size)


def miniature(ghost: Array) -> Array:
    """Two elements along each axis are enough for numpy to choose a result's layout."""
    return ghost[(slice(2),) * ghost.ndim]


def enlarged(small: Array, shape: Sequence[int]) -> Window:
    """The dense window of this shape whose axes lie in memory as those of a small result do."""
    steps = small.strides
    long = [(step, length) for step, length in zip(steps, shape, strict=True) if length > 1]
    strides = [step and math.prod([n for inner, n in long if inner < step]) for step in steps]
    return Window(tuple(shape), tuple(strides))
