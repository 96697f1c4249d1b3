"""Records OpenCV's warps and remap. None means that OpenCV must do it."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchdali._program import opencv_operations as ops
from torchdali._program.opencv_operations import CvPlaces
from torchdali._program.schema import Node, colour
from torchdali._tracing.opencv import probing
from torchdali._tracing.opencv.arguments import BORDERS, fits
from torchdali._tracing.opencv.probing import Function
from torchdali._tracing.proxies.media import OnArray
from torchdali._tracing.proxies.recording import Recording, Size
from torchdali._tracing.tracer import allows_inexact

Floats = NDArray[np.floating]

INTER_LINEAR, _INVERSE_MAP = 1, 16
FARTHEST = 32000  # OpenCV 4 saturates its places at 16 bits.


class _Arithmetic(NamedTuple):
    places: CvPlaces
    group: int = 1


_EXACT = (
    _Arithmetic(CvPlaces.FIXED_POINT),
    *(_Arithmetic(CvPlaces.FUSED, group) for group in (16, 32, 8)),
    *(_Arithmetic(CvPlaces.UNFUSED, group) for group in (8, 16)),
)
_LIKE_IPP = _Arithmetic(CvPlaces.DOUBLES)
_PROBE_FILL = 9, 99, 199
# An input's size, an output's size, and a matrix from the output to the input. The first has places
# that are large enough to show how floats are rounded, and many that lie between two pixels.
_PROBES = (
    ((2048, 12), (61, 64), ((0.9, 13.1, 1100.3), (0.1, 0.1, -2.2), (0, 0, 1))),
    (probing.SIZE, (150, 40), ((0.83, 0.31, -17.13), (-0.27, 1.9, 14.31), (0.002, -0.001, 1))),
)


def _inverse(matrix: Floats) -> list[float] | None:
    """As OpenCV computes it, since the last bit decides which pixel is nearest."""
    if len(matrix) == 3:
        is_regular, inverse = sys.modules["cv2"].invert(matrix)
        return inverse.ravel().tolist() if is_regular else None
    a, b, x, c, d, y = matrix.ravel().tolist()
    if (determinant := a * d - b * c) == 0:
        return None
    scale = 1 / determinant
    a, b, c, d = d * scale, b * -scale, c * -scale, a * scale
    return [a, b, -a * x - b * y, c, d, -c * x - d * y]


def entries_of(matrix: Floats, flags: int) -> list[float] | None:
    """The nine that lead from the output to the input."""
    entries = matrix.ravel().tolist() if flags & _INVERSE_MAP else _inverse(matrix)
    return entries and [*entries, 0, 0, 1][:9]


def stays_near(entries: Sequence[float], size: Size) -> bool:
    """Also false if the horizon is in view, or an entry is not finite."""
    a, b, c, d, e, f, g, h, i = entries
    for x, y in (0, 0), (size[0], 0), (0, size[1]), size:
        reach = (g * x + h * y + i) * (FARTHEST if i > 0 else -FARTHEST)
        if not (abs(a * x + b * y + c) < reach and abs(d * x + e * y + f) < reach):
            return False
    return True


def _node(
    size: Size,
    entries: Sequence[float],
    rows: int,
    flags: int,
    arithmetic: _Arithmetic,
    border: int,
    fill: Sequence[int],
) -> Node:
    places, group = arithmetic
    if places == CvPlaces.FIXED_POINT:  # It works in tiles of 1,024 pixels, at most 16 rows high.
        group = min(1024 // min(size[1], 16), size[0])
    is_linear = flags & INTER_LINEAR
    return ops.cv_warp(
        *size, entries, rows == 3, is_linear, places, group, BORDERS[border], colour(fill)
    )


@probing.remembered
def _arithmetic_for(
    original: Function, rows: int, flags: int, border: int, channels: int
) -> _Arithmetic | None:
    fill = _PROBE_FILL if channels == 3 else _PROBE_FILL[:1] * 3
    cases = []
    for input_size, size, backwards in _PROBES:
        matrix = np.array((*backwards[:2], backwards[2] if rows == 3 else (0, 0, 1)), np.float64)
        matrix = (matrix if flags & _INVERSE_MAP else np.reshape(_inverse(matrix) or [], (3, 3)))[
            :rows
        ]
        image = probing.noise(channels, input_size)
        expected = original(image, matrix, size, None, flags, border, fill)
        cases.append((image, size, entries_of(matrix, flags) or [], expected))

    def is_within(most: int, own: _Arithmetic) -> bool:
        return all(
            probing.difference(
                image, _node(size, entries, rows, flags, own, border, fill), expected
            )
            <= most
            for image, size, entries, expected in cases
        )

    exact = next((own for own in _EXACT if is_within(0, own)), None)
    return exact or (_LIKE_IPP if flags & INTER_LINEAR and is_within(1, _LIKE_IPP) else None)


def warp(
    image: Recording,
    original: Function,
    matrix: Floats,
    size: Size,
    flags: int,
    border: int,
    fill: Sequence[int],
) -> Recording | None:
    """The matrix has two rows for an affine warp, and three for a perspective."""
    if flags & ~(INTER_LINEAR | _INVERSE_MAP) or not (fits(image.size) and fits(size)):
        return None
    matrix, rows = matrix.astype(np.float64), len(matrix)
    if (entries := entries_of(matrix, flags)) is None or not stays_near(entries, size):
        return None
    arithmetic = _arithmetic_for(original, rows, flags, border, len(image.mode))
    if arithmetic is None:
        return None
    name = "cv2.warpAffine" if rows == 2 else "cv2.warpPerspective"
    if arithmetic is _LIKE_IPP and not allows_inexact(name):
        return None
    call = OnArray(original), matrix, size, None, flags, border, fill
    return image.then(_node(size, entries, rows, flags, arithmetic, border, fill), call, size)


def _remap_node(
    maps: Floats, is_linear: int, places: CvPlaces, border: int, fill: Sequence[int]
) -> Node:
    _, height, width = maps.shape
    return ops.cv_remap(
        width, height, is_linear, places, BORDERS[border], colour(fill), maps.tobytes()
    )


def _remapped(
    image: probing.Bytes, original: Function, maps: Floats, is_joint: bool, *rest: object
) -> probing.Bytes:
    """OpenCV has other code for one map of pairs than for two maps."""
    return original(image, *((np.stack(list(maps), -1), None) if is_joint else maps), *rest)


@probing.remembered
def _places_for(
    original: Function, is_joint: bool, is_linear: int, border: int, channels: int
) -> CvPlaces | None:
    image, fill = probing.noise(channels), _PROBE_FILL if channels == 3 else _PROBE_FILL[:1] * 3
    maps = (np.random.default_rng(0).integers(-50, 1000, (2, 100, 77)) / 10).astype(np.float32)
    expected = _remapped(image, original, maps, is_joint, is_linear, None, border, fill)
    for places in CvPlaces.FIXED_POINT, CvPlaces.FUSED, CvPlaces.UNFUSED:
        node = _remap_node(maps, is_linear, places, border, fill)
        if probing.difference(image, node, expected) == 0:
            return places
    return None


def remap(
    image: Recording,
    original: Function,
    maps: Floats,
    is_joint: bool,
    interpolation: int,
    border: int,
    fill: Sequence[int],
) -> Recording | None:
    """Records `remap`. `maps` is [2, H, W], of float32, and nothing else may hold it."""
    size = maps.shape[2], maps.shape[1]
    if interpolation & ~INTER_LINEAR or not (fits(image.size) and fits(size)):
        return None
    places = _places_for(original, is_joint, interpolation, border, len(image.mode))
    if places is None:
        return None
    call = OnArray(_remapped), original, maps, is_joint, interpolation, None, border, fill
    return image.then(_remap_node(maps, interpolation, places, border, fill), call, size)
