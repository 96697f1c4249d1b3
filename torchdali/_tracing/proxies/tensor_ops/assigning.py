"""Calls that write into a tensor, or pick its elements by a list of indices."""

import itertools
import numbers
from collections.abc import Sequence

import numpy as np
import torch

from torchdali._tracing.proxies.cells import Cell
from torchdali._tracing.proxies.tables import is_constant
from torchdali._tracing.proxies.tensor_ops.calls import (
    Args,
    Function,
    Kwargs,
    Unsupported,
    axes_of,
    axis_of,
    gives_tv_image,
    handles,
    integers,
    new_tensor,
    required,
)
from torchdali._tracing.proxies.tensor_ops.joining import joined
from torchdali._tracing.proxies.tensor_ops.pointwise import converted
from torchdali._tracing.proxies.tensor_ops.real_tensors import adopt, window_of
from torchdali._tracing.proxies.tensor_ops.rehearsal import rehearse, small
from torchdali._tracing.proxies.tensor_ops.viewing import basic_view, plain_index
from torchdali._tracing.proxies.tensors import (
    DeferredTvImage,
    handlers,
    part_of,
    stand_in,
    view_of,
    with_output,
)
from torchdali._tracing.proxies.values import Assembly, Computed, Derived, Part, Stack, Value
from torchdali._tracing.proxies.windows import Window, dense
from torchdali._tracing.proxies.writing import copy_of, write


def target_of(tensor: object, source: object) -> tuple[Cell, Window]:
    """A real tensor becomes a stand-in, so that a deferred source can be written into it."""
    view = view_of(tensor)
    if view is None and view_of(source) is not None and adopt(tensor):
        view = view_of(tensor)
    return required(view)


def as_returned(tensor: object) -> object:
    """What a call that works in place returns. A TVTensor gives a plain alias by default."""
    if type(tensor) is DeferredTvImage and not gives_tv_image(tensor):
        return stand_in(*_plain_view(tensor))
    return tensor


def _plain_view(tensor: object) -> tuple[Cell, bool, Window]:
    cell, window = required(view_of(tensor))
    return cell, False, window


def overlaps_partly(cell: Cell, window: Window, source: object) -> bool:
    """torch refuses some such writes, and what the others give depends on their order."""
    view = view_of(source)
    if view is None or view[0] is not cell or view[1] == window:
        return False
    first, second = window.span(), view[1].span()
    if first.stop <= second.start or second.stop <= first.start or not window.numel:
        return False
    # numpy works on the addresses alone, and reads nothing.
    origin, as_strided = np.empty(1, np.uint8), np.lib.stride_tricks.as_strided
    one, other = (
        as_strided(as_strided(origin, (offset + 1,), (1,))[offset:], shape, strides)
        for shape, strides, offset in (window, view[1])
    )
    return bool(np.shares_memory(one, other))


def _source_for(cell: Cell, source: object) -> Part | torch.Tensor:
    dtype = cell.value.dtype
    if (part := part_of(source)) is not None:
        return converted(part, dtype) if part.window.numel else torch.empty(part.window.shape)
    if isinstance(source, torch.Tensor) and is_constant(source) and not source.is_complex():
        return source.as_subclass(torch.Tensor).to(dtype)
    raise Unsupported


def _assign(cell: Cell, window: Window, source: object) -> None:
    if view_of(source) == (cell, window):  # The last step of `tensor[index] += other`.
        return
    if overlaps_partly(cell, window, source) or not write(cell, window, _source_for(cell, source)):
        raise Unsupported


@handles("copy_")
def _copy(tensor: object, other: object, non_blocking: bool = False) -> object:
    _assign(*target_of(tensor, other), other)
    return as_returned(tensor)


@handles("fill_")
def _fill(tensor: object, value: object) -> object:
    cell, window = required(view_of(tensor))
    if not isinstance(value, numbers.Real):
        raise Unsupported
    try:
        constant = torch.empty((), dtype=cell.value.dtype, device="cpu").fill_(value)  # type: ignore[call-overload]
    except RuntimeError:
        raise Unsupported from None
    _assign(cell, window, constant)
    return as_returned(tensor)


@handles("zero_")
def _zero(tensor: object) -> object:
    return _fill(tensor, 0)


