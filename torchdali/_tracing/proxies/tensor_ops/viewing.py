"""Calls that give views, and those that copy a view: reshaping, flipping, repeating, indexing."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Concatenate, ParamSpec

import torch
import torch.nn.functional as F

from torchdali._tracing.proxies.tensor_ops.calls import (
    Unsupported,
    axes_of,
    axis_of,
    gives_tv_image,
    handles,
    integers,
    new_tensor,
    required,
)
from torchdali._tracing.proxies.tensors import part_of, stand_in, view_of
from torchdali._tracing.proxies.values import Part
from torchdali._tracing.proxies.windows import Shape, Window, dense
from torchdali._tracing.proxies.writing import copy_of

_Arguments = ParamSpec("_Arguments")
_Rule = Callable[Concatenate[Window, _Arguments], Window | list[Window] | None]


def _gives_views(*names: str) -> Callable[[_Rule[_Arguments]], _Rule[_Arguments]]:
    """The rule gets the tensor's window, and gives that of each view."""

    def add(rule: _Rule[_Arguments]) -> _Rule[_Arguments]:
        @handles(*names)
        def handler(
            input: object, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
        ) -> object:
            cell, window = required(view_of(input))
            result, is_tv_image = required(rule(window, *args, **kwargs)), gives_tv_image(input)
            if isinstance(result, Window):
                return stand_in(cell, is_tv_image, result)
            return tuple(stand_in(cell, is_tv_image, each) for each in result)

        return rule

    return add


def basic_view(window: Window, key: object) -> Window | None:
    parts = key if type(key) is tuple else (key,)
    for part in parts:
        if type(part) is slice:
            if part.step is not None and operator.index(part.step) <= 0:
                return None
        elif not (part is None or part is ... or type(part) is int):
            return _with_plain_integers(window, parts)
    return window.indexed(parts)


def _with_plain_integers(window: Window, parts: Sequence[object]) -> Window | None:
    plain = tuple(map(plain_index, parts))
    is_basic = all(each is None or each is ... or type(each) in (int, slice) for each in plain)
    return basic_view(window, plain) if is_basic else None


def plain_index(part: object) -> object:
    """torch takes numpy's integers, and tensors of one integer without axes, as Python's."""
    if type(part) is torch.Tensor:
        return int(part) if part.ndim == 0 and part.dtype in (torch.int64, torch.int32) else part
    is_integer = type(part).__module__ == "numpy" and type(part).__name__[:3] in ("int", "uin")
    return operator.index(part) if is_integer else part  # type: ignore[arg-type]


_gives_views("__getitem__")(basic_view)


@_gives_views("permute")
def _permute(window: Window, *given: object, dims: object = None) -> Window | None:
    axes = axes_of(given or (dims,), len(window.shape))
    return window.permuted(axes) if len(axes) == len(window.shape) else None


@_gives_views("transpose", "swapaxes", "swapdims")
def _transpose(window: Window, dim0: int, dim1: int) -> Window:
    axes = list(range(len(window.shape)))
    first, second = axis_of(dim0, len(axes)), axis_of(dim1, len(axes))
    axes[first], axes[second] = second, first
    return window.permuted(axes)


@_gives_views("t", "T")
def _transpose_matrix(window: Window) -> Window | None:
    return window.permuted((1, 0)) if len(window.shape) == 2 else None


@_gives_views("mT")
def _transpose_last(window: Window) -> Window:
    return _transpose(window, -2, -1)  # type: ignore[return-value]


