"""Records OpenCV's colour conversions and sums of images. None means that OpenCV must do it."""

import sys
from collections.abc import Sequence

import numpy as np

from torchdali._program import opencv_operations as ops
from torchdali._program import operations
from torchdali._program.schema import Node
from torchdali._program.types import Axis
from torchdali._tracing.opencv import probing
from torchdali._tracing.opencv.probing import Bytes, Function
from torchdali._tracing.proxies.graphs import join
from torchdali._tracing.proxies.media import OnArray
from torchdali._tracing.proxies.recording import Recording
from torchdali._tracing.tracer import allows_inexact

RGB2GRAY, RGB2HSV, HSV2RGB = 7, 41, 55
RGB2YCRCB, YCRCB2RGB, RGB2YUV, YUV2RGB = 37, 39, 83, 85

_CANDIDATES = {
    RGB2GRAY: [ops.cv_grey()],
    RGB2YCRCB: [ops.cv_to_luma(False)],
    YCRCB2RGB: [ops.cv_from_luma(False)],
    RGB2YUV: [ops.cv_to_luma(True)],
    YUV2RGB: [ops.cv_from_luma(True)],
    RGB2HSV: [ops.cv_to_hsv()],
    HSV2RGB: [ops.cv_from_hsv(group, is_fused) for group in (64, 32, 16) for is_fused in (1, 0)],
}
# Each length of a group leaves another rest of such a row. Fusing changes few colours.
_PROBE_SIZE = 127, 512
_WITH_MIRROR_IMAGE = operations.keep(0) + operations.recall(0) + operations.flip(Axis.X)


@probing.remembered
def _conversion(original: Function, code: int) -> Node | None:
    image = probing.noise(3, _PROBE_SIZE)
    expected = original(image, code)
    fitting = (node for node in _CANDIDATES[code] if not probing.difference(image, node, expected))
    return next(fitting, None)


def convert(image: Recording, original: Function, code: int) -> Recording | None:
    """Records `cvtColor` with one of the codes above."""
    node = _conversion(original, code)
    mode = "L" if code == RGB2GRAY else "RGB"
    return image.then(node, (OnArray(original), code), mode=mode) if node else None


@probing.remembered
def _equalizes_alike(original: Function) -> bool:
    image = probing.noise(1) // 3 + 40
    return probing.difference(image, ops.cv_equalize(), original(image)) == 0


def equalize(image: Recording, original: Function) -> Recording | None:
    if image.mode != "L" or not _equalizes_alike(original):
        return None
    return image.then(ops.cv_equalize(), (OnArray(original),))


@probing.remembered
def _has_known_contrast(original: Function, channels: int, *callees: object) -> bool:
    """The callees only make it ask again, if the user replaces one."""
    # Its mean is 100, so that the offset for 0.9 is 10 in float32, and just below in float64.
    halves = np.tile(np.array([0, 200], np.uint8)[:, None, None], (4, 8, channels)).squeeze()
    return all(
        probing.difference(image, ops.cv_contrast(factor), original(image, factor)) == 0
        for image in (halves, probing.noise(channels))
        for factor in (0.9, 1.37)
    )


def contrast(image: Recording, original: Function, factor: float) -> Recording | None:
    """albumentations' adjust_contrast_torchvision, which has a rule of its own for zero."""
    callees = original.__globals__.get("multiply_add"), sys.modules["cv2"].cvtColor
    if not 0 < factor < 1e6 or not _has_known_contrast(original, len(image.mode), *callees):
        return None
    return image.then(ops.cv_contrast(factor), (OnArray(original), factor))


def is_hsv(image: Recording) -> bool:
    """Whether its last step is the conversion to that."""
    return image.mode == "RGB" and image.steps.endswith(_CANDIDATES[RGB2HSV][0])


def look_up(image: Recording, original: Function, table: Bytes) -> Recording | None:
    """The table has 256 colours, and is nobody else's."""
    node = operations.look_up(table.reshape(256, 3).T.tobytes())
    return image.then(node, (OnArray(original), table))


def _weighted(first: Bytes, second: Bytes, original: Function, weights: Sequence[float]) -> Bytes:
    return original(first, weights[0], second, weights[1], weights[2])


@probing.remembered
def _weighting(original: Function, has_offset: bool) -> tuple[bool, bool] | None:
    """Whether the sum is fused, and whether it is exact.

    OpenCV has other code for the last few values, which small images consist of.
    """
    weights = 1.3, -0.3, 1.5 * has_offset
    large = probing.noise(3)
    images = [large, *large[:, None, :3], *large[:, None, 3:6]]
    expected = [_weighted(own, own[:, ::-1].copy(), original, weights) for own in images]
    for most in 0, 1:
        for is_fused in True, False:
            nodes = _WITH_MIRROR_IMAGE + ops.cv_add_weighted(*weights, is_fused)
            pairs = zip(images, expected, strict=True)
            if all(probing.difference(own, nodes, theirs) <= most for own, theirs in pairs):
                return is_fused, most == 0 and not has_offset
    return None


def add_weighted(
    first: Recording, second: Recording, original: Function, weights: tuple[float, float, float]
) -> Recording | None:
    """The third weight is the offset."""
    if (first.size, first.mode) != (second.size, second.mode):
        return None
    if (found := _weighting(original, weights[2] != 0)) is None:
        return None
    is_fused, is_exact = found
    if not (is_exact or allows_inexact("cv2.addWeighted")):
        return None
    node = ops.cv_add_weighted(*weights, is_fused)
    return join(first, second, node, (OnArray(_weighted), original, weights))


def add(first: Recording, second: Recording, original: Function, sign: int) -> Recording | None:
    """Sums and differences saturate, and have nothing to round."""
    if (first.size, first.mode) != (second.size, second.mode):
        return None
    return join(first, second, ops.cv_add_weighted(1, sign, 0, False), (OnArray(original),))
