"""Records OpenCV's resize and borders. None means that OpenCV must do it."""

from collections.abc import Sequence

from torchdali._program import opencv_operations as ops
from torchdali._program import operations
from torchdali._program.opencv_operations import CvFilter
from torchdali._program.schema import Node
from torchdali._program.types import Border, Filter, PadMode, Rule
from torchdali._tracing.hooks.pillow.geometry import reframe
from torchdali._tracing.opencv import probing
from torchdali._tracing.opencv.arguments import BORDERS, fits
from torchdali._tracing.opencv.probing import Function
from torchdali._tracing.proxies.media import OnArray
from torchdali._tracing.proxies.recording import Recording, Size
from torchdali._tracing.tracer import allows_inexact

Zoom = tuple[float, float]

_LARGEST_CELL = 2**16  # Floats hold the sum of so many bytes.
_PAD_MODES = {
    Border.FILL: PadMode.CONSTANT,
    Border.CLAMP: PadMode.EDGE,
    Border.REFLECT_1001: PadMode.SYMMETRIC,
    Border.REFLECT_101: PadMode.REFLECT,
}
# Builds have short cuts for whole ratios.
_PROBE_SIZE = 60, 36
_PROBE_RESULTS = (43, 23), (77, 50), (83, 17), (30, 18), (20, 12), (15, 9), (120, 72), (240, 144)
_PROBE_ZOOMS = (0.5, 0.5), (1 / 3, 0.25), (0.77, 0.61), (1.3, 1.7)


def scaling(old: Size, size: Size | None, zoom: Zoom) -> tuple[Size, Zoom]:
    if size is None:
        return (round(old[0] * zoom[0]), round(old[1] * zoom[1])), zoom
    return size, (size[0] / old[0], size[1] / old[1])


def _node(size: Size, zoom: Zoom, filter: CvFilter | Filter, channels: int) -> Node:
    if isinstance(filter, Filter):
        return operations.resize(*size, filter, Rule.PILLOW)
    return ops.cv_resize(*size, *zoom, filter, channels == 1)


@probing.remembered
def _filter_for(
    original: Function, interpolation: int, channels: int, by_zoom: bool
) -> CvFilter | Filter | None:
    old = (62, 39) if by_zoom else _PROBE_SIZE
    image = probing.noise(channels, old)
    by_zooms = [(None, zoom) for zoom in _PROBE_ZOOMS]
    cases = [
        (scaling(old, size, zoom), original(image, size, None, *zoom, interpolation))
        for size, zoom in (by_zooms if by_zoom else [(size, (0, 0)) for size in _PROBE_RESULTS])
    ]

    def is_within(most: int, filter: CvFilter | Filter) -> bool:
        return all(
            probing.difference(image, _node(*sizing, filter, channels), expected) <= most
            for sizing, expected in cases
        )

    if is_within(0, own := CvFilter(interpolation)):
        return own
    if own == CvFilter.NEAREST_EXACT and is_within(0, Filter.NEAREST):  # From OpenCV 5.
        return Filter.NEAREST
    inexact = CvFilter.CUBIC_IN_FLOATS
    return inexact if own == CvFilter.CUBIC and is_within(1, inexact) else None


def resize(
    image: Recording, original: Function, size: Size | None, zoom: Zoom, interpolation: int
) -> Recording | None:
    """The zoom counts only without a size."""
    new, factors = scaling(image.size, size, zoom)
    if not (fits(image.size) and fits(new) and 0 <= interpolation <= CvFilter.NEAREST_EXACT):
        return None
    if new == image.size:
        return image
    if min(factors) * ops.LONGEST_SIDE < 1 or max(factors) > ops.LONGEST_SIDE:
        return None
    if interpolation == CvFilter.AREA and factors[0] * factors[1] * _LARGEST_CELL < 1:
        return None
    channels = len(image.mode)
    filter = _filter_for(original, interpolation, channels, size is None)
    if filter is None:
        return None
    if filter is CvFilter.CUBIC_IN_FLOATS and not allows_inexact("cv2.resize (cubic)"):
        return None
    call = OnArray(original), size, None, *zoom, interpolation
    return image.then(_node(new, factors, filter, channels), call, new)


def add_border(
    image: Recording, original: Function, sides: Sequence[int], border: int, fill: Sequence[int]
) -> Recording | None:
    top, bottom, left, right = sides
    mode = _PAD_MODES.get(BORDERS[border])
    if mode is None or min(sides) < 0:
        return None
    call = OnArray(original), *sides, border, None, fill
    return reframe(image, (left, top, right, bottom), mode, fill, call)
