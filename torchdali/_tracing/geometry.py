"""Records Pillow's geometry. None means that Pillow must do it: the case is rare, or an error."""

import enum
import functools
import math
import numbers
import operator
from collections.abc import Sequence
from typing import Any

from PIL import Image

from torchdali._program import operations as ops
from torchdali._program.schema import colour
from torchdali._program.types import Filter, PadMode, Rule
from torchdali._tracing.reasons import with_arguments
from torchdali._tracing.recording import Call, Recording, Size

_MOST_PIXELS = 2**28
_FILTERS = {
    Image.Resampling.NEAREST: Filter.NEAREST,
    Image.Resampling.BILINEAR: Filter.BILINEAR,
    Image.Resampling.BICUBIC: Filter.BICUBIC,
    Image.Resampling.LANCZOS: Filter.LANCZOS,
    Image.Resampling.BOX: Filter.BOX,
    Image.Resampling.HAMMING: Filter.HAMMING,
}
# Each is the turn for one EXIF orientation. From the fifth on, they swap the axes.
_ORIENTATIONS = {
    Image.Transpose.FLIP_LEFT_RIGHT: 2,
    Image.Transpose.ROTATE_180: 3,
    Image.Transpose.FLIP_TOP_BOTTOM: 4,
    Image.Transpose.TRANSPOSE: 5,
    Image.Transpose.ROTATE_270: 6,
    Image.Transpose.TRANSVERSE: 7,
    Image.Transpose.ROTATE_90: 8,
}
_BLACK = (0, 0, 0)


def _size(size: Any) -> Size | None:
    try:
        width, height = map(operator.index, size)
    except (TypeError, ValueError):
        return None
    return (width, height) if width > 0 and 0 < width * height <= _MOST_PIXELS else None


def _filter(resample: Any) -> Filter | None:
    return _FILTERS.get(resample) if isinstance(resample, int) else None  # type: ignore[call-overload]


@functools.lru_cache(256, typed=True)
def _colour(mode: str, *fill: Any) -> Any:
    return (
        Image.new(mode, (1, 1), fill if len(fill) > 1 else fill[0]).convert("RGB").getpixel((0, 0))
    )


def colour_of(mode: str, fill: Any) -> Sequence[int] | None:
    """Pillow knows how a fill becomes a colour."""
    if fill is None:
        return _BLACK
    try:
        return _colour(mode, *fill) if type(fill) is tuple else _colour(mode, fill)  # type: ignore[no-any-return]
    except (TypeError, ValueError, OverflowError, IndexError):
        return None


def crop(image: Recording, box: Any) -> Recording | None:
    if box is None:
        return image
    try:
        left, top, right, bottom = box = tuple(map(int, map(round, box)))
    except (TypeError, ValueError, OverflowError):
        return None
    if (right - left) * (bottom - top) > (Image.MAX_IMAGE_PIXELS or _MOST_PIXELS):
        return None
    sides = -left, -top, right - image.size[0], bottom - image.size[1]
    return reframe(image, sides, PadMode.CONSTANT, _BLACK, (Image.Image.crop, box))


def reframe(
    image: Recording, sides: Sequence[int], mode: PadMode, fill: Sequence[int], call: Call
) -> Recording | None:
    """Moves the left, top, right and bottom sides outwards; those that go inwards go first."""
    left, top, right, bottom = sides
    width, height = image.size
    size = width + left + right, height + top + bottom
    if left <= 0 and top <= 0 and right <= 0 and bottom <= 0:
        return image.then(ops.crop(-left, -top, *size), call, size) if min(size) > 0 else None
    cuts = [max(-side, 0) for side in sides]
    kept = width - cuts[0] - cuts[2], height - cuts[1] - cuts[3]
    if min(kept) <= 0 or size[0] * size[1] > _MOST_PIXELS:
        return None
    padding = ops.pad(
        max(left, 0), max(top, 0), max(right, 0), max(bottom, 0), 0, 0, mode, colour(fill)
    )
    return image.then(ops.crop(cuts[0], cuts[1], *kept) + padding, call, size)


def four_sides(border: Any) -> tuple[int, ...] | None:
    sides = border if isinstance(border, (tuple, list)) else [border]
    if len(sides) not in (1, 2, 4) or not all(isinstance(s, numbers.Integral) for s in sides):
        return None
    return (tuple(map(int, sides)) * 4)[:4]


def resize(image: Recording, size: Any, resample: Any) -> Recording | None:
    size, filter = _size(size), Filter.BICUBIC if resample is None else _filter(resample)
    if size is None or filter is None:
        return None
    return image.then(
        ops.resize(size[0], size[1], filter, Rule.PILLOW),
        (Image.Image.resize, size, resample),
        size,
    )


def resize_cause(size: Size, resample: Any, box: Any, reducing_gap: float | None) -> str:
    """Names the arguments that keep a resize from being recorded."""
    unknown = resample is not None and _filter(resample) is None
    return with_arguments(
        "Image.resize",
        resample=_member_name(Image.Resampling, resample) if unknown else None,
        box=None if box is None or tuple(box) == (0, 0, *size) else ...,
        reducing_gap=None if reducing_gap is None else ...,
    )


def transform_cause(method: object) -> str:
    name = _member_name(Image.Transform, method)
    return with_arguments(
        "Image.transform", method=None if name in ("AFFINE", "PERSPECTIVE") else name
    )


def _member_name(members: type[enum.IntEnum], value: object) -> str:
    named = (member.name for member in members if isinstance(value, int) and member == value)
    return next(named, type(value).__name__)


def transpose(image: Recording, method: Any) -> Recording | None:
    if not isinstance(method, int) or method not in _ORIENTATIONS:
        return None
    orientation = _ORIENTATIONS[method]  # type: ignore[index]
    step, swaps = ops.turn(orientation), orientation >= 5
    return image.then(step, (Image.Image.transpose, method), image.size[::-1] if swaps else None)


def transform(
    image: Recording, size: Any, method: Any, data: Any, resample: Any, fill: Any
) -> Recording | None:
    size, filter, levels = _size(size), _filter(resample), colour_of(image.mode, fill)
    if size is None or filter is None or levels is None or not isinstance(method, int):
        return None
    if filter > Filter.BICUBIC:  # Pillow refuses these.
        return None
    count = {Image.Transform.AFFINE: 6, Image.Transform.PERSPECTIVE: 8}.get(method, 0)  # type: ignore[call-overload]
    try:
        finite = all(map(math.isfinite, data[:count]))
        matrix = tuple(map(float, data[:count]))
    except (TypeError, ValueError, OverflowError):
        return None
    if not finite or not 0 < len(matrix) == count:
        return None
    if count == 6 and filter == Filter.NEAREST and not _fits_fixed_point(matrix, size):
        return None
    call = (Image.Image.transform, size, method, matrix, resample, 1, fill)
    node = ops.warp(*size, (*matrix, 0, 0)[:8], count == 8, filter, Rule.PILLOW, colour(levels))
    return image.then(node, call, size)


def _fits_fixed_point(matrix: Sequence[float], size: Size) -> bool:
    """Beyond this, Pillow adds up doubles from pixel to pixel, which has no parallel form."""
    a, b, c, d, e, f = map(abs, matrix)
    return max(a * size[0] + b * size[1] + c, d * size[0] + e * size[1] + f) < 32768
