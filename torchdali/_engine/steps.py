"""The steps of a recipe, encoded as csrc/image/steps.cpp reads them. Adding steps chains them."""

import struct
from collections.abc import Sequence
from enum import IntEnum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

Step = bytes
STEP_BYTES = 80
# The kind, its arguments, and the size of the data that follows.
_PACKERS = [struct.Struct(f"d{count}d{64 - 8 * count}xd").pack for count in range(9)]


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


class Kind(IntEnum):
    RESIZE = 0
    RESIZE_SHORT_SIDE = auto()
    CENTER_CROP = auto()
    RANDOM_CROP = auto()
    RANDOM_AREA = auto()
    PAD = auto()
    FLIP = auto()
    CROP = auto()
    SWAP_AXES = auto()
    WARP = auto()
    LOOK_UP = auto()
    GREY = auto()
    BRIGHTNESS = auto()
    SATURATION = auto()
    CONTRAST = auto()
    HUE = auto()
    AUTOCONTRAST = auto()
    EQUALIZE = auto()
    CONVOLVE = auto()
    BOX_BLUR = auto()
    PILLOW_GAUSSIAN_BLUR = auto()
    TORCH_GAUSSIAN_BLUR = auto()
    PATCH = auto()
    WINDOW = auto()
    MIX = auto()
    NOTHING = auto()
    # csrc/image/dali_steps.h has the arguments of these.
    UPRIGHT = auto()
    RANDOM_WINDOW = auto()  # An eighth says whether to crop it, or to leave it to the next resize.
    RESIZE_WINDOW = auto()
    PLACED_CROP = auto()


def _step(kind: Kind, *arguments: float, data: bytes = b"") -> Step:
    head = _PACKERS[len(arguments)](kind, *arguments, len(data))
    return b"".join((head, data, bytes(-len(data) % STEP_BYTES))) if data else head


def column(count: int, kind: Kind, *arguments: Any) -> NDArray[np.float64]:
    """A step without data for each of `count` images. Each argument is one value, or one for each.

    SWAP_AXES takes whether to swap. WINDOW takes an axis, its new size, and the origin, scale and
    radius of DALI's triangular filter. The rest take what the functions below give them.
    """
    steps = np.zeros((count, STEP_BYTES // 8))
    for field, values in enumerate((kind, *arguments)):
        steps[:, field] = values
    return steps


def mix_column(matrices: NDArray[np.float32]) -> NDArray[np.float64]:
    """An affine map of each image's channels: three rows of three factors and an offset."""
    steps = column(len(matrices), Kind.MIX)
    steps.view(np.float32)[:, 2:14] = matrices.reshape(-1, 12)
    return steps


def kind_of(step: Step) -> bytes:
    return step[:8]


def _pixel(colour: Sequence[int]) -> int:
    return int.from_bytes(bytes(colour), "little")


def resize(width: int, height: int, filter: Filter) -> Step:
    return _step(Kind.RESIZE, width, height, filter)


def resize_short_side(size: int | None, max_size: int | None, filter: Filter) -> Step:
    return _step(Kind.RESIZE_SHORT_SIDE, size or 0, max_size or 0, filter)


def crop(left: int, top: int, width: int, height: int) -> Step:
    return _step(Kind.CROP, left, top, width, height)


def center_crop(width: int, height: int) -> Step:
    return _step(Kind.CENTER_CROP, width, height)


def random_crop(width: int, height: int) -> Step:
    return _step(Kind.RANDOM_CROP, width, height)


def random_area(scale: tuple[float, float], ratio: tuple[float, float]) -> Step:
    """The crop of RandomResizedCrop."""
    return _step(Kind.RANDOM_AREA, *scale, *ratio)


def pad(
    left_top_right_bottom: Sequence[int],
    mode: PadMode,
    fill: Sequence[int],
    least_size: tuple[int, int] = (0, 0),
) -> Step:
    """An axis still below `least_size` (width, height) gets the shortfall on both sides."""
    return _step(Kind.PAD, *left_top_right_bottom, *least_size, mode, _pixel(fill))


def flip(axis: Axis, probability: float) -> Step:
    return _step(Kind.FLIP, axis, probability)


def swap_axes() -> Step:
    return _step(Kind.SWAP_AXES, 1)


def warp(
    width: int, height: int, matrix: Sequence[float], filter: Filter, fill: Sequence[int]
) -> Step:
    """Pillow's affine transform, of six coefficients, or its perspective one, of eight."""
    data = struct.pack(f"{len(matrix)}d", *matrix)
    return _step(Kind.WARP, width, height, filter, _pixel(fill), data=data)


def look_up(table: bytes) -> Step:
    """The table has 256 bytes for each of three channels."""
    return _step(Kind.LOOK_UP, data=table)


def grey() -> Step:
    return _step(Kind.GREY)


def brightness(factor: float) -> Step:
    return _step(Kind.BRIGHTNESS, factor)


def saturation(factor: float) -> Step:
    return _step(Kind.SATURATION, factor)


def contrast(factor: float) -> Step:
    return _step(Kind.CONTRAST, factor)


def hue(shift: int) -> Step:
    """A full turn is 255."""
    return _step(Kind.HUE, shift)


def autocontrast(dark_percent: float, light_percent: float) -> Step:
    return _step(Kind.AUTOCONTRAST, dark_percent, light_percent)


def equalize() -> Step:
    return _step(Kind.EQUALIZE)


def convolve(weights_and_offset: bytes, factor: float) -> Step:
    """Ten floats, for a 3x3 filter. Factor zero gives the filtered image, and one the input."""
    return _step(Kind.CONVOLVE, factor, data=weights_and_offset)


def box_blur(radius_x: float, radius_y: float) -> Step:
    return _step(Kind.BOX_BLUR, radius_x, radius_y)


def pillow_gaussian_blur(sigma_x: float, sigma_y: float) -> Step:
    return _step(Kind.PILLOW_GAUSSIAN_BLUR, sigma_x, sigma_y)


def torch_gaussian_blur(radii: Sequence[int], sigmas: Sequence[float]) -> Step:
    return _step(Kind.TORCH_GAUSSIAN_BLUR, *radii, *sigmas)


def patch(left_top_width_height: Sequence[int], uniform: bool, elements: bytes) -> Step:
    """Overwrites part of the output with elements of its type: [C, H, W], or [C] if uniform."""
    return _step(Kind.PATCH, *left_top_width_height, uniform, data=elements)
