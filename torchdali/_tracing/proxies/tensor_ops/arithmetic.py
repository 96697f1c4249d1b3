"""Arithmetic between images, or with a tensor that varies by pixel, as in MixUp.

torch does it on the device, so only what gives the same bits on every device is taken.
"""

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np
import torch

from torchdali._compat.modes import default_modes
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.reading import arrange
from torchdali._tracing.proxies.memory.tables import is_constant
from torchdali._tracing.proxies.memory.values import Computed, Part
from torchdali._tracing.proxies.memory.windows import Window
from torchdali._tracing.proxies.memory.writing import write
from torchdali._tracing.proxies.tensor_ops.assigning import (
    overlaps_partly,
    target_of,
)
from torchdali._tracing.proxies.tensor_ops.calls import (
    Unsupported,
    as_returned,
    handles,
    new_tensor,
    required,
)
from torchdali._tracing.proxies.tensor_ops.changing import converted, is_exact
from torchdali._tracing.proxies.tensor_ops.picking import operand_of
from torchdali._tracing.proxies.tensor_ops.real_tensors import window_of
from torchdali._tracing.proxies.tensor_ops.rehearsal import rehearse
from torchdali._tracing.proxies.tensors import part_of, view_of

_Operator = Callable[..., torch.Tensor]


def divide(first: torch.Tensor, second: torch.Tensor | float) -> torch.Tensor:
    """Given a number, CUDA would multiply by its reciprocal."""
    if not isinstance(second, torch.Tensor):
        dtype = first.dtype if first.is_floating_point() else torch.get_default_dtype()
        second = torch.full((), second, dtype=dtype, device=first.device)
    return first / second


def _add_multiple(first: torch.Tensor, second: torch.Tensor, alpha: float) -> torch.Tensor:
    return torch.add(first, second, alpha=alpha)


@functools.cache
def _fuses_multiples() -> bool:
    """Whether this CPU rounds such a sum once, as CUDA does, wherever an element lies."""
    with default_modes():
        steps = torch.arange(2 * 127, dtype=torch.float32)
        first, second, alpha = steps / 251 + 1, steps / -199 - 1, float(np.float32(0.7))
        fused = (first.double() + alpha * second.double()).float()
        keys = slice(None), slice(None, None, 2)
        return all(torch.equal(_add_multiple(first[k], second[k], alpha), fused[k]) for k in keys)


def _with_alpha(
    function: _Operator, first: object, second: object, alpha: object
) -> tuple[_Operator, Sequence[object]]:
    """The function and the operands of a call that may have an `alpha`."""
    if alpha is None:
        return function, (first, second)
    factor, dtypes = _plain(alpha), {getattr(each, "dtype", None) for each in (first, second)}
    are_tensors = isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor)
    if type(factor) is not float or not are_tensors or dtypes - {torch.uint8} != {torch.float32}:
        raise Unsupported
    if not (abs(factor) < 1e30 and _fuses_multiples()):
        raise Unsupported
    return _add_multiple, (first, second, factor if function is operator.add else -factor)


# Devices round 16-bit arithmetic at different points.
_ROUNDING = operator.add, operator.sub, operator.mul, divide, _add_multiple


def _plain(operand: object) -> object:
    if isinstance(operand, (np.floating, np.integer)):
        return operand.item()
    if isinstance(operand, torch.Tensor):
        if part_of(operand) is not None or is_constant(operand):
            return operand
    elif type(operand) in (int, float, bool):
        return operand
    raise Unsupported


def _described(tensor: torch.Tensor) -> tuple[Window, torch.dtype]:
    part = part_of(tensor)
    return (window_of(tensor), tensor.dtype) if part is None else (part.window, part.value.dtype)


