"""Reads transforms' arguments. An error names the one that cannot be compiled."""

import math
import numbers
from collections.abc import Iterable, Sequence

from PIL import Image
from torchvision.transforms import InterpolationMode, functional

from torchdali._program.types import Filter

Size = tuple[int, int]  # Width and height.

_FILTERS = {
    "nearest": Filter.NEAREST,
    "nearest-exact": Filter.NEAREST,
    "bilinear": Filter.BILINEAR,
    "bicubic": Filter.BICUBIC,
    "lanczos": Filter.LANCZOS,
    "box": Filter.BOX,
    "hamming": Filter.HAMMING,
}


def whole(value: object, name: str, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**28:
        raise ValueError(f"{name} {value!r} is not a whole number from {least} on")
    return int(value)


def real(value: object, name: str) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} {value!r} is not a finite number")
    return float(value)


def width_height(size: Sequence[object]) -> Size:
    height, width = size
    return whole(width, "size"), whole(height, "size")


def crop_size(size: Sequence[object]) -> Size:
    width, height = width_height(size)
    if Image.MAX_IMAGE_PIXELS is not None and width * height > 2 * Image.MAX_IMAGE_PIXELS:
        raise ValueError(f"Pillow refuses size={size!r}; raise PIL.Image.MAX_IMAGE_PIXELS")
    return width, height


def interval(bounds: Iterable[float], name: str, least: float = 0) -> tuple[float, float]:
    low, high = map(float, bounds)
    is_range = least <= low <= high and math.isfinite(low + high)
    if not is_range or (name == "ratio" and low == 0):
        kind = "positive numbers" if least == 0 else "numbers"
        raise ValueError(f"{name}={bounds!r} is not a range of {kind}")
    return low, high


def four_sides(padding: object) -> list[int]:
    """A padding as its left, top, right and bottom sides."""
    given = list(padding) if isinstance(padding, Sequence) else [padding]
    if len(given) not in (1, 2, 4):
        raise ValueError(f"padding={padding!r} does not have 1, 2 or 4 values")
    return [whole(side, "padding", 0) for side in (given * 4)[:4]]


def levels(fill: object, of_floats: bool) -> list[float]:
    """A fill as one level for each of three channels."""
    given = fill if isinstance(fill, Sequence) else [0 if fill is None else fill]
    values = [real(level, "the fill") for level in given]
    if len(values) not in (1, 3) or not (of_floats or all(0 <= level < 256 for level in values)):
        raise ValueError(f"the fill {fill!r} is not one or three levels of the image's type")
    return (values * 3)[:3]


def interpolation(mode: object, takes_text: bool) -> str:
    """The value of an InterpolationMode."""
    if isinstance(mode, int):
        return Image.Resampling(mode).name.lower()
    if not isinstance(mode, (InterpolationMode, str) if takes_text else InterpolationMode):
        raise TypeError(f"interpolation={mode!r} is not an InterpolationMode")
    return str(getattr(mode, "value", mode))


def pillow_filter(mode: str) -> Filter:
    # torchvision's own table, which may have been edited.
    table = getattr(functional, "pil_modes_mapping", {})
    chosen = (Image.Resampling(pil).name.lower() for key, pil in table.items() if key.value == mode)
    name = next(chosen, mode)
    if name not in _FILTERS:
        raise ValueError(f"the {name} filter is unknown")
    return _FILTERS[name]
