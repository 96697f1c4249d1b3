"""Reads arguments as OpenCV's bindings do. None stands for one that is rare, or an error."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from torchdali._program.opencv_operations import LONGEST_SIDE
from torchdali._program.types import Border

Pair = tuple[int, int]

BORDER_CONSTANT, BORDER_DEFAULT = 0, 4
# By OpenCV's number.
BORDERS = Border.FILL, Border.CLAMP, Border.REFLECT_1001, Border.WRAP, Border.REFLECT_101
_LARGEST = 2**30
_MATRIX_SIZE = 9


def integer(value: object) -> int | None:
    if type(value) is int or isinstance(value, np.integer):
        return int(value) if -_LARGEST < value < _LARGEST else None
    return None


def real(value: object) -> float | None:
    if type(value) is int or isinstance(value, (float, np.float32, np.integer)):
        return float(value) if -_LARGEST < value < _LARGEST else None
    return None


def pair(value: object) -> Pair | None:
    if type(value) is np.ndarray and value.dtype.kind in "iu":
        value = value.tolist()
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        return None
    first, second = integer(value[0]), integer(value[1])
    return None if first is None or second is None else (first, second)


def fits(size: Pair) -> bool:
    return 0 < size[0] <= LONGEST_SIDE and 0 < size[1] <= LONGEST_SIDE


def border_number(value: object) -> int | None:
    number = integer(value)
    return number if number is not None and 0 <= number < len(BORDERS) else None


def levels(value: object, order: Sequence[int]) -> tuple[int, ...] | None:
    """A colour for an array whose channel i is channel order[i] of its recording.

    The result has the recording's three channels. A single number is only the first channel's.
    """
    given = () if value is None else value if isinstance(value, (tuple, list)) else (value,)
    if len(given) > 4 or not all(isinstance(v, (int, float)) and abs(v) < _LARGEST for v in given):
        return None
    own = [min(max(round(level), 0), 255) for level in (*given, 0, 0, 0)[: len(order)]]
    return tuple(own * 3 if len(order) == 1 else [own[order.index(c)] for c in range(3)])


def floats(value: object, limit: float) -> NDArray[np.floating] | None:
    """A real array of floats, all of them smaller than the limit."""
    if type(value) is not np.ndarray or value.dtype not in (np.float32, np.float64):
        return None
    if 0 < value.size <= _MATRIX_SIZE:  # numpy's reductions are slow to start.
        return value if all(-limit < each < limit for each in value.ravel().tolist()) else None
    return value if value.size and -limit < value.min() and value.max() < limit else None