def _broadcast(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    rank = max(len(first), len(second))
    first, second = ((1,) * (rank - len(shape)) + shape for shape in (first, second))
    if any(a != b and 1 not in (a, b) for a, b in zip(first, second, strict=True)):
        raise Unsupported
    return tuple(map(max, first, second))


def _kind_of(operand: object, function: _Operator) -> str:
    """A number may be out of a dtype's range, but a random factor needs no new rehearsal."""
    if isinstance(operand, torch.Tensor):
        return "tensor"
    is_factor = (function in _ROUNDING or function is _interpolate) and type(operand) is float
    return "float" if is_factor else repr(operand)


def computed(function: _Operator, *given: object, kind: type[Computed] = Computed) -> Part:
    operands = list(map(_plain, given))
    described = [_described(each) for each in operands if isinstance(each, torch.Tensor)]
    if not any(map(part_of, operands)):
        raise Unsupported
    shape = functools.reduce(_broadcast, (window.shape for window, _ in described))

    def run(*models: torch.Tensor) -> torch.Tensor:
        unused = iter(models)
        return function(*(next(unused) if isinstance(x, torch.Tensor) else x for x in operands))

    kinds = [_kind_of(each, function) for each in operands]
    outcome = required(rehearse((function, *kinds), run, described))
    is_narrow = outcome.dtype.is_floating_point and outcome.dtype.itemsize < 4
    if outcome.dtype.is_complex or (is_narrow and function in _ROUNDING):
        raise Unsupported
    target = required(outcome.window(shape, described[0][0]))
    return Part(kind(target, outcome.dtype, function, list(map(_kept, operands)), {}), target)


def _kept(operand: object) -> object:
    if part_of(operand) is not None:
        return operand_of(operand)
    if not isinstance(operand, torch.Tensor):
        return operand
    return operand.as_subclass(torch.Tensor).clone()


def _apply(
    function: _Operator, input: object, other: object, *, alpha: object = None
) -> torch.Tensor:
    if function is divide and not isinstance(input, torch.Tensor):
        raise Unsupported
    function, operands = _with_alpha(function, input, other, alpha)
    return new_tensor(*computed(function, *operands), input, other)


def _apply_reversed(function: _Operator, input: object, other: object) -> torch.Tensor:
    if isinstance(other, torch.Tensor):
        raise Unsupported
    return _apply(function, other, input)


def _apply_in_place(
    function: _Operator, tensor: torch.Tensor, other: object, *, alpha: object = None
) -> object:
    function, operands = _with_alpha(function, tensor, _plain(other), alpha)
    cell, window = target_of(tensor, other)
    if overlaps_partly(cell, window, other):
        raise Unsupported
    result = _onto_one_colour(tensor, other) if function is operator.add else None
    result = result or computed(function, *operands)
    if result.window.shape != window.shape or not torch.can_cast(result.value.dtype, tensor.dtype):
        raise Unsupported
    if not write(cell, window, converted(result, tensor.dtype)):
        raise Unsupported
    return as_returned(tensor)


def _onto_one_colour(tensor: torch.Tensor, other: object) -> Part | None:
    """For `zeros[i] += image`, which then needs no work by torch."""
    target, source = required(part_of(tensor)), part_of(other)
    if source is None or source.window.shape != target.window.shape:
        return None
    if torch.promote_types(source.value.dtype, tensor.dtype) != tensor.dtype:
        return None
    run = arrange(target, target.window)
    if run is None or len(run.images) > 1 or (colour := pictures.colour_of(run.images[0])) is None:
        return None
    levels = set(map(repr, colour.flatten().tolist()))
    if len(levels) > 1:
        return None
    assert isinstance(other, torch.Tensor)
    return part_of(other.to(tensor.dtype).add(colour[0].item()))


def _interpolate(start: torch.Tensor, end: torch.Tensor, weight: float) -> torch.Tensor:
    """The steps of torch's `lerp` on a CPU that fuses. `weight` is a float32's value."""
    base, factor = (start, weight) if abs(weight) < 0.5 else (end, weight - 1)
    return _add_multiple(base, end - start, factor)


@functools.cache
def _interpolates_alike() -> bool:
    with default_modes():
        steps = torch.arange(2 * 127, dtype=torch.float32)
        start, end = steps / 251 + 1, steps / -199 - 1
        return _fuses_multiples() and all(
            torch.equal(_interpolate(start[key], end[key], each), start[key].lerp(end[key], each))
            for key in (slice(None), slice(None, None, 2))
            for each in np.float32([0.3, 0.7]).tolist()  # type: ignore[arg-type,attr-defined]
        )


@handles("lerp")
def _lerp(input: torch.Tensor, end: torch.Tensor, weight: object) -> torch.Tensor:
    factor, dtypes = _plain(weight), {getattr(each, "dtype", None) for each in (input, end)}
    if type(factor) is not float or not abs(factor) < 1e30 or dtypes != {torch.float32}:
        raise Unsupported
    if not _interpolates_alike() or input.stride() != end.stride():
        raise Unsupported
    return new_tensor(*computed(_interpolate, input, end, float(np.float32(factor))), input, end)


def _compare(function: _Operator, input: object, other: object) -> torch.Tensor:
    if not all(is_exact(part.value) for part in map(part_of, (input, other)) if part):
        raise Unsupported  # A last bit could change the answer.
    if {getattr(each, "dtype", None) for each in (input, other)} & {torch.half, torch.bfloat16}:
        raise Unsupported
    return _apply(function, input, other)


@handles(also=[torch.where])
def _where(condition: object, input: object, other: object) -> torch.Tensor:
    if getattr(condition, "dtype", None) != torch.bool:
        raise Unsupported
    operands = condition, input, other
    return new_tensor(*computed(torch.where, *operands), *operands)


@handles("masked_fill")
def _masked_fill(input: torch.Tensor, mask: torch.Tensor, value: object) -> torch.Tensor:
    if (
        isinstance(value, torch.Tensor)
        or _broadcast(tuple(input.shape), tuple(mask.shape)) != input.shape
    ):
        raise Unsupported
    return new_tensor(*computed(torch.masked_fill, input, mask, value), input, mask)


@handles("masked_fill_")
def _masked_fill_in_place(tensor: torch.Tensor, mask: torch.Tensor, value: object) -> object:
    cell, window = required(view_of(tensor))
    if not write(cell, window, required(part_of(_masked_fill(tensor, mask, value)))):
        raise Unsupported
    return as_returned(tensor)


@handles("__setitem__")
def _set_where(tensor: torch.Tensor, key: object, value: object) -> None:
    """tensor[..., mask] = number"""
    *before, mask = (key if type(key) is tuple else (key,)) or (None,)
    if not isinstance(mask, torch.Tensor) or mask.dtype != torch.bool or not mask.ndim:
        raise Unsupported
    if not all(each is ... or (type(each) is slice and each == slice(None)) for each in before):
        raise Unsupported
    start = tensor.ndim - mask.ndim if ... in before else len(before)
    if before.count(...) > 1 or start < len(before) - before.count(...):
        raise Unsupported
    if mask.shape != tensor.shape[start : start + mask.ndim]:
        raise Unsupported
    _masked_fill_in_place(tensor, mask[(..., *[None] * (tensor.ndim - start - mask.ndim))], value)


for _name in ("gt", "ge", "lt", "le", "eq", "ne", "and", "or", "xor"):
    _function = getattr(operator, f"__{_name}__")
    handles(_name, f"__{_name}__")(functools.partial(_compare, _function))
for _name in ("logical_and", "logical_or"):
    handles(_name)(functools.partial(_compare, getattr(torch, _name)))
handles("maximum")(functools.partial(_apply, torch.maximum))
handles("minimum")(functools.partial(_apply, torch.minimum))
for _function, _names in (
    (operator.add, ["add"]),
    (operator.sub, ["sub", "subtract"]),
    (operator.mul, ["mul", "multiply"]),
    (divide, ["truediv", "div", "divide", "true_divide"]),
):
    handles(*_names, f"__{_names[0]}__")(functools.partial(_apply, _function))
    handles(f"__r{_names[0]}__")(functools.partial(_apply_reversed, _function))
    _in_place = *(f"{name}_" for name in _names), f"__i{_names[0]}__"
    handles(*_in_place)(functools.partial(_apply_in_place, _function))