@handles("__setitem__")
def _set_item(tensor: object, key: object, value: object) -> None:
    if view_of(tensor) is None and type(tensor) is torch.Tensor:
        _places_of(window_of(tensor), key)  # It stays real if the key is of another kind.
    cell, whole = target_of(tensor, value)
    window, axis, indices = _places_of(whole, key)
    if not isinstance(value, torch.Tensor):
        constant = torch.empty((), dtype=cell.value.dtype, device="cpu")
        try:
            constant[...] = value if isinstance(value, numbers.Real) else None  # type: ignore[assignment]
        except (RuntimeError, ValueError, OverflowError):
            raise Unsupported from None
        value = constant
    while value.ndim > len(window.shape) and value.shape[0] == 1:
        value = value[0]
    if axis is None:
        return _assign(cell, window, value)
    shape = *window.shape[:axis], len(indices), *window.shape[axis + 1 :]
    source_view = view_of(value)
    if len(set(indices)) < len(indices) or (source_view and source_view[0] is cell):
        raise Unsupported
    if value.dtype != cell.value.dtype or window.may_overlap():
        raise Unsupported
    required(dense(value.shape).expanded(shape))
    source = _source_for(cell, value.expand(shape))
    for number, index in enumerate(indices):
        one: Part | torch.Tensor
        if isinstance(source, Part):
            one = Part(source.value, source.window.narrowed(axis, number, 1))
        else:
            one = source.narrow(axis, number, 1)
        write(cell, window.narrowed(axis, index, 1), one)


def _places_of(window: Window, key: object) -> tuple[Window, int | None, list[int]]:
    """The view that the key's slices give, and the axis and indices of its one list, if any."""
    if (view := basic_view(window, key)) is not None:
        return view, None, []
    parts = list(map(plain_index, key if type(key) is tuple else (key,)))
    lists = [n for n, part in enumerate(parts) if type(part) in (list, torch.Tensor, np.ndarray)]
    if len(lists) != 1:
        raise Unsupported
    (place,) = lists
    index, parts[place] = parts[place], slice(None)
    view = required(basic_view(window, tuple(parts)))
    before, after = parts[:place], parts[place + 1 :]
    if any(part is ... for part in before):
        axis = len(view.shape) - 1 - sum(type(part) is not int for part in after)
    else:
        axis = sum(type(part) is not int for part in before)
    return view, axis, _indices_of(index, view.shape[axis])


def _indices_of(index: object, size: int) -> list[int]:
    """A bad index on the GPU would end the process."""
    if isinstance(index, (torch.Tensor, np.ndarray)):
        kind = str(index.dtype).rpartition(".")[2]
        if index.ndim != 1 or kind not in ("int64", "int32", "bool"):
            raise Unsupported
        index = index.tolist()
    if not isinstance(index, list) or not index:
        raise Unsupported
    if len(index) == size and all(type(each) is bool for each in index):
        index = [place for place, is_taken in enumerate(index) if is_taken]
    plain = list(map(plain_index, index))
    indices = [each % size for each in plain if type(each) is int and -size <= each < size]
    if not indices or len(indices) < len(plain):
        raise Unsupported
    return indices


def operand_of(tensor: object) -> Part:
    """For a call of torch's on the device.

    Later calls on a whole batch follow it there, or the engine would make the images once for each.
    """
    cell, window = required(view_of(tensor))
    value = cell.value
    assert not isinstance(value, torch.Tensor)
    if type(value) is Stack and len(value.images) > 1 and window.numel == value.numel:
        value = cell.value = Assembly(value.numel, value.dtype, value)
    return Part(value, window)


def _crosses_images(part: Part, axis: int) -> bool:
    value, window = part
    if isinstance(value, Derived):
        return True
    return window.shape[axis] > 3 and window.strides[axis] * len(value.images) >= value.numel


def _picked(
    tensor: object, window: Window, axis: int, indices: Sequence[int], target: Window
) -> Value:
    value = required(part_of(tensor)).value
    steps = {b - a for a, b in itertools.pairwise(indices)} or {1}
    if len(steps) == 1 and not _crosses_images(Part(value, window), axis):
        run = window.narrowed(axis, indices[0], len(indices), steps.pop())
        return copy_of(Part(value, run), target)
    if len(indices) <= 3:
        return joined([Part(value, window.narrowed(axis, n, 1)) for n in indices], axis, target)
    arguments = Part(operand_of(tensor).value, window), axis, torch.tensor(indices, device="cpu")
    return Computed(target, value.dtype, torch.index_select, arguments, {})