@_gives_views("movedim", "moveaxis")
def _move(window: Window, source: object, destination: object) -> Window | None:
    rank = len(window.shape)
    moved, places = axes_of((source,), rank), axes_of((destination,), rank)
    if len(moved) != len(places):
        return None
    axes = [axis for axis in range(rank) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        axes.insert(place, axis)
    return window.permuted(axes)


@_gives_views("unsqueeze")
def _unsqueeze(window: Window, dim: int) -> Window:
    return window.unsqueezed(axis_of(dim, len(window.shape) + 1))


@_gives_views("squeeze")
def _squeeze(window: Window, *given: object, dim: object = None) -> Window:
    axes = range(len(window.shape))
    chosen = axes_of(given or (dim,), len(axes)) if given or dim is not None else axes
    return window.permuted(a for a in axes if window.shape[a] != 1 or a not in chosen)


def _resolved(sizes: Shape, count: int) -> Shape:
    """With a size in the place of -1."""
    known = math.prod(sizes)
    if known < 0 and sizes.count(-1) == 1:
        sizes = tuple(count // -known if size == -1 else size for size in sizes)
    if min(sizes, default=1) <= 0 or math.prod(sizes) != count:
        raise Unsupported
    return sizes


@_gives_views("view")
def _view(window: Window, *given: object, size: object = None) -> Window | None:
    return window.reshaped(_resolved(integers(given or (size,)), window.numel))


@_gives_views("view_as")
def _view_as(window: Window, other: torch.Tensor) -> Window | None:
    return window.reshaped(_resolved(tuple(other.shape), window.numel))


@_gives_views("unflatten")
def _unflatten(window: Window, dim: int, sizes: object) -> Window | None:
    axis, shape = axis_of(dim, len(window.shape)), window.shape
    split = _resolved(integers((sizes,)), shape[axis])
    if not split or not window.numel:
        return None
    return window.reshaped((*shape[:axis], *split, *shape[axis + 1 :]))


@_gives_views("expand", "broadcast_to")
def _expand(window: Window, *given: object, size: object = None) -> Window | None:
    sizes = integers(given or (size,))
    old = (-1,) * (len(sizes) - len(window.shape)) + window.shape
    if len(old) != len(sizes):
        return None
    return window.expanded(tuple(b if a == -1 else a for a, b in zip(sizes, old, strict=True)))


@_gives_views("expand_as")
def _expand_as(window: Window, other: torch.Tensor) -> Window | None:
    return window.expanded(tuple(other.shape))


@_gives_views("select")
def _select(window: Window, dim: int, index: int) -> Window | None:
    return window.indexed((*[slice(None)] * axis_of(dim, len(window.shape)), operator.index(index)))


@_gives_views("narrow")
def _narrow(window: Window, dim: int, start: int, length: int) -> Window | None:
    axis = axis_of(dim, len(window.shape))
    start, length = axis_of(start, window.shape[axis]), operator.index(length)
    return (
        window.narrowed(axis, start, length) if 0 <= length <= window.shape[axis] - start else None
    )


@_gives_views("unfold")
def _unfold(window: Window, dimension: int, size: int, step: int) -> Window | None:
    axis, (size, step) = axis_of(dimension, len(window.shape)), integers((size, step))
    if not (0 < size <= window.shape[axis] and step > 0):
        return None
    shape, strides, offset = window.narrowed(axis, 0, (window.shape[axis] - size) // step + 1, step)
    return Window((*shape, size), (*strides, window.strides[axis]), offset)


@_gives_views("unbind")
def _unbind(window: Window, dim: int = 0) -> list[Window]:
    axis = axis_of(dim, len(window.shape))
    shape, strides, offset = window.permuted(a for a in range(len(window.shape)) if a != axis)
    step = window.strides[axis]
    return [Window(shape, strides, offset + n * step) for n in range(window.shape[axis])]


@_gives_views("split", "split_with_sizes")
def _split(window: Window, sizes: int | Sequence[int], /, dim: int = 0) -> list[Window] | None:
    axis = axis_of(dim, len(window.shape))
    total, lengths = window.shape[axis], integers((sizes,))
    if min(lengths, default=0) <= 0 or total == 0:
        return None
    if not isinstance(sizes, (list, tuple)):
        lengths = tuple(min(lengths[0], total - start) for start in range(0, total, lengths[0]))
    if sum(lengths) != total:
        return None
    return [window.narrowed(axis, sum(lengths[:n]), each) for n, each in enumerate(lengths)]


@_gives_views("chunk")
def _chunk(window: Window, chunks: int, dim: int = 0) -> Window | list[Window] | None:
    total = window.shape[axis_of(dim, len(window.shape))]
    return _split(window, -(-total // chunks), dim) if chunks > 0 else None


@handles("as_strided")
def _as_strided(
    input: object, size: object, stride: object, storage_offset: int | None = None
) -> torch.Tensor:
    cell, before = required(view_of(input))
    offset = before.offset if storage_offset is None else operator.index(storage_offset)
    window = Window(integers((size,)), integers((stride,)), offset)
    numbers = *window.shape, *window.strides, offset
    if len(window.shape) != len(window.strides) or min(numbers) < 0 or 0 in window.shape:
        raise Unsupported
    if window.span().stop > required(part_of(input)).value.numel:
        raise Unsupported
    return stand_in(cell, gives_tv_image(input), window)


def _copied(input: object, part: Part, shape: Shape) -> torch.Tensor:
    """A contiguous tensor with the part's elements, in their order."""
    if part.window.numel == 0:
        raise Unsupported
    return new_tensor(copy_of(part, dense(part.window.shape)), dense(shape), input)


@handles("reshape")
def _reshape(input: object, *given: object, shape: object = None) -> torch.Tensor:
    cell, window = required(view_of(input))
    sizes = _resolved(integers(given or (shape,)), window.numel)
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
        unfolded = required(_unfold(window, rank - 2 + number, sizes[number], steps[number]))
        assert isinstance(unfolded, Window)
        window = unfolded
    window = window.permuted((*range(rank - 2), -2, -1, -4, -3))
    shape = *window.shape[:-5], math.prod(window.shape[-5:-2]), math.prod(window.shape[-2:])
    return _copied(input, Part(value, window), shape)
