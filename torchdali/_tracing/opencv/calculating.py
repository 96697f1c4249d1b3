"""OpenCV's arithmetic between two images of floats, and its grey of one. None leaves them to it."""

import sys

import numpy as np
import torch

from torchdali._tracing.arrays.computing import on_device
from torchdali._tracing.arrays.images import picture_in, tensor_over
from torchdali._tracing.arrays.recorders.arithmetic import astype, compute
from torchdali._tracing.arrays.stand_in import DeferredArray, new_array, part_of, shows_files
from torchdali._tracing.opencv import probing
from torchdali._tracing.opencv.colours import RGB2GRAY
from torchdali._tracing.opencv.probing import Function
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.values import Approximate
from torchdali._tracing.proxies.memory.windows import dense
from torchdali._tracing.tracer import allows_inexact, current_tracer

_DType = np.dtype[np.generic]

_BY_DEPTH: dict[int, _DType] = {5: np.dtype(np.float32), 6: np.dtype(np.float64)}
_GREY_WEIGHTS = 0.299, 0.587, 0.114


@probing.remembered
def _working_dtype(
    original: Function, ufunc: np.ufunc, first: _DType, second: _DType, depth: int
) -> _DType | None:
    """Before OpenCV 5.1, a wider result widens the two images first."""
    one, other = (probing.noise(3) / 251).astype(first), (probing.noise(3)[::-1] / 7).astype(second)
    theirs, made = original(one, other, dtype=depth), _BY_DEPTH.get(depth, first)
    for dtype in np.result_type(first, second), np.result_type(first, second, made):
        ours = ufunc(one.astype(dtype), other).astype(made)
        if theirs.dtype == made and np.array_equal(theirs, ours):
            return dtype
    return None


def _as_constant(image: DeferredArray | Array) -> DeferredArray | Array:
    """albumentations spreads its factors over whole images, which need not travel."""
    colour = None
    if (picture := picture_in(image)) is not None:
        colour = pictures.colour_of(picture)
    elif type(image) is np.ndarray and image.flags.aligned:
        colour = pictures.colour_of(tensor_over(np.atleast_3d(image)).permute(2, 0, 1))
    return image if colour is None else colour.numpy().ravel()


def combined(
    original: Function,
    ufunc: np.ufunc,
    first: DeferredArray,
    second: DeferredArray | Array,
    depth: int | None,
) -> DeferredArray | None:
    """Records a ufunc of two images of one shape, whose dtypes may differ."""
    if not all(each.dtype in _BY_DEPTH.values() for each in (first, second)):
        return None
    if depth is None or depth not in (-1, *_BY_DEPTH):
        return None
    if (dtype := _working_dtype(original, ufunc, first.dtype, second.dtype, depth)) is None:
        return None
    if type(widened := astype(None, first, dtype, copy=False)) is not DeferredArray:
        return None
    operands = widened, _as_constant(second)
    result = compute(ufunc, operands, {})
    if result is NotImplemented:
        result = on_device.apply(ufunc, operands)
    if type(result) is DeferredArray:
        result = astype(None, result, _BY_DEPTH.get(depth, first.dtype), copy=False)
    return result if type(result) is DeferredArray else None


def _grey(image: torch.Tensor, weights: torch.Tensor, code: int) -> torch.Tensor:
    """A dataset that needs the values gets OpenCV's own. The main process must not start its
    threads before workers fork."""
    if image.is_cpu and current_tracer() is not None:
        return tensor_over(sys.modules["cv2"].cvtColor(image.numpy(), code))
    return (image * weights).sum(-1)


def grey(image: DeferredArray, code: int) -> DeferredArray | None:
    """Records the grey of a float32 image.

    It is inexact, as the order in which OpenCV adds depends on a pixel's place in its row.
    """
    if not shows_files(image) or not allows_inexact("cv2.cvtColor of floats"):
        return None
    weights = np.array(_GREY_WEIGHTS[:: 1 if code == RGB2GRAY else -1], np.float32)
    window, arguments = dense(image.shape[:2]), (part_of(image), tensor_over(weights), code)
    return new_array(Cell(Approximate(window, torch.float32, _grey, arguments, {})), window)