@handles("__getitem__")
def _get_item(tensor: object, key: object) -> torch.Tensor:
    value, whole = required(part_of(tensor))
    window, place, indices = _places_of(whole, key)
    axis, count = required(place), small(len(indices))
    shape = *window.shape[:axis], len(indices), *window.shape[axis + 1 :]
    model_key = *[slice(None)] * axis, [0] * count
    outcome = rehearse(("index", axis, count), lambda x: x[model_key], [(window, value.dtype)])
    target = required(required(outcome).window(shape, window))
    return new_tensor(_picked(tensor, window, axis, indices, target), target, tensor)


@handles("index_select")
def _index_select(input: object, dim: int, index: torch.Tensor) -> torch.Tensor:
    window = required(part_of(input)).window
    axis = axis_of(dim, len(window.shape))
    if type(index) is not torch.Tensor or index.dtype == torch.bool or bool((index < 0).any()):
        raise Unsupported
    indices = _indices_of(index, window.shape[axis])
    target = dense((*window.shape[:axis], len(indices), *window.shape[axis + 1 :]))
    if not target.numel:
        raise Unsupported
    return new_tensor(_picked(input, window, axis, indices, target), target, input)


@handles("flip")
def _flip(input: object, *given: object, dims: object = None) -> torch.Tensor:
    part = required(part_of(input))
    value, window = part
    axes = axes_of(given or (dims,), len(window.shape))
    outcome = rehearse(("flip", *axes), lambda x: x.flip(axes), [(window, value.dtype)])
    target = required(required(outcome).window(window.shape, window))
    if any(_crosses_images(part, axis) for axis in axes):
        flipped: Value = Computed(target, value.dtype, torch.flip, (operand_of(input), axes), {})
    else:
        flipped = copy_of(Part(value, window.flipped(axes)), target)
    return new_tensor(flipped, target, input)


@handles("fliplr")
def _flip_columns(input: object) -> torch.Tensor:
    return _flip(input, 1)


@handles("flipud")
def _flip_rows(input: object) -> torch.Tensor:
    return _flip(input, 0)


@handles("rot90")
def _rotate(input: torch.Tensor, k: int = 1, dims: object = (0, 1)) -> torch.Tensor:
    axes = axes_of((dims,), input.ndim)
    if len(axes) != 2 or view_of(input) is None:
        raise Unsupported
    if k % 4 == 0:
        return torch.clone(input, memory_format=torch.contiguous_format)
    return _flip(input, axes) if k % 4 == 2 else _flip(input, axes[k % 4 == 1]).transpose(*axes)


@handles("roll")
def _roll(input: object, shifts: object, dims: object = ()) -> torch.Tensor:
    value, window = required(part_of(input))
    steps, axes = integers((shifts,)), integers((dims,))
    ones = [1] * len(steps)
    outcome = rehearse(
        ("roll", len(steps), axes), lambda x: x.roll(ones, axes), [(window, value.dtype)]
    )
    target = required(required(outcome).window(window.shape, window))
    rolled = Computed(target, value.dtype, torch.roll, (operand_of(input), steps, axes), {})
    return new_tensor(rolled, target, input)


def _into_output(function: Function, args: Args, kwargs: Kwargs) -> object:
    """For a call with `out`, which must have the result's shape and dtype."""
    out, others = kwargs["out"], {name: each for name, each in kwargs.items() if name != "out"}
    if not isinstance(out, torch.Tensor):
        return NotImplemented
    if (view := view_of(out)) is not None:
        # The inputs of a join must not be in the output at all.
        joined_views = map(view_of, args[0]) if args and isinstance(args[0], Sequence) else ()
        if any(each and each[0] is view[0] for each in joined_views):
            return NotImplemented
        if any(overlaps_partly(*view, each) for each in args):
            return NotImplemented
    for handler in handlers[function]:
        result = handler(function, args, others)
        if result is NotImplemented:
            continue
        if isinstance(result, torch.Tensor) and (result.shape, result.dtype) == (
            out.shape,
            out.dtype,
        ):
            try:
                return _copy(out, result)
            except Unsupported:
                break
    return NotImplemented


with_output.append(_into_output)
