"""Calls that write into a tensor."""

import numbers
from collections.abc import Sequence

import numpy as np
import torch

from torchdali._tracing.proxies import lending
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.tables import is_constant
from torchdali._tracing.proxies.memory.values import Part
from torchdali._tracing.proxies.memory.windows import Window, dense
from torchdali._tracing.proxies.memory.writing import write
from torchdali._tracing.proxies.tensor_ops.calls import (
    Args,
    Function,
    Kwargs,
    Unsupported,
    as_returned,
    constant,
    handles,
    required,
)
from torchdali._tracing.proxies.tensor_ops.changing import converted
from torchdali._tracing.proxies.tensor_ops.picking import places_of
from torchdali._tracing.proxies.tensor_ops.real_tensors import adopt, window_of
from torchdali._tracing.proxies.tensors import (
    handlers,
    part_of,
    view_of,
    with_output,
)


def target_of(tensor: object, source: object) -> tuple[Cell, Window]:
    """A real tensor becomes a stand-in, so that a deferred source can be written into it."""
    view = view_of(tensor)
    if view is None and view_of(source) is not None and adopt(tensor):
        view = view_of(tensor)
    return required(view)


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
    _assign(cell, window, constant(value, cell.value.dtype)[0])
    return as_returned(tensor)


@handles("zero_")
def _zero(tensor: object) -> object:
    return _fill(tensor, 0)


@handles("__setitem__")
def _set_item(tensor: object, key: object, value: object) -> None:
    if view_of(tensor) is None and type(tensor) is torch.Tensor:
        places_of(window_of(tensor), key)  # It stays real if the key is of another kind.
    cell, whole = target_of(tensor, value)
    window, axis, indices = places_of(whole, key)
    if not isinstance(value, torch.Tensor):
        number = torch.empty((), dtype=cell.value.dtype, device="cpu")
        try:
            number[...] = value if isinstance(value, numbers.Real) else None  # type: ignore[assignment]
        except (RuntimeError, ValueError, OverflowError):
            raise Unsupported from None
        value = number
    while value.ndim > len(window.shape) and value.shape[0] == 1:
        value = value[0]
    if axis is None:
        return _assign(cell, window, value)
    shape = *window.shape[:axis], len(indices), *window.shape[axis + 1 :]
    source_view = view_of(value)
    if len(set(indices)) < len(indices) or (source_view and source_view[0] is cell):
        raise Unsupported
    if value.dtype != cell.value.dtype or window.may_overlap() or lending.is_lent(cell):
        raise Unsupported
    required(dense(value.shape).expanded(shape))
    source = _source_for(cell, value.expand(shape))
    for place, index in enumerate(indices):
        one: Part | torch.Tensor
        if isinstance(source, Part):
            one = Part(source.value, source.window.narrowed(axis, place, 1))
        else:
            one = source.narrow(axis, place, 1)
        write(cell, window.narrowed(axis, index, 1), one)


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
