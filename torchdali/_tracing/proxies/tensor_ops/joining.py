"""Calls that put tensors together."""

from collections.abc import Sequence

import torch

from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.reading import Arranged, arrange, laid_out
from torchdali._tracing.proxies.memory.tables import is_constant
from torchdali._tracing.proxies.memory.values import Part, Picture, Piece, Stack, Value
from torchdali._tracing.proxies.memory.windows import Shape, Window, dense
from torchdali._tracing.proxies.memory.writing import assembled, copy_of
from torchdali._tracing.proxies.tensor_ops.calls import (
    Unsupported,
    axis_of,
    handles,
    new_tensor,
    required,
)
from torchdali._tracing.proxies.tensor_ops.changing import converted
from torchdali._tracing.proxies.tensor_ops.real_tensors import part_of_real
from torchdali._tracing.proxies.tensors import part_of

# Each paste is a pass over the whole result.
_MOST_PASTES = 8


def stack(tensors: Sequence[object], dim: int = 0) -> torch.Tensor:
    """NotImplemented if torch must do it."""
    try:
        return _stack(tensors, dim)
    except Unsupported:
        return NotImplemented  # type: ignore[no-any-return]


def parts_of(tensors: Sequence[object]) -> list[Part]:
    """The tensors as parts of one dtype. Raises Unsupported unless one of them is deferred."""
    deferred = list(map(part_of, tensors))
    dtypes = {part.value.dtype for part in deferred if part is not None}
    if not dtypes:
        raise Unsupported
    parts = []
    for tensor, part in zip(tensors, deferred, strict=True):
        if part is None:
            if not (isinstance(tensor, torch.Tensor) and is_constant(tensor) and tensor.numel()):
                raise Unsupported
            part = part_of_real(tensor.as_subclass(torch.Tensor).clone())
            dtypes.add(tensor.dtype)
        parts.append(part)
    dtype = dtypes.pop()
    for other in dtypes:
        try:
            dtype = torch.promote_types(dtype, other)
        except RuntimeError:
            raise Unsupported from None
    return [converted(part, dtype) for part in parts] if dtypes else parts


@handles("stack")
def _stack(tensors: Sequence[object], dim: int = 0, *, axis: int | None = None) -> torch.Tensor:
    parts = parts_of(tensors)
    shape = parts[0].window.shape
    place = axis_of(dim if axis is None else axis, len(shape) + 1)
    if 0 in shape or any(part.window.shape != shape for part in parts):
        raise Unsupported
    sizes = *shape[:place], len(parts), *shape[place:]
    whole = [value for value, window in parts if type(value) is Picture and window == value.window]
    if place == 0 and len(whole) == len(parts):  # The usual case.
        return new_tensor(Stack(whole, sizes, whole[0].dtype), dense(sizes), *tensors)
    if place == len(shape):
        parts = [Part(value, window.unsqueezed(place)) for value, window in parts]
    target = _layout_of_cat(parts, place, tensors)
    window = target if place == len(shape) else required(target.reshaped(sizes))
    return new_tensor(joined(parts, place, target), window, *tensors)


@handles("cat", "concat", "concatenate")
def _cat(tensors: Sequence[object], dim: int = 0, *, axis: int | None = None) -> torch.Tensor:
    given = [each for each in tensors if getattr(each, "shape", None) != (0,)]  # torch skips these.
    parts = parts_of(given)
    if any(getattr(each, "dtype", None) != parts[0].value.dtype for each in tensors) and (
        len(given) < len(tensors)
    ):
        raise Unsupported
    first = parts[0].window.shape
    place = axis_of(dim if axis is None else axis, len(first))
    for _, (shape, _, _) in parts:
        rest = shape[:place], shape[place + 1 :]
        if 0 in shape or len(shape) != len(first) or rest != (first[:place], first[place + 1 :]):
            raise Unsupported
    target = _layout_of_cat(parts, place, tensors)
    return new_tensor(joined(parts, place, target), target, *tensors)


@handles("vstack")
def _vstack(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    return _cat(tensors, 0) if all(each.ndim > 1 for each in tensors) else NotImplemented


@handles("hstack")
def _hstack(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    return _cat(tensors, 1) if all(each.ndim > 1 for each in tensors) else NotImplemented


@handles("dstack")
def _dstack(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    if any(each.ndim < 2 for each in tensors):
        raise Unsupported
    return _cat([each.unsqueeze(2) if each.ndim == 2 else each for each in tensors], 2)


def suggests_channels_last(window: Window) -> bool:
    """torch's guess at the memory format of a batch of images or of volumes."""
    shape, strides, _ = window
    if len(shape) not in (4, 5) or strides[1] == 0:
        return False
    least = 0
    for axis in (1, *range(len(shape) - 1, 1, -1), 0):
        if strides[axis] < least or (axis == 0 and least == strides[1]):
            return False
        least = strides[axis] * shape[axis]
    return True


def in_format(shape: Shape, channels_last: bool) -> Window:
    return dense(shape, (0, *range(2, len(shape)), 1) if channels_last else None)


def _layout_of_cat(parts: Sequence[Part], axis: int, tensors: Sequence[object]) -> Window:
    first = parts[0].window.shape
    shape = *first[:axis], sum(part.window.shape[axis] for part in parts), *first[axis + 1 :]
    channels_last = len(parts) == len(tensors) and all(
        suggests_channels_last(part.window) for part in parts
    )
    return in_format(shape, channels_last)


def joined(parts: Sequence[Part], axis: int, target: Window) -> Value:
    """A memory in which the dense `target` shows the parts, one after the other along the axis."""
    if len(parts) == 1:
        return copy_of(parts[0], target)
    if (images := _joined_images(parts, axis, target)) is not None:
        return images
    pieces, start = [], 0
    for part in parts:
        pieces.append(Piece(target.narrowed(axis, start, part.window.shape[axis]), part))
        start += part.window.shape[axis]
    return assembled(target.numel, parts[0].value.dtype, None, pieces)


def _joined_images(parts: Sequence[Part], axis: int, target: Window) -> Value | None:
    runs: list[Arranged] = []
    for part in parts:
        # Only the order of the target's strides counts here.
        if (run := arrange(part, Window(part.window.shape, target.strides))) is None:
            return None
        runs.append(run)
    images = [image for run in runs for image in run.images]
    first, step = runs[0], target.strides[axis]
    is_outermost = step * target.shape[axis] == target.numel
    pictures_only = [image for image in images if isinstance(image, Picture)]
    if len(pictures_only) == len(images) == len(parts):
        is_plane = all(run.axes == first.axes and run.images[0].shape[0] == 1 for run in runs)
        if is_plane and len(parts) == target.shape[axis] == 3 and (is_outermost or step == 1):
            if first.axes and (picture := pictures.merged(pictures_only)):
                return laid_out([picture], not is_outermost)
        elif (
            first.axes
            and axis in first.axes[1:]
            and len(parts) <= _MOST_PASTES
            and all(run.axes == first.axes for run in runs)
            and (picture := pictures.side_by_side(pictures_only, is_across=axis == first.axes[2]))
        ):
            return laid_out([picture], first.is_interleaved)
    is_alike = all(
        run.images[0].shape == images[0].shape and run.is_interleaved == first.is_interleaved
        for run in runs
    )
    return laid_out(images, first.is_interleaved) if is_outermost and is_alike else None
