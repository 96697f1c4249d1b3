"""Sums, means and extremes. The device makes them, so that arithmetic with them needs no pixels."""

import math
import weakref
from collections.abc import Callable

import numpy as np
import torch

from torchdali._tracing.arrays import ghosts
from torchdali._tracing.arrays.computing.numbers import DeferredNumber, goes_to_operators
from torchdali._tracing.arrays.computing.on_device import Bounded
from torchdali._tracing.arrays.ghosts import TORCH_TYPES
from torchdali._tracing.arrays.images import tensor_over
from torchdali._tracing.arrays.stand_in import (
    DeferredArray,
    handles,
    new_array,
    part_of,
    shows_files,
)
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.values import Approximate, Computed
from torchdali._tracing.proxies.tensor_ops.arithmetic import divide
from torchdali._tracing.proxies.tensor_ops.changing import possible_values
from torchdali._tracing.proxies.tensor_ops.reducing import Extreme, if_all_alike
from torchdali._tracing.tracer import allows_inexact

_Function = Callable[..., Array]
_DTYPES = tuple(map(np.dtype, (np.uint8, np.float32, np.float64)))
# Along an axis numpy adds float32 in turn, which can then lose more than a grey level.
_MOST_ADDED_IN_TURN = 1 << 16


def by_torch(
    tensor: torch.Tensor, name: str, axes: tuple[int, ...], keepdims: bool, dtype: torch.dtype
) -> torch.Tensor:
    if name in ("min", "max"):
        return (torch.amin if name == "min" else torch.amax)(tensor, axes, keepdims)
    if name in ("std", "var"):
        spread = torch.std if name == "std" else torch.var
        return spread(tensor.double(), axes, correction=0, keepdim=keepdims).to(dtype)
    total = tensor.sum(axes, keepdims, dtype=torch.float64)
    count = math.prod(tensor.shape[axis] for axis in axes)
    return (divide(total, count) if name == "mean" else total).to(dtype)


def _reduced(
    tensor: torch.Tensor, name: str, axes: tuple[int, ...], keepdims: bool, dtype: torch.dtype
) -> torch.Tensor:
    """Code that needs the values gets numpy's own."""
    if not tensor.is_cpu:
        return by_torch(tensor, name, axes, keepdims, dtype)
    return tensor_over(np.asarray(getattr(tensor.numpy(), name)(axes, keepdims=keepdims)))


@handles(np.sum, np.mean, np.std, np.var, np.min, np.max, np.amin, np.amax)
@handles(*(getattr(np.ndarray, name) for name in ("sum", "mean", "std", "var", "min", "max")))
def _reduce(
    original: _Function, a: DeferredArray, axis: object = None, *, keepdims: object = False
) -> object:
    if type(a) is not DeferredArray or a.dtype not in _DTYPES or not shows_files(a):
        return NotImplemented
    given = range(a.ndim) if axis is None else axis if type(axis) is tuple else (axis,)
    if type(keepdims) is not bool or not given or not all(type(each) is int for each in given):
        return NotImplemented
    name = original.__name__.removeprefix("a")
    small = np.asarray(original(np.ones_like(ghosts.miniature(a._ghost)), axis, keepdims=keepdims))
    axes = tuple(each % a.ndim for each in given)
    sizes = [1 if each in axes else size for each, size in enumerate(a.shape)]
    shape = [size for each, size in enumerate(sizes) if keepdims or each not in axes]
    if small.dtype not in TORCH_TYPES or not (shape or goes_to_operators()):
        return NotImplemented
    kind: type[Computed] = Extreme if name in ("min", "max") else Computed
    if kind is not Extreme and (name != "mean" or a.dtype != np.uint8):
        is_long = math.prod(a.shape[each] for each in axes) > _MOST_ADDED_IN_TURN
        if is_long and a.dtype == np.float32 and len(axes) < a.ndim:
            return NotImplemented
        if not allows_inexact(f"numpy's {name}"):
            return NotImplemented
        kind = Approximate
    elif kind is not Extreme:
        kind = Bounded
    window, dtype = ghosts.enlarged(small, shape), TORCH_TYPES[small.dtype]
    value = kind(window, dtype, _reduced, (part_of(a), name, axes, keepdims, dtype), {})
    if isinstance(value, Bounded):
        value.ends = 0, 255
    value.measured = weakref.ref(a._cell)
    result = new_array(Cell(value), window)
    return result if shape else DeferredNumber(result, f"numpy's {name}")


@handles(np.any, np.all, np.ndarray.any, np.ndarray.all)
def _truth(original: _Function, a: DeferredArray) -> object:
    """A table often tells the answer, as for `np.isnan(image).any()`."""
    if type(a) is not DeferredArray or a.dtype != np.bool_ or not shows_files(a):
        return NotImplemented
    values = possible_values(part_of(a).value)
    known = None if values is None else if_all_alike(values.numpy())
    return NotImplemented if known is None else known
