"""The geometry steps of a recipe, encoded as csrc/image/steps.cpp reads them."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Step = tuple[float, ...]
_STEP_FIELDS = 10


class Axis(IntEnum):
    X = 0
    Y = 1


class Filter(IntEnum):
    NEAREST = 0
    BILINEAR = 1
    BICUBIC = 2


class PadMode(IntEnum):
    CONSTANT = 0
    EDGE = 1
    REFLECT = 2
    SYMMETRIC = 3


class PassOrder(IntEnum):
    """When Pillow resamples the vertical axis first."""

    NEVER = 0
    IF_VERY_TALL = 1  # From Pillow 12.2.
    IF_ROWS_SHRINK = 2  # From Pillow 13.0.


class _Kind(IntEnum):
    RESIZE = 0
    RESIZE_SHORT_SIDE = 1
    CENTER_CROP = 2
    RANDOM_CROP = 3
    RANDOM_AREA = 4
    PAD = 5
    FLIP = 6


def resize(width: int, height: int, filter: Filter) -> Step:
    return (_Kind.RESIZE, width, height, filter)


def resize_short_side(size: int | None, max_size: int | None, filter: Filter) -> Step:
    return (_Kind.RESIZE_SHORT_SIDE, size or 0, max_size or 0, filter)


def center_crop(width: int, height: int) -> Step:
    return (_Kind.CENTER_CROP, width, height)


def random_crop(width: int, height: int) -> Step:
    return (_Kind.RANDOM_CROP, width, height)


def random_area(scale: tuple[float, float], ratio: tuple[float, float]) -> Step:
    """The crop of RandomResizedCrop."""
    return (_Kind.RANDOM_AREA, *scale, *ratio)


def pad(
    left_top_right_bottom: Sequence[int],
    mode: PadMode,
    fill: Sequence[int],
    least_size: tuple[int, int] = (0, 0),
) -> Step:
    """An axis still below `least_size` (width, height) gets the shortfall on both sides."""
    pixel = int.from_bytes(bytes(fill), "little")
    return (_Kind.PAD, *left_top_right_bottom, *least_size, mode, pixel)


def flip(axis: Axis, probability: float) -> Step:
    return (_Kind.FLIP, axis, probability)


def pack_steps(steps: Sequence[Step]) -> NDArray[np.float64]:
    packed = np.zeros((len(steps), _STEP_FIELDS))
    for row, step in zip(packed, steps, strict=True):
        row[: len(step)] = step
    return packed
