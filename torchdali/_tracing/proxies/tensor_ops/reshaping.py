"""Calls that may copy a view into a contiguous tensor: reshaping, repeating, cutting patches."""

import math
import operator

import torch
import torch.nn.functional as F

from torchdali._tracing.proxies.memory.values import Part
from torchdali._tracing.proxies.memory.windows import Shape, Window, dense
from torchdali._tracing.proxies.memory.writing import copy_of
from torchdali._tracing.proxies.tensor_ops.calls import (
    Unsupported,
    axis_of,
    gives_tv_image,
    handles,
    integers,
    new_tensor,
    required,
)
from torchdali._tracing.proxies.tensor_ops.viewing import resolved, unfolded
from torchdali._tracing.proxies.tensors import part_of, stand_in, view_of


def _copied(input: object, part: Part, shape: Shape) -> torch.Tensor:
    """A contiguous tensor with the part's elements, in their order."""
    if part.window.numel == 0:
        raise Unsupported
    return new_tensor(copy_of(part, dense(part.window.shape)), dense(shape), input)


@handles("reshape")
def _reshape(input: object, *given: object, shape: object = None) -> torch.Tensor:
    cell, window = required(view_of(input))
    sizes = resolved(integers(given or (shape,)), window.numel)
    if (view := window.reshaped(sizes)) is not None:
        return stand_in(cell, gives_tv_image(input), view)
    return _copied(input, required(part_of(input)), sizes)


@handles("reshape_as")
def _reshape_as(input: object, other: torch.Tensor) -> torch.Tensor:
    return _reshape(input, tuple(other.shape))


@handles("flatten")
def _flatten(input: object, start_dim: int = 0, end_dim: int = -1) -> torch.Tensor:
    cell, window = required(view_of(input))
    shape = window.shape
    start, end = axis_of(start_dim, len(shape)), axis_of(end_dim, len(shape)) + 1
    if start >= end:
        raise Unsupported
    if end - start == 1:
        return stand_in(cell, gives_tv_image(input), window)
    return _reshape(input, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


@handles("ravel")
def _ravel(input: object) -> torch.Tensor:
    part = required(part_of(input))
    if part.window.is_contiguous():
        return _reshape(input, -1)
    return _copied(input, part, (part.window.numel,))


@handles("repeat")
def _repeat(input: object, *given: object, repeats: object = None) -> torch.Tensor:
    value, window = required(part_of(input))
    counts = integers(given or (repeats,))
    if len(counts) < len(window.shape) or min(counts, default=0) <= 0:
        raise Unsupported
    old = window.permuted([*[None] * (len(counts) - len(window.shape)), *range(len(window.shape))])
    shape = tuple(each for pair in zip(counts, old.shape, strict=True) for each in pair)
    strides = tuple(each for stride in old.strides for each in (0, stride))
    sizes = tuple(map(operator.mul, counts, old.shape))
    return _copied(input, Part(value, Window(shape, strides, window.offset)), sizes)


@handles("tile")
def _tile(input: torch.Tensor, *given: object, dims: object = None) -> torch.Tensor:
    counts = integers(given or (dims,))
    return _repeat(input, (1,) * (input.ndim - len(counts)) + counts)


@handles("repeat_interleave")
def _repeat_interleave(input: object, repeats: int, dim: int) -> torch.Tensor:
    value, window = required(part_of(input))
    if type(repeats) is not int or repeats <= 0:
        raise Unsupported
    before, end = window.shape, axis_of(dim, len(window.shape)) + 1
    spread = required(window.unsqueezed(end).expanded((*before[:end], repeats, *before[end:])))
    sizes = *before[: end - 1], before[end - 1] * repeats, *before[end:]
    return _copied(input, Part(value, spread), sizes)


@handles(also=[F.unfold])
def _columns(
    input: torch.Tensor,
    kernel_size: object,
    dilation: object = 1,
    padding: object = 0,
    stride: object = 1,
) -> torch.Tensor:
    value, window = required(part_of(input))
    sizes, gaps, margins, steps = (
        (integers((each,)) * 2)[:4] for each in (kernel_size, dilation, padding, stride)
    )
    is_plain = set(gaps) == {1} and set(margins) == {0} and input.is_floating_point()
    if not is_plain or (rank := len(window.shape)) not in (3, 4):
        raise Unsupported
    if any(each[:2] != each[-2:] or len(each) < 2 for each in (sizes, steps)):
        raise Unsupported
    for number in (0, 1):
        window = required(unfolded(window, rank - 2 + number, sizes[number], steps[number]))
    window = window.permuted((*range(rank - 2), -2, -1, -4, -3))
    shape = *window.shape[:-5], math.prod(window.shape[-5:-2]), math.prod(window.shape[-2:])
    return _copied(input, Part(value, window), shape)


@handles("pixel_unshuffle")
def _pixel_unshuffle(input: object, downscale_factor: int) -> torch.Tensor:
    value, window = required(part_of(input))
    rank, (side,) = len(window.shape), integers((downscale_factor,))
    # torch keeps the layout of a batch whose channels are last.
    if rank < 3 or (rank > 3 and not window.is_contiguous()) or side < 2:
        raise Unsupported
    *leading, channels, height, width = window.shape
    if height % side or width % side or not window.numel:
        raise Unsupported
    cells = required(
        window.reshaped((*leading, channels, height // side, side, width // side, side))
    )
    part = Part(value, cells.permuted((*range(rank - 2), -3, -1, -4, -2)))
    return _copied(input, part, (*leading, channels * side * side, height // side, width // side))
