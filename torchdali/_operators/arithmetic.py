"""The operators of nodes, and `math.*`, with DALI's type promotion and C's division."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from torchdali._batches.batch import Batch
from torchdali._batches.enums import torch_type
from torchdali._batches.moving import aligned
from torchdali._batches.numbers import computable
from torchdali._operators.arguments import Object, Text
from torchdali._operators.declaring import operator

_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _divide(a: Any, b: Any) -> Any:
    if a.is_floating_point():
        return a / b
    return torch.where(b == 0, 0, torch.div(a, b + (b == 0), rounding_mode="trunc"))


def _remainder(a: Any, b: Any) -> Any:
    return torch.fmod(a, b) if a.is_floating_point() else torch.fmod(a, b + (b == 0))


def _power(a: Any, b: Any) -> Any:
    return a**b if a.is_floating_point() else torch.where(b < 0, 0, a ** b.clamp(min=0))


_SAME_TYPE: dict[str, Callable[..., Any]] = {
    "+": torch.add,
    "-": torch.sub,
    "*": torch.mul,
    "//": _divide,
    "%": _remainder,
    "pow": _power,
    "negative": torch.neg,
    "abs": torch.abs,
    "min": torch.minimum,
    "max": torch.maximum,
    "clamp": lambda value, low, high: torch.minimum(torch.maximum(value, low), high),
}
_BITWISE = {"&": torch.bitwise_and, "|": torch.bitwise_or, "^": torch.bitwise_xor}
_COMPARING = {
    "==": torch.eq,
    "!=": torch.ne,
    "<": torch.lt,
    "<=": torch.le,
    ">": torch.gt,
    ">=": torch.ge,
}
_REAL: dict[str, Callable[..., Any]] = {
    "/": torch.div,
    "fpow": torch.pow,
    "fabs": torch.abs,
    "cbrt": lambda value: value.sign() * value.abs() ** (1 / 3),
    **{
        name: getattr(torch, name)
        for names in (
            ("sqrt", "rsqrt", "exp", "log", "log2", "log10", "floor", "ceil", "atan2"),
            ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
            ("asinh", "acosh", "atanh"),
        )
        for name in names
    },
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {**_SAME_TYPE, **_BITWISE, **_COMPARING, **_REAL}
_ON_BOOLEANS = {"*", "min", "max", "clamp", *_BITWISE, *_COMPARING}


def promote(a: torch.dtype, b: torch.dtype) -> torch.dtype:
    if a.is_floating_point or b.is_floating_point:
        return max((a, b), key=lambda dtype: (dtype.is_floating_point, dtype.itemsize))
    if torch.bool in (a, b):
        return a if b == torch.bool else b
    if a.is_signed == b.is_signed:
        return a if a.itemsize >= b.itemsize else b
    signed, unsigned = (a, b) if a.is_signed else (b, a)
    return _SIGNED[min(max(signed.itemsize, 2 * unsigned.itemsize), 8)]


@operator("_arithmetic")
def arithmetic(*inputs: Batch, function: Text, operands: Object) -> Batch:
    """`operands` has null for each input, and a value and its DALI type for each constant."""
    tensors, shapes = aligned(inputs)
    unused = iter(tensors)
    values = [
        next(unused)
        if item is None
        else torch.tensor(item[0], device="cpu", dtype=torch_type(item[1]))
        for item in operands
    ]
    dtype = functools.reduce(promote, (value.dtype for value in values))
    if function in _REAL and not dtype.is_floating_point:
        dtype = torch.float32
    if dtype == torch.bool and function not in _ON_BOOLEANS:
        raise TypeError(f"{function} does not take booleans alone; use &, | or ^, or cast")
    if dtype.is_floating_point and function in _BITWISE:
        raise TypeError(f"{function} takes integers and booleans, got {dtype}")
    device = inputs[0].device
    values = [computable(value.to(dtype)) for value in values]
    values = [
        v if v.device == device else torch.full_like(v, v.item(), device=device) for v in values
    ]
    result = _FUNCTIONS[function](*values)
    if function not in _COMPARING:
        result = result.to(dtype)
    return inputs[0].passing_info_to(
        Batch(result.reshape(-1), shapes, _layout(inputs, shapes.shape[1]))
    )


def _layout(inputs: tuple[Batch, ...], rank: int) -> str:
    longest = max((batch.layout for batch in inputs), key=len)
    if other := next((b.layout for b in inputs if not longest.endswith(b.layout)), None):
        raise ValueError(f"the layouts {longest!r} and {other!r} do not match")
    return longest if len(longest) == rank else ""


@operator("_truth")
def truth(data: Batch, *, negates: Object = False) -> Batch:
    """A condition: one boolean for each sample."""
    if (data.sizes != 1).any():
        raise ValueError(f"a condition must be a scalar, got the shape {data.shapes[0].tolist()}")
    truths = data.data.bool()
    return Batch(~truths if negates else truths, data.shapes[:, :0])
