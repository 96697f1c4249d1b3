"""The kinds of argument that operators declare, as annotations, and checks of their values.

An annotation's type is what the operator gets. Its Kind says what the user may give.
"""

import numbers
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from torchdali._dali.data.array_types import FloatArray, IntArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.enums import (
    DALIDataType,
    DALIImageType,
    DALIInterpType,
    to_dali_type,
    torch_type,
)

_Element = TypeVar("_Element", bound=np.generic)


def _number(value: object) -> Any:
    if not isinstance(value, (float, int, numbers.Real, np.bool_)):
        raise TypeError
    return value


def _text(value: str | bytes | os.PathLike[str]) -> str:
    return os.fsdecode(value)


def _member(enumeration: Callable[[int], int]) -> Callable[[object], int]:
    return lambda value: int(enumeration(_number(value)))


def _data_type(value: object) -> int | None:
    kind = DALIDataType(value) if isinstance(value, int) else to_dali_type(value)
    return None if kind == DALIDataType.NO_TYPE else int(kind)


_CHECKS: dict[str, Callable[[Any], object]] = {
    "int": lambda value: int(_number(value)),
    "float": lambda value: float(_number(value)),
    "bool": lambda value: bool(_number(value)),
    "str": _text,
    "DALIDataType": _data_type,
    "DALIInterpType": _member(DALIInterpType),
    "DALIImageType": _member(DALIImageType),
    "object": lambda value: value,
}
_PLAIN_TYPES = {"str": str, "int": int}  # Lists of these may be millions long.


@dataclass(frozen=True)
class Kind:
    element: str
    many: bool = False
    # A node may give it. The operator then always gets an array, with a row for each sample.
    each: bool = False
    ragged: bool = False  # Short rows end in NaN.
    whole: bool = False  # The operator gets a node's batch as it is.
    choices: tuple[str, ...] = ()
    # A bare value is for all outputs. A list has a value, or None, for each of the first ones.
    per_output: bool = False
    takes_no_type: bool = False  # The operator gets None for NO_TYPE, and not its default.

    def __str__(self) -> str:
        name = " | ".join(map(repr, self.choices)) or self.element
        return f"list of {name}" if self.many else name

    @property
    def _dtype(self) -> type[np.number]:
        return np.float32 if self.element == "float" else np.int64

    def check(self, value: Any) -> object:
        """The value as plain data."""
        if self.element == "object":
            return value
        if isinstance(value, (np.ndarray, torch.Tensor)) and self.whole and value.ndim:
            return np.array(value.tolist(), self._dtype)
        if isinstance(value, (np.ndarray, torch.Tensor)):
            value = value.reshape(-1).tolist()
        several = isinstance(value, (list, tuple, range))
        if self.many:
            items = value if several else [value]
            if self.per_output:
                return [item if item is None else _CHECKS[self.element](item) for item in items]
            if set(map(type, items)) == {_PLAIN_TYPES.get(self.element)}:
                return list(items)
            if self.element != "str" and any(isinstance(item, (list, tuple)) for item in items):
                items = np.ravel(items).tolist()
            return list(map(_CHECKS[self.element], items))
        checked = _CHECKS[self.element](value[0] if several and len(value) == 1 else value)
        if self.choices and checked not in self.choices:
            raise ValueError
        return int(DALIDataType.NO_TYPE) if checked is None and self.takes_no_type else checked

    def deliver(self, value: Any, count: int) -> object:
        """What the operator gets, for plain data or a node's batch."""
        if value is None or self.whole:
            return value
        if self.takes_no_type and value == DALIDataType.NO_TYPE:
            return None
        if not self.each:
            return torch_type(value) if self.element == "DALIDataType" and not self.many else value
        dtype = self._dtype
        if not isinstance(value, Batch):
            rows = np.empty((count, len(value)) if self.many else count, dtype, "F")
            rows[:] = value
            return rows
        if self.ragged and not value.is_dense:
            padded = np.full((len(value), value.sizes.max()), np.nan, dtype)
            padded[np.arange(padded.shape[1]) < value.sizes[:, None]] = value.data.cpu().numpy()
            return padded
        rows = value.numpy().reshape(len(value), -1).astype(dtype)
        if not self.many and rows.shape[1] != 1:
            raise ValueError(f"it takes one value for each sample, got {value.shapes[0].tolist()}")
        return rows if self.many else rows[:, 0]


Int = Annotated[int, Kind("int")]
Ints = Annotated[Sequence[int], Kind("int", many=True)]
Float = Annotated[float, Kind("float")]
Floats = Annotated[Sequence[float], Kind("float", many=True)]
Bool = Annotated[bool, Kind("bool")]
Text = Annotated[str, Kind("str")]
Texts = Annotated[Sequence[str], Kind("str", many=True)]
DType = Annotated[torch.dtype, Kind("DALIDataType")]
Interp = Annotated[int, Kind("DALIInterpType")]
ImageType = Annotated[int, Kind("DALIImageType")]
Object = Annotated[Any, Kind("object")]
Layouts = Annotated[Sequence[str | None], Kind("str", many=True, per_output=True)]

# Uses of these are checked as arrays. The Any lets a default be written as the user would give it.
IntEach = Annotated[IntArray | Any, Kind("int", each=True)]
IntsEach = Annotated[IntArray | Any, Kind("int", many=True, each=True)]
FloatEach = Annotated[FloatArray | Any, Kind("float", each=True)]
FloatsEach = Annotated[FloatArray | Any, Kind("float", many=True, each=True)]
RaggedFloats = Annotated[FloatArray | Any, Kind("float", many=True, each=True, ragged=True)]
InterpEach = Annotated[IntArray | Any, Kind("DALIInterpType", each=True)]

# Each sample may have a list or a table of another size. See `int_lists`.
IntLists = Annotated[
    Batch | IntArray | Sequence[int], Kind("int", many=True, each=True, whole=True)
]
FloatLists = Annotated[
    Batch | FloatArray | Sequence[float], Kind("float", many=True, each=True, whole=True)
]
FloatOrTensor = Annotated[Batch | FloatArray | float, Kind("float", each=True, whole=True)]


def widen(rows: NDArray[_Element], width: int, name: str) -> NDArray[_Element]:
    """Gives each row `width` values, repeating a single one."""
    if rows.shape[1] == width:
        return rows
    if rows.shape[1] != 1:
        raise ValueError(f"{name} must have 1 or {width} values, got {rows[0].tolist()}")
    return rows.T.repeat(width, 0).T


def int_lists(
    given: IntLists, count: int, name: str
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each sample's list, which may have its own length: the values end to end, and the lengths."""
    if not isinstance(given, Batch):
        values = np.ravel(given).astype(np.int64)
        return np.tile(values, count), np.full(count, len(values))
    if given.dtype.is_floating_point or given.ndim > 1:
        raise TypeError(f"{name} must be lists of integers, got {given.ndim}-D {given.dtype}")
    return given.data.cpu().numpy().astype(np.int64), given.sizes


def require(holds: ArrayLike, name: str, values: NDArray[np.generic], rule: str) -> None:
    """`holds` has a row for each sample."""
    if np.count_nonzero(holds) < getattr(holds, "size", 1):
        row = np.argmin(np.reshape(holds, (len(values), -1)).all(1))
        raise ValueError(f"{name} must be {rule}, got {np.asarray(values)[row].tolist()}")


def require_floats(batch: Batch, what: str) -> None:
    if batch.dtype != torch.float32:
        raise TypeError(f"the {what} must be float32, got {batch.dtype}")
