"""Records OpenCV's blurs and filters. None means that OpenCV must do it."""

import functools
import math
import struct
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from torchdali._program import opencv_operations as ops
from torchdali._program.schema import Node
from torchdali._program.types import Border
from torchdali._tracing.opencv import probing
from torchdali._tracing.opencv.arguments import BORDERS, Pair
from torchdali._tracing.opencv.probing import Bytes, Function
from torchdali._tracing.proxies.media import OnArray
from torchdali._tracing.proxies.recording import Recording
from torchdali._tracing.tracer import allows_inexact

Floats = NDArray[np.floating]

# In 256ths, as far as the centre. OpenCV uses them if no sigma is given.
_SMALL_BELLS = {1: [], 3: [64], 5: [16, 64], 7: [8, 28, 56], 9: [4, 13, 30, 51]}
_LARGEST_BOX = 4096  # Beyond it, rounding a mean in floats may depend on the column.
_LARGEST_MEDIAN = 15
_LARGEST_KERNEL = 1024  # In taps. OpenCV's Fourier transform is quicker for larger ones.


def _packed(weights: Sequence[float]) -> bytes:
    return struct.pack(f"{len(weights)}f", *weights)


def _is_taken(size: Pair, anchor: Pair, border: int) -> bool:
    inside = all(0 <= own < taps <= ops.MOST_TAPS for own, taps in zip(anchor, size, strict=True))
    return inside and BORDERS[border] != Border.WRAP


