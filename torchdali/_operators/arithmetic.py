"""The operators of nodes, and `math.*`, with DALI's type promotion and C's division."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from torchdali._batches.batch import Batch, Shapes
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


def _clamp(value: Any, low: Any, high: Any) -> Any:
    return (value | low) & high if value.dtype == torch.bool else torch.clamp(value, low, high)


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
    "clamp": _clamp,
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
_TAKE_HOST_SCALARS = {"+", "-", "*"}  # Beside a tensor on the GPU, which saves a launch.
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
    # The text tells 0.0 from -0.0, which are equal as keys.
    described = tuple([item and (*item, str(item[0])) for item in operands])
    dtype, constants = _prepared(function, described, *[batch.dtype for batch in inputs])
    tensors, shapes = _broadcastable(inputs)
    first, unused, values = inputs[0], iter(tensors), []
    for value in constants:
        if value is None:
            value = next(unused)
            value = computable(value if value.dtype == dtype else value.to(dtype))
        elif value.device != first.device and function not in _TAKE_HOST_SCALARS:
            value = torch.full_like(value, value.item(), device=first.device)
        values.append(value)
    result = _FUNCTIONS[function](*values)
    if result.dtype != dtype and function not in _COMPARING:
        result = result.to(dtype)
    flat = result if result.ndim == 1 else result.reshape(-1)
    return first.passing_info_to(Batch(flat, shapes, _layout(inputs, shapes.shape[1])))


@functools.lru_cache(1024)
def _prepared(function: str, operands: Any, *dtypes: torch.dtype) -> tuple[torch.dtype, list[Any]]:
    """The type to compute in, and each constant in it, on the host."""
    constants = [
        item and torch.tensor(item[0], device="cpu", dtype=torch_type(item[1])) for item in operands
    ]
    unused = iter(dtypes)
    dtype = functools.reduce(promote, (next(unused) if c is None else c.dtype for c in constants))
    if function in _REAL and not dtype.is_floating_point:
        dtype = torch.float32
    if dtype == torch.bool and function not in _ON_BOOLEANS:
        raise TypeError(f"{function} does not take booleans alone; use &, | or ^, or cast")
    if dtype.is_floating_point and function in _BITWISE:
        raise TypeError(f"{function} takes integers and booleans, got {dtype}")
    return dtype, [c if c is None else computable(c.to(dtype)) for c in constants]


def _broadcastable(inputs: tuple[Batch, ...]) -> tuple[list[torch.Tensor], Shapes]:
    """As `aligned`, but quicker for the usual operands: equal shapes, and scalars."""
    shaped = [batch for batch in inputs if batch.shapes.size]
    if not shaped:
        return [batch.data for batch in inputs], inputs[0].shapes
    shapes = shaped[0].shapes
    if len(shaped) > 1 and len({batch.shapes.tobytes() for batch in shaped}) > 1:
        return aligned(inputs)
    if len(shaped) == len(inputs):
        return [batch.data for batch in inputs], shapes
    if not shaped[0].is_dense:
        return aligned(inputs)
    return [batch.data.view(len(shapes), -1) for batch in inputs], shapes


def _layout(inputs: tuple[Batch, ...], rank: int) -> str:
    layouts = {batch.layout for batch in inputs} - {""}
    if not layouts:
        return ""
    longest = max(layouts, key=len)
    if len(layouts) > 1 and not all(map(longest.endswith, layouts)):
        raise ValueError(f"the layouts {' and '.join(map(repr, sorted(layouts)))} do not match")
    return longest if len(longest) == rank else ""


@operator("_truth")
def truth(data: Batch, *, negates: Object = False) -> Batch:
    """A condition: one boolean for each sample."""
    if (data.sizes != 1).any():
        raise ValueError(f"a condition must be a scalar, got the shape {data.shapes[0].tolist()}")
    truths = data.data.bool()
    return Batch(~truths if negates else truths, data.shapes[:, :0])
