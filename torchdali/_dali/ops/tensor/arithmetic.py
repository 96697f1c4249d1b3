"""The operators of nodes, and `math.*`, with DALI's type promotion and C's division."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._dali.data.algorithms.gather import aligned
from torchdali._dali.data.batch import CPU, Batch, InNumpy, Shapes, are_equal, numpy_type
from torchdali._dali.data.enums import torch_type
from torchdali._dali.data.numbers import computable
from torchdali._dali.ops.arguments import Object, Text
from torchdali._dali.ops.declaring import operator
from torchdali._io.blocking_pool import upload

_TOP_BIT = -(2**63)
_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

# A constant operand in both forms, or None in the place of an input.
_Constant = tuple[torch.Tensor, NDArray[np.generic]] | None


def _divide(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    if a.is_floating_point():
        return a / b
    return torch.where(b == 0, 0, torch.div(a, b + (b == 0), rounding_mode="trunc"))


def _remainder(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.fmod(a, b) if a.is_floating_point() else torch.fmod(a, b + (b == 0))


def _power(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a**b if a.is_floating_point() else torch.where(b < 0, 0, a ** b.clamp(min=0))


def _least(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """As in DALI, the result is `b` if either is NaN."""
    return torch.where(a < b, a, b) if a.is_floating_point() else torch.minimum(a, b)


def _greatest(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.where(a > b, a, b) if a.is_floating_point() else torch.maximum(a, b)


def _clamp(value: torch.Tensor, low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
    return (value | low) & high if value.dtype == torch.bool else torch.clamp(value, low, high)


_SAME_TYPE: dict[str, Callable[..., torch.Tensor]] = {
    "+": torch.add,
    "-": torch.sub,
    "*": torch.mul,
    "//": _divide,
    "%": _remainder,
    "pow": _power,
    "negative": torch.neg,
    "abs": torch.abs,
    "min": _least,
    "max": _greatest,
    "clamp": _clamp,
}
_SHIFTS = {"<<", ">>"}
_BITWISE: dict[str, Callable[..., torch.Tensor]] = {
    "&": torch.bitwise_and,
    "|": torch.bitwise_or,
    "^": torch.bitwise_xor,
    "~": torch.bitwise_not,
    "<<": torch.bitwise_left_shift,
    ">>": torch.bitwise_right_shift,
}
_COMPARING = {
    "==": torch.eq,
    "!=": torch.ne,
    "<": torch.lt,
    "<=": torch.le,
    ">": torch.gt,
    ">=": torch.ge,
}
_REAL: dict[str, Callable[..., torch.Tensor]] = {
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
_FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    **_SAME_TYPE,
    **_BITWISE,
    **_COMPARING,
    **_REAL,
}
_TAKE_HOST_SCALARS = {"+", "-", "*"}  # Beside a tensor on the GPU, which saves a launch.
# For scalars on the host. numpy is the quicker, and for these it gives the same bits.
_IN_NUMPY: dict[str, Callable[..., NDArray[np.generic]]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
}
_NUMPY_TYPES = {torch.bool, torch.int32, torch.int64, torch.float32, torch.float64}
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
    """`operands` has null for each input, and a value and its DALI type for each constant.

    Beside an input on the GPU, scalars may still be on the host.
    """
    # The text tells 0.0 from -0.0, which are equal as keys.
    described = tuple([item and (*item, str(item[0])) for item in operands])
    dtype, constants = _prepared(function, described, *[batch.dtype for batch in inputs])
    first, device = inputs[0], inputs[0].device
    if function in _IN_NUMPY and dtype in _NUMPY_TYPES and all(map(_is_host_scalar, inputs)):
        return first.passing_info_to(_of_host_scalars(function, dtype, constants, inputs))
    takes_scalar = len(inputs) == 2 and function in _TAKE_HOST_SCALARS
    if takes_scalar and (quick := _with_one_scalar(function, dtype, *inputs)) is not None:
        return first.passing_info_to(quick)
    if len(inputs) > 1 and len(devices := {batch.device for batch in inputs}) > 1:
        (device,) = devices - {CPU}
        inputs = tuple(
            b if b.device == device else b.holding(upload(b.data.to(dtype), device)) for b in inputs
        )
    tensors, shapes = _broadcastable(inputs)
    unused, values = iter(tensors), []
    for constant in constants:
        value = _as(next(unused), dtype) if constant is None else constant[0]
        if constant is not None and device != CPU and function not in _TAKE_HOST_SCALARS:
            value = torch.full_like(value, value.item(), device=device)
        values.append(value)
    if function in _SHIFTS:
        result = _shift(function, dtype, *values)
    elif dtype == torch.uint64:
        result = _unsigned(function, *values)
    else:
        result = _FUNCTIONS[function](*values)
    if result.dtype != dtype and function not in _COMPARING:
        result = result.to(dtype)
    flat = result if result.ndim == 1 else result.reshape(-1)
    return first.passing_info_to(Batch(flat, shapes, _layout(inputs, shapes.shape[1])))


def _shift(
    function: str, dtype: torch.dtype, values: torch.Tensor, counts: torch.Tensor
) -> torch.Tensor:
    """As on x86: in at least 32 bits, and with a count that wraps at that width."""
    counts = counts.long() & (63 if dtype.itemsize == 8 else 31)
    shifted = _BITWISE[function](values.long(), counts)
    if dtype == torch.uint64 and function == ">>":  # It is held as int64, whose sign has spread.
        shifted &= ~(torch.full_like(counts, -2) << (63 - counts))
    return shifted


def _unsigned(function: str, *values: torch.Tensor) -> torch.Tensor:
    """For uint64, which is held as int64. Flipping the top bit puts those in order."""
    compute: Callable[..., torch.Tensor] = _FUNCTIONS[function]
    if function in _COMPARING or function in ("min", "max", "clamp"):
        ordered = compute(*(value ^ _TOP_BIT for value in values))
        return ordered if function in _COMPARING else ordered ^ _TOP_BIT
    if function in ("//", "%"):
        a, b = values
        # Half of the dividend has no sign. Twice its quotient falls short by one at most.
        quotient = torch.where(b > 0, _divide((a >> 1) & ~_TOP_BIT, b) << 1, 0)
        quotient += _unsigned(">=", a - quotient * b, b)
        result = quotient if function == "//" else a - quotient * b
        return result.masked_fill_(b == 0, 0)
    return values[0].clone() if function == "abs" else compute(*values)


def _as(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return computable(values if values.dtype == dtype else values.to(dtype))


def _is_host_scalar(batch: Batch) -> bool:
    return not batch.shapes.size and batch.device == CPU


def _of_host_scalars(
    function: str, dtype: torch.dtype, constants: Sequence[_Constant], inputs: Sequence[Batch]
) -> Batch:
    unused = iter(inputs)
    values = [next(unused).elements() if value is None else value[1] for value in constants]
    with np.errstate(all="ignore"):
        result = _IN_NUMPY[function](*values, dtype=numpy_type(dtype), casting="unsafe")
    return InNumpy(result, inputs[0].shapes)


def _with_one_scalar(function: str, dtype: torch.dtype, left: Batch, right: Batch) -> Batch | None:
    """A scalar on the host that all samples share is a constant. None if there is none."""
    if bool(left.shapes.size) == bool(right.shapes.size):
        return None
    shaped, scalars = (left, right) if left.shapes.size else (right, left)
    if scalars.device != CPU or not are_equal(numbers := scalars.elements()):
        return None
    if function == "*" and numbers[0] == 1 and shaped.dtype == dtype:
        return Batch(shaped.data, shaped.shapes, shaped.layout)
    pair = _as(shaped.data, dtype), _as(torch.from_numpy(numbers[0, ...]), dtype)
    result = _FUNCTIONS[function](*(pair if shaped is left else pair[::-1]))
    result = result if result.dtype == dtype else result.to(dtype)
    return Batch(result, shaped.shapes, shaped.layout)


@functools.lru_cache(1024)
def _prepared(
    function: str, operands: tuple[tuple[float, int, str] | None, ...], *dtypes: torch.dtype
) -> tuple[torch.dtype, list[_Constant]]:
    """The type to compute in, and each constant in it, as a tensor on the host and as an array."""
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
    converted = (c if c is None else _as(c, dtype) for c in constants)
    return dtype, [c if c is None else (c, c.numpy()) for c in converted]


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