def _anchored(anchor: Pair, size: Pair) -> Pair:
    x, y = (taps // 2 if own == -1 else own for own, taps in zip(anchor, size, strict=True))
    return x, y


@probing.remembered
def _agrees(
    most: int, channels: int, write: Callable[..., Node], call: Callable[..., Bytes], *case: object
) -> bool:
    """The case starts with OpenCV's function. `write` makes its node, and `call` replays it."""
    image = probing.noise(channels)
    return probing.difference(image, write(*case[1:]), call(image, *case)) <= most


def _bell(taps: int, sigma: float) -> list[float]:
    """Each weight is rounded to 256ths, and passes its error on towards the centre."""
    if sigma <= 0 and taps in _SMALL_BELLS:
        side = _SMALL_BELLS[taps]
    else:
        sigma = sigma if sigma > 0 else taps * 0.15 + 0.35
        factor = -0.125 / (sigma * sigma)
        heights = [math.exp(twice * twice * factor) for twice in range(1 - taps, 0, 2)]
        share, error, side = 1 / (2 * sum(heights) + 1), 0.0, []
        for height in heights:
            exact = height * share * 256 + error
            side.append(round(exact))
            error = exact - side[-1]
    return [weight / 256 for weight in (*side, 256 - 2 * sum(side), *reversed(side))]


@functools.lru_cache(16)
def _gaussian_node(size: Pair, sigmas: tuple[float, float], border: int) -> Node:
    across = _bell(size[0], sigmas[0])
    down = across if (size[0], sigmas[0]) == (size[1], sigmas[1]) else _bell(size[1], sigmas[1])
    anchor, weights = _anchored((-1, -1), size), _packed(across + down)
    return ops.cv_separable_filter(*size, *anchor, BORDERS[border], 1, 0.5, False, weights)


def _gaussian(
    image: Bytes, original: Function, size: Pair, sigmas: tuple[float, float], border: int
) -> Bytes:
    return original(image, size, sigmas[0], None, sigmas[1], border)


def gaussian_blur(
    image: Recording, original: Function, given: Pair, sigmas: tuple[float, float], border: int
) -> Recording | None:
    sigmas = sigmas[0], sigmas[1] if sigmas[1] > 0 else sigmas[0]
    width, height = (
        round(sigma * 6 + 1) | 1 if taps <= 0 < sigma else taps
        for taps, sigma in zip(given, sigmas, strict=True)
    )
    size = width, height
    if not (width & height & 1 and _is_taken(size, (0, 0), border)) or 0 < min(sigmas) < 1e-9:
        return None
    # A sigma is often random, so a usual one is probed in its place.
    usual = tuple(taps / 4 * (sigma > 0) for taps, sigma in zip(size, sigmas, strict=True))
    if not _agrees(0, len(image.mode), _gaussian_node, _gaussian, original, size, usual, border):
        return None
    call = OnArray(_gaussian), original, size, sigmas, border
    return image.then(_gaussian_node(size, sigmas, border), call)


@functools.lru_cache(64)
def _box_node(size: Pair, anchor: Pair, border: int) -> Node:
    """OpenCV's division takes halves up, and for a power of two the sum just below a half too."""
    area, weights = size[0] * size[1], _packed([1] * sum(size))
    bias = area // 2 + (1 < area <= 256 and area & (area - 1) == 0)
    offset = (bias + 0.5) / area
    return ops.cv_separable_filter(*size, *anchor, BORDERS[border], 1 / area, offset, 0, weights)


def _box(
    image: Bytes, function: tuple[Function, tuple[int, ...]], size: Pair, anchor: Pair, border: int
) -> Bytes:
    original, depth = function
    return original(image, *depth, size, anchor=anchor, borderType=border)


def box_blur(
    image: Recording,
    original: Function,
    depth: tuple[int, ...],
    size: Pair,
    anchor: Pair,
    border: int,
) -> Recording | None:
    """Records `blur` or `boxFilter`.

    `depth` has the argument that `boxFilter` takes ahead of the size, and `blur` does not.
    """
    anchor, area = _anchored(anchor, size), size[0] * size[1]
    # In a large box, where a half goes depends on the column.
    if not _is_taken(size, anchor, border) or area > (_LARGEST_BOX if area % 2 else 256):
        return None
    if area == 2:  # OpenCV's mean of two white pixels overflows in the last columns.
        return None
    case = (original, depth), size, anchor, border
    if not _agrees(0, len(image.mode), _box_node, _box, *case):
        return None
    return image.then(_box_node(size, anchor, border), (OnArray(_box), *case))


def _median_node(size: int) -> Node:
    return ops.cv_median(size // 2)


def _median(image: Bytes, original: Function, size: int) -> Bytes:
    return original(image, size)


def median_blur(image: Recording, original: Function, size: int) -> Recording | None:
    if size == 1:
        return image
    if size not in range(3, _LARGEST_MEDIAN + 1, 2):
        return None
    if not _agrees(0, len(image.mode), _median_node, _median, original, size):
        return None
    return image.then(_median_node(size), (OnArray(original), size))


def _size_of(kernels: Sequence[Floats]) -> Pair:
    if len(kernels) == 1:
        return kernels[0].shape[1], kernels[0].shape[0]
    return kernels[0].size, kernels[1].size


def _kernel_node(kernels: Sequence[Floats], anchor: Pair, offset: float, border: int) -> Node:
    weights = b"".join(kernel.astype(np.float32).tobytes() for kernel in kernels)
    shape = *_size_of(kernels), *anchor, BORDERS[border]
    if len(kernels) == 1:
        return ops.cv_convolve(*shape, offset, weights)
    return ops.cv_separable_filter(*shape, 1, offset, True, weights)


def _filtered(image: Bytes, original: Function, kernels: Sequence[Floats], *rest: object) -> Bytes:
    return original(image, -1, *kernels, None, *rest)


@probing.remembered
def _is_close(original: Function, is_separable: bool, border: int, channels: int) -> bool:
    image, bell = probing.noise(channels), np.array([0.07, 0.23, 0.4, 0.23, 0.07])
    for line in bell, np.array([0.3, -0.1, 0.83]), np.linspace(0, 2 / 15, 15):
        kernels = (line, bell) if is_separable else (np.outer(line, line),)
        expected = _filtered(image, original, kernels, (2, 2), 0.3, border)
        if probing.difference(image, _kernel_node(kernels, (2, 2), 0.3, border), expected) > 1:
            return False
    return True


def convolve(
    image: Recording,
    original: Function,
    kernels: Sequence[Floats],
    anchor: Pair,
    offset: float,
    border: int,
) -> Recording | None:
    """One kernel is filter2D's, and two are sepFilter2D's. OpenCV adds in orders of its own."""
    size, is_separable = _size_of(kernels), len(kernels) == 2
    anchor = _anchored(anchor, size)
    if not _is_taken(size, anchor, border) or np.count_nonzero(kernels[0]) > _LARGEST_KERNEL:
        return None
    if not _is_close(original, is_separable, border, len(image.mode)):
        return None
    if not allows_inexact("cv2.sepFilter2D" if is_separable else "cv2.filter2D"):
        return None
    kernels = [kernel.copy() for kernel in kernels]
    call = OnArray(_filtered), original, kernels, anchor, offset, border
    return image.then(_kernel_node(kernels, anchor, offset, border), call)
