"""Python values as a graph's constants."""

import builtins
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._dali.data.enums import DALIDataType, to_dali_type, to_numpy_type
from torchdali._dali.data.foreign import tensor_of


def _cast(dtype: DALIDataType) -> Callable[["ScalarConstant"], "ScalarConstant"]:
    return lambda self: ScalarConstant(self.value, dtype)


def _comparison(
    compare: Callable[[object, object], bool],
) -> Callable[["ScalarConstant", object], bool]:
    return lambda self, other: compare(self.value, other) if np.isscalar(other) else NotImplemented


class ScalarConstant:
    """A number with a type, which decides the type of the expressions that it is in."""

    def __init__(self, value: Any, dtype: DALIDataType | None = None) -> None:
        if hasattr(value, "item"):
            value, dtype = value.item(), to_dali_type(value.dtype) if dtype is None else dtype
        if not isinstance(value, (int, float)):
            raise TypeError(f"a scalar constant must be a bool, an int or a float, got {value!r}")
        if dtype is None:
            whole = DALIDataType.INT32 if -(2**31) <= value < 2**31 else DALIDataType.INT64
            dtype = {bool: DALIDataType.BOOL, float: DALIDataType.FLOAT}.get(type(value), whole)
        self.dtype = DALIDataType(dtype)
        self.shape: list[int] = []
        convert: type = {"b": bool, "f": float}.get(np.dtype(to_numpy_type(dtype)).kind, int)
        self.value = convert(value)

    def __repr__(self) -> str:
        return f"{self.value}:{self.dtype}"

    def __bool__(self) -> builtins.bool:
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __hash__ = None  # type: ignore[assignment]
    bool = _cast(DALIDataType.BOOL)
    int8, int16 = _cast(DALIDataType.INT8), _cast(DALIDataType.INT16)
    int32, int64 = _cast(DALIDataType.INT32), _cast(DALIDataType.INT64)
    uint8, uint16 = _cast(DALIDataType.UINT8), _cast(DALIDataType.UINT16)
    uint32, uint64 = _cast(DALIDataType.UINT32), _cast(DALIDataType.UINT64)
    float16, float32 = _cast(DALIDataType.FLOAT16), _cast(DALIDataType.FLOAT)
    float64 = _cast(DALIDataType.FLOAT64)


def is_number(value: object) -> bool:
    """Whether it is a single number of Python, numpy or torch."""
    if isinstance(value, (np.generic, np.ndarray, torch.Tensor)):
        return value.ndim == 0
    return isinstance(value, (int, float))


def plain_array(value: object, narrows: bool) -> NDArray[np.generic]:
    """A copy. As in DALI, only a torch tensor keeps 64 bits without a type being asked for."""
    try:
        array = tensor_of(value).cpu().numpy().copy()
    except (TypeError, ValueError) as error:
        raise TypeError(f"expected a node, a number or an array, got {value!r:.200}") from error
    if not narrows or isinstance(value, torch.Tensor) or array.dtype.itemsize < 8:
        return array
    narrow = array.astype(f"{array.dtype.kind}4")
    return narrow if array.dtype.kind == "f" or np.array_equal(narrow, array) else array
