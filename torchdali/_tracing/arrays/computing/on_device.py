"""numpy's arithmetic that no table can hold, as with noise, a mask or several images.

torch does it on the device, in the dtype that numpy would choose, so only steps that give the same
bits everywhere are taken. numpy runs each call on a few elements, for its errors and its layout.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import torch

from torchdali._compat.modes import default_modes
from torchdali._program.programs import bytes_of
from torchdali._tracing.arrays import ghosts
from torchdali._tracing.arrays.ghosts import TORCH_TYPES
from torchdali._tracing.arrays.images import tensor_over
from torchdali._tracing.arrays.stand_in import (
    DeferredArray,
    is_deferred,
    new_array,
    part_of,
    real_of,
)
from torchdali._tracing.proxies.media import Array
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.values import Assembly, Computed, Derived, Part, Value
from torchdali._tracing.proxies.memory.windows import Window
from torchdali._tracing.proxies.tensor_ops.changing import changed_by, is_exact, possible_values

_Operand = Part | torch.Tensor
_DType = np.dtype[np.generic]

# torch's names, by numpy's.
_SMOOTH = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "true_divide": "div",
    "negative": "neg",
    "absolute": "abs",
    "minimum": "clamp_max",
    "maximum": "clamp_min",
}
_ROUNDING = {"rint": "round", "floor": "floor", "ceil": "ceil"}
_COMPARING = {
    name: name for name in ("less", "less_equal", "greater", "greater_equal", "not_equal")
}
_COMPARING["equal"] = "eq"
_OF_BITS = {name: name for name in ("bitwise_and", "bitwise_or", "logical_and", "logical_or")}
_OF_BITS |= {"invert": "bitwise_not", "logical_not": "logical_not"}
_NAMES = _SMOOTH | _ROUNDING | _COMPARING | _OF_BITS
_COMMUTING = "add", "mul", "clamp_max", "clamp_min"
_MOST_LISTED = 16


def _run(name: str, dtype: torch.dtype, *operands: torch.Tensor) -> torch.Tensor:
    if name == "cast":
        return operands[0].to(dtype, copy=True)
    if name == "where":
        return torch.where(operands[0], operands[1].to(dtype), operands[2].to(dtype))
    result: torch.Tensor = getattr(torch, name)(*(each.to(dtype) for each in operands))
    return result


def _look_up(indices: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    """A table with a column for each channel serves an image whose channels are last."""
    if table.ndim == 1:
        return table[indices.int()]
    return table[indices.int(), torch.arange(table.shape[1], device=table.device).int()]


class _Step(Computed):
    """A call of `_run`."""

    __slots__ = ()


class Bounded(Computed):
    """Floats that lie between known ends, so that what is made of them may be cast to integers."""

    __slots__ = ("ends",)
    ends: tuple[float, float]


def _given(argument: object) -> object:
    """A deferred array, a real one, or a number. None for anything else."""
    if type(argument) is DeferredArray:
        return argument if is_deferred(argument) else real_of(argument)
    if isinstance(argument, (list, tuple)) and len(argument) <= _MOST_LISTED:
        is_plain = all(isinstance(each, (int, float, np.number)) for each in argument)
        return np.array(argument) if is_plain else None
    is_plain = type(argument) in (np.ndarray, int, float, bool) or isinstance(argument, np.generic)
    return argument if is_plain else None


def _model(operand: object) -> object:
    if type(operand) is DeferredArray:
        operand = operand._ghost
    if type(operand) is not np.ndarray or not operand.ndim:
        return operand
    small = ghosts.miniature(operand)
    return small if 0 in small.strides else np.ones_like(small)


def _operand(given: object, dtype: _DType) -> _Operand:
    if type(given) is DeferredArray:
        return part_of(given)
    if type(given) is not np.ndarray or given.size <= 3:
        return tensor_over(np.array(given, dtype))
    repeats = [slice(None if stride else 1) for stride in given.strides]
    return tensor_over(
        np.array(given[tuple(repeats)], None if given.dtype in TORCH_TYPES else dtype)
    )


def _recorded(
    name: str, function: Callable[..., object], arguments: Sequence[object]
) -> DeferredArray | None:
    given = list(map(_given, arguments))
    values = [part_of(each).value for each in given if type(each) is DeferredArray]
    if any(each is None for each in given) or not any(value.files() for value in values):
        return None
    if "raise" in np.geterr().values():
        return None
    models = list(map(_model, given))
    try:
        with np.errstate(all="ignore"):
            shape = np.broadcast_shapes(*(getattr(each, "shape", ()) for each in given))
            small = np.asarray(function(*models))
            is_compared = name in _COMPARING.values()
            dtype = np.result_type(*models) if is_compared else small.dtype  # type: ignore[arg-type]
            if dtype not in TORCH_TYPES or dtype == np.float16 or 0 in shape:
                return None
            types = [np.dtype(bool) if name == "where" else dtype, dtype, dtype]
            operands = list(map(_operand, given, types))
    except (TypeError, ValueError, OverflowError):  # The real call will raise it.
        return None
    is_rounded = dtype.kind == "f"
    if name in _ROUNDING.values() and not is_rounded:
        return None
    if (name in _SMOOTH.values() and dtype.kind == "b") or (
        name in _OF_BITS.values() and is_rounded
    ):
        return None
    is_smooth = name in (*_SMOOTH.values(), "cast", "where") and is_rounded
    if not (is_smooth or all(map(is_exact, values))):
        return None  # A last bit could become a whole level.
    window, loop = ghosts.enlarged(small, shape), TORCH_TYPES[dtype]
    if name in _COMMUTING and type(operands[0]) is not Part:
        operands.reverse()
    value = _by_engine(name, loop, operands, window)
    value = value or _Step(window, TORCH_TYPES[small.dtype], _run, (name, loop, *operands), {})
    return new_array(Cell(value), window)


def _by_engine(
    name: str, dtype: torch.dtype, operands: Sequence[_Operand], window: Window
) -> Value | None:
    """For an image of resized floats, and constants."""
    first, *others = operands
    constants = [each for each in others if isinstance(each, torch.Tensor) and each.numel() <= 3]
    if type(first) is not Part or isinstance(first.value, Derived) or len(constants) < len(others):
        return None
    if first.window.shape != window.shape:
        return None
    key = name, dtype, *[(each.shape, bytes_of(each)) for each in constants]
    is_uniform = not any(each.ndim for each in constants)
    return changed_by(first, window, lambda x: _run(name, dtype, x, *constants), key, is_uniform)


def apply(ufunc: np.ufunc, arguments: Sequence[object]) -> DeferredArray | None:
    if ufunc is np.square:
        ufunc, arguments = np.multiply, [*arguments] * 2
    name = _NAMES.get(ufunc.__name__)
    return _recorded(name, ufunc, arguments) if name and len(arguments) == ufunc.nin else None


def where(condition: object, x: object, y: object) -> DeferredArray | None:
    is_mask = getattr(condition, "dtype", None) == np.bool_
    return _recorded("where", np.where, (condition, x, y)) if is_mask else None


def clip(array: object, low: object, high: object) -> DeferredArray | None:
    """Newer versions of numpy treat limits beyond an integer's range apart."""
    if type(array) is not DeferredArray or np.ndim(low) or np.ndim(high):  # type: ignore[arg-type]
        return None
    raised = array if low is None else apply(np.maximum, (array, low))
    clipped = raised if high is None or raised is None else apply(np.minimum, (raised, high))
    return None if clipped is array else clipped


