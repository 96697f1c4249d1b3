"""Weighted sums of an image's three channels, which make it grey. The device makes them."""

import functools
from collections.abc import Callable

import numpy as np
import torch

from torchdali._compat.modes import default_modes
from torchdali._tracing.arrays.computing.on_device import Bounded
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
from torchdali._tracing.proxies.memory.windows import dense
from torchdali._tracing.tracer import allows_inexact

_Function = Callable[..., Array]
_Exact = Callable[[torch.Tensor, list[float]], torch.Tensor]

_DTYPES = tuple(map(np.dtype, (np.uint8, np.float32, np.float64)))
# Between these, each of a weight's two parts gives products and sums that need no rounding.
_LEAST_WEIGHT, _MOST_WEIGHT, _HIGH_UNIT = 2.0**-16, 2.0**8, 2.0**-30


def _rounded_in_turn(image: torch.Tensor, weights: list[float]) -> torch.Tensor:
    planes = image.double().unbind(-1)
    return planes[0] * weights[0] + planes[1] * weights[1] + planes[2] * weights[2]


def _fused_in_turn(image: torch.Tensor, weights: list[float]) -> torch.Tensor:
    """Only the sum of the two parts rounds, so it does not matter whether this device fuses."""
    planes = image.double().unbind(-1)
    highs = [round(weight / _HIGH_UNIT) * _HIGH_UNIT for weight in weights]
    total, high = planes[0] * weights[0], planes[0] * highs[0]
    for channel in 1, 2:
        low = (total - high).add_(planes[channel], alpha=weights[channel] - highs[channel])
        total = high.add_(planes[channel], alpha=highs[channel]) + low
    return total


@functools.cache
def _way_of_dot() -> _Exact | None:
    """The rounding is that of numpy's BLAS, which depends on the CPU."""
    image = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    weights = [0.299, 0.587, 0.114]
    with default_modes():
        for way in _fused_in_turn, _rounded_in_turn:
            if np.array_equal(way(tensor_over(image), weights).numpy(), image.dot(weights)):
                return way
    return None


def _exactly(image: DeferredArray, weights: list[float]) -> Computed | None:
    """For bytes, so that the result may be rounded or cast. BLAS treats planar images apart."""
    if image.dtype != np.uint8 or abs(image.strides[2]) != 1 or min(image.shape) < 2:
        return None
    if not all(_LEAST_WEIGHT <= weight <= _MOST_WEIGHT for weight in weights):
        return None
    if (way := _way_of_dot()) is None:
        return None
    value = Bounded(dense(image.shape[:2]), torch.float64, way, (part_of(image), weights), {})
    value.ends = 0, 255 * sum(weights) * (1 + 1e-12)
    return value


def _nearly(image: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Code that needs the values gets numpy's own."""
    if image.is_cpu:
        return tensor_over(np.dot(image.numpy(), weights.numpy()))
    return (image * weights).sum(-1)


@handles(np.dot, np.ndarray.dot)
def _dot(original: _Function, a: DeferredArray, b: object) -> object:
    if type(a) is not DeferredArray or a.shape[2:] != (3,) or not shows_files(a):
        return NotImplemented
    if type(b) not in (list, tuple, np.ndarray) or (weights := np.array(b)).shape != (3,):
        return NotImplemented
    if weights.dtype != np.float64 or a.dtype not in _DTYPES:
        return NotImplemented
    if (value := _exactly(a, weights.tolist())) is None:
        if not allows_inexact("numpy.dot"):
            return NotImplemented
        arguments = part_of(a), tensor_over(weights)
        value = Approximate(dense(a.shape[:2]), torch.float64, _nearly, arguments, {})
    return new_array(Cell(value), value.window)
