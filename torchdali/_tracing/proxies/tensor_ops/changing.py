"""Takes a pointwise call to the tables of the pictures that a window shows, in any layout."""

import functools
from collections.abc import Hashable, Sequence

import torch

from torchdali._tracing.proxies.memory.reading import Axes, arrange, laid_out
from torchdali._tracing.proxies.memory.tables import Operation
from torchdali._tracing.proxies.memory.values import (
    AnyImage,
    Assembly,
    Computed,
    Derived,
    Part,
    Picture,
    Piece,
    Value,
    ancestry,
)
from torchdali._tracing.proxies.memory.windows import Window, dense_like
from torchdali._tracing.proxies.memory.writing import copy_of
from torchdali._tracing.proxies.tensor_ops.calls import Unsupported

_MOST_PIECES = 16


@functools.lru_cache(256)
def packed(window: Window) -> Window:
    return Window(window.shape, window.strides) if window.is_dense() else dense_like(window)


def changed_by(
    part: Part, target: Window, run: Operation, key: Hashable, is_uniform: bool
) -> Value | None:
    """The memory in which `target` shows the result. A uniform call treats all channels alike."""
    value, window = part
    rank = len(window.shape)
    if type(value) is Picture and window == value.window == target:  # The usual case.
        return value.after(_on_copy(run), key)
    arranged = arrange(part, target)
    if arranged is not None and (is_uniform or arranged.axes):
        if is_uniform or arranged.axes is None:
            operation = _on_copy(run)
        else:
            operation, key = _along(run, rank, arranged.axes), (key, rank, arranged.axes)
        images = _after(arranged.images, operation, key)
        return None if images is None else laid_out(images, arranged.is_interleaved)
    changed = _throughout(value, _on_copy(run), key) if is_uniform else None
    return None if changed is None else copy_of(Part(changed, window), target)


def _on_copy(run: Operation) -> Operation:
    def operation(image: torch.Tensor) -> torch.Tensor:
        result = run(image.clone()).as_subclass(torch.Tensor)
        return result.view(image.shape)  # It fails if a constant was broadcast over the image.

    return operation


def _along(run: Operation, rank: int, axes: Axes) -> Operation:
    """The call gets the image's axes in the places that they have in its tensor."""
    places = [axes.index(axis) if axis in axes else None for axis in range(rank)]

    def operation(image: torch.Tensor) -> torch.Tensor:
        copy = image.clone(memory_format=torch.contiguous_format)
        given = copy.as_strided(*Window(tuple(copy.shape), copy.stride()).permuted(places))
        result = run(given).as_subclass(torch.Tensor).view(given.shape)
        return result.as_strided(*Window(tuple(result.shape), result.stride()).permuted(axes))

    return operation


def _after(
    images: Sequence[AnyImage], operation: Operation, key: Hashable
) -> Sequence[AnyImage] | None:
    """A table shows whether the call treats all images alike, so there must be a picture."""
    changed: list[AnyImage] = []
    for image in images:
        result = image.after(operation, key) if isinstance(image, Picture) else image
        if result is None:
            return None
        changed.append(result)
    if not any(type(image) is Picture for image in images):
        return None
    return [image if isinstance(image, Picture) else operation(image) for image in changed]


def _throughout(value: Value, operation: Operation, key: Hashable) -> Value | None:
    """For a call that treats all channels alike too, so that their layout does not matter."""
    if not isinstance(value, Derived):
        images = _after(value.images, operation, key)
        return None if images is None else laid_out(images, value.is_interleaved)
    if type(value) is not Assembly or not 0 < len(value.pieces) <= _MOST_PIECES:
        return None
    if not isinstance(value.base, torch.Tensor | None):
        return None
    changed: dict[int, Value | None] = {}
    for _, source in value.pieces:
        if isinstance(source, Part) and id(source.value) not in changed:
            is_leaf = not isinstance(source.value, Derived)
            changed[id(source.value)] = (
                _throughout(source.value, operation, key) if is_leaf else None
            )
    made = [each for each in changed.values() if each is not None]
    if not made or len(made) < len(changed):
        return None
    results = dict(zip(changed, made, strict=True))
    pieces = [
        Piece(window, Part(results[id(each.value)], each.window))
        if isinstance(each, Part)
        else Piece(window, operation(each))
        for window, each in value.pieces
    ]
    base = None if value.base is None else operation(value.base)
    return Assembly(value.numel, made[0].dtype, base, pieces)


def is_exact(value: Value) -> bool:
    leaves, derived = ancestry([value])
    tables = [image.table for leaf in leaves for image in leaf.images if isinstance(image, Picture)]
    return all(table.is_exact for table in tables) and all(each.is_exact for each in derived)


def possible_values(value: Value) -> torch.Tensor | None:
    """A flat tensor with every value that the memory may hold, where tables tell that."""
    if isinstance(value, Derived):
        return None
    found: dict[int, torch.Tensor] = {}
    for image in value.images:
        if not isinstance(image, Picture):
            found[id(image)] = image
        elif image.table.holds_floats:
            return None
        else:
            found[id(image.table)] = image.table.values
            found |= {id(values): values for _, values in image.patches}
    return torch.cat([each.flatten() for each in found.values()])


def call_method(tensor: torch.Tensor, name: str, *args: object, **kwargs: object) -> torch.Tensor:
    result: torch.Tensor = getattr(tensor, name)(*args, **kwargs)
    return result


def cast(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return tensor.to(dtype, copy=True)


def converted(part: Part, dtype: torch.dtype) -> Part:
    """The same elements in another dtype, in any layout."""
    if part.value.dtype == dtype:
        return part
    target = packed(part.window)
    value = changed_by(part, target, lambda tensor: tensor.to(dtype), ("to", dtype), True)
    if value is None:
        if not (dtype.is_floating_point or is_exact(part.value)):
            raise Unsupported  # A last bit could become a whole level.
        value = Computed(target, dtype, cast, (part, dtype), {})
    return Part(value, target)