def cast(array: DeferredArray, dtype: _DType, order: str, casting: str) -> DeferredArray | None:
    """What a float beyond an integer's range becomes depends on the device."""
    if array.dtype.kind == "f" and dtype.kind in "iu":
        with default_modes():
            ends = _ends_of(part_of(array), {}) if is_deferred(array) else None
        limits = np.iinfo(dtype.name)
        if ends is None or not limits.min - 1 < ends[0].item() <= ends[1].item() < limits.max + 1:
            return None
    return _recorded("cast", lambda values: values.astype(dtype, order, casting), (array,))


def look_up(array: DeferredArray, table: Array, window: Window) -> DeferredArray | None:
    """The table has a row for each byte, and the window is dense."""
    if not is_deferred(array) or array.dtype != np.uint8 or table.dtype not in TORCH_TYPES:
        return None
    arguments = part_of(array), tensor_over(table.copy())
    return new_array(
        Cell(Computed(window, TORCH_TYPES[table.dtype], _look_up, arguments, {})), window
    )


def _ends_of(operand: object, known: dict[int, torch.Tensor | None]) -> torch.Tensor | None:
    """The least and the greatest value that it may have, if both are known and finite."""
    source = operand.value if type(operand) is Part else operand
    if id(source) not in known:
        values = source if isinstance(source, torch.Tensor) else _extremes_of(source, known)
        ends = None if values is None else torch.stack([values.min(), values.max()])
        known[id(source)] = ends if ends is not None and ends.isfinite().all() else None
    return known[id(source)]


def _extremes_of(value: object, known: dict[int, torch.Tensor | None]) -> torch.Tensor | None:
    """Some values, between which all of its own lie."""
    assert isinstance(value, Value)
    if not isinstance(value, Derived):
        return possible_values(value)
    if value.dtype == torch.bool:
        return torch.tensor([False, True])
    if not value.dtype.is_floating_point:
        limits = torch.iinfo(value.dtype)
        return torch.tensor([limits.min, limits.max], dtype=value.dtype)
    if type(value) is Bounded:
        return torch.tensor(value.ends, dtype=value.dtype)
    sources: Sequence[object]
    if type(value) is Assembly:
        sources = [
            each for each in (value.base, *(p.source for p in value.pieces)) if each is not None
        ]
    elif type(value) is _Step and value.args[0] != "abs":
        sources = value.args[2:]
    else:
        return None
    ends = [each for source in sources if (each := _ends_of(source, known)) is not None]
    if len(ends) < len(sources):
        return None
    if type(value) is not _Step:
        return torch.cat(ends)
    if value.args[0] == "div" and ends[1][0] <= 0 <= ends[1][1]:
        return None
    # Each step rises or falls with each operand, so it has its extremes at the corners.
    corners = map(torch.stack, zip(*itertools.product(*ends), strict=True))
    return value.function(*value.args[:2], *corners)
