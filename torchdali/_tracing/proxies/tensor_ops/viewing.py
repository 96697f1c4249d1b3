"""Calls that give views."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from torchdali._tracing.consumers import UNKNOWN, consumers_of_result
from torchdali._tracing.proxies.memory.windows import Shape, Window
from torchdali._tracing.proxies.tensor_ops.calls import (
    Unsupported,
    as_returned,
    axes_of,
    axis_of,
    gives_tv_image,
    handles,
    integers,
    required,
)
from torchdali._tracing.proxies.tensors import part_of, show_through, stand_in, view_of

_Rule = TypeVar("_Rule", bound=Callable[..., Window | list[Window] | None])


def _gives_views(*names: str) -> Callable[[_Rule], _Rule]:
    """The rule gets the tensor's window, and gives that of each view."""

    def add(rule: _Rule) -> _Rule:
        @handles(*names)
        def handler(input: object, *args: object, **kwargs: object) -> object:
            cell, window = required(view_of(input))
            result, is_tv_image = required(rule(window, *args, **kwargs)), gives_tv_image(input)
            if isinstance(result, Window):
                return stand_in(cell, is_tv_image, result)
            return tuple(stand_in(cell, is_tv_image, each) for each in result)

        return rule

    return add


def _changes_shape(name: str, rule: Callable[..., Window | None]) -> None:
    @handles(name)
    def handler(tensor: torch.Tensor, *args: object, **kwargs: object) -> object:
        cell, window = required(view_of(tensor))
        if not show_through(tensor, cell, required(rule(window, *args, **kwargs))):
            raise Unsupported
        return as_returned(tensor)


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
    return _transpose(window, -2, -1)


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


def resolved(sizes: Shape, count: int) -> Shape:
    """The shape for so many elements, with a size in the place of -1."""
    known = math.prod(sizes)
    if known < 0 and sizes.count(-1) == 1:
        sizes = tuple(count // -known if size == -1 else size for size in sizes)
    if min(sizes, default=1) <= 0 or math.prod(sizes) != count:
        raise Unsupported
    return sizes


@_gives_views("view")
def _view(window: Window, *given: object, size: object = None) -> Window | None:
    return window.reshaped(resolved(integers(given or (size,)), window.numel))


@_gives_views("view_as")
def _view_as(window: Window, other: torch.Tensor) -> Window | None:
    return window.reshaped(resolved(tuple(other.shape), window.numel))


@_gives_views("unflatten")
def _unflatten(window: Window, dim: int, sizes: object) -> Window | None:
    axis, shape = axis_of(dim, len(window.shape)), window.shape
    split = resolved(integers((sizes,)), shape[axis])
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
def unfolded(window: Window, dimension: int, size: int, step: int) -> Window | None:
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
def _split(window: Window, split_size: int | Sequence[int], dim: int = 0) -> list[Window] | None:
    axis = axis_of(dim, len(window.shape))
    total, lengths = window.shape[axis], integers((split_size,))
    if min(lengths, default=0) <= 0 or total == 0:
        return None
    if not isinstance(split_size, (list, tuple)):
        lengths = tuple(min(lengths[0], total - start) for start in range(0, total, lengths[0]))
    if sum(lengths) != total:
        return None
    return [window.narrowed(axis, sum(lengths[:n]), each) for n, each in enumerate(lengths)]


@_gives_views("chunk")
def _chunk(window: Window, chunks: int, dim: int = 0) -> list[Window] | None:
    total = window.shape[axis_of(dim, len(window.shape))]
    return _split(window, -(-total // chunks), dim) if chunks > 0 else None


@_gives_views("tensor_split")
def _split_evenly(window: Window, sections: int, dim: int = 0) -> list[Window] | None:
    if type(sections) is not int or sections <= 0:
        return None
    size, longer = divmod(window.shape[axis_of(dim, len(window.shape))], sections)
    return _split(window, [size + (number < longer) for number in range(sections)], dim)


_changes_shape("unsqueeze_", _unsqueeze)
_changes_shape("squeeze_", _squeeze)
_changes_shape("transpose_", _transpose)
_changes_shape("t_", _transpose_matrix)


@handles("einsum")
def _einsum(equation: str, *operands: object) -> torch.Tensor:
    """For one that only reorders the axes."""
    cell, window = required(view_of(operands[0]) if len(operands) == 1 else None)
    before, _, after = str(equation).replace(" ", "").partition("->")
    is_plain = before.isascii() and before.isalpha() and sorted(before) == sorted(after)
    if not is_plain or not len(set(before)) == len(before) == len(window.shape):
        raise Unsupported
    return stand_in(cell, gives_tv_image(*operands), window.permuted(map(before.index, after)))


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


@handles("data")
def _data(input: object) -> torch.Tensor:
    """As an argument it is real, since it is the way to serve the calls that refuse a stand-in."""
    if not consumers_of_result().isdisjoint(["CALL", UNKNOWN]):
        raise Unsupported
    cell, window = required(view_of(input))
    return stand_in(cell, gives_tv_image(input), window)
