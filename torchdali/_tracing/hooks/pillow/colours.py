"""Records Pillow's colour changes and filters. None means that Pillow must do it."""

import functools
import math
import numbers
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from torchdali._compat.originals import has_original
from torchdali._program import operations as ops
from torchdali._program.schema import Node
from torchdali._tracing.proxies.recording import Recording, Size
from torchdali._tracing.reasons import replaced, with_arguments
from torchdali._tracing.tracer import allows_inexact

BLUR = "torchvision's gaussian_blur"
_GREY = ops.grey()
_LARGEST_RADIUS = 10_000


def is_finite(value: object) -> bool:
    return isinstance(value, (float, int, numbers.Real)) and abs(value) < 1e30  # type: ignore[operator]


def convert(image: Recording, mode: str | None) -> Recording | None:
    if mode is None or mode == image.mode:
        return image
    if mode not in ("RGB", "L"):
        return None
    return image.then(_GREY if mode == "L" else b"", (Image.Image.convert, mode), mode=mode)


def point(image: Recording, values: list[Any]) -> Recording | None:
    if len(values) != 256 * len(image.mode):
        return None
    try:
        table = bytes(values)
    except (TypeError, ValueError):  # Pillow rounds and saturates.
        if not all(is_finite(value) and abs(value) < 2**31 for value in values):
            return None
        table = bytes(min(max(round(value), 0), 255) for value in values)
    return image.then(ops.look_up(table * (3 // len(image.mode))), (Image.Image.point, table))


@functools.lru_cache(64)
def _weights(
    size: tuple[int, ...], scale: float, offset: float, kernel: tuple[float, ...]
) -> list[float] | None:
    if size != (3, 3) or len(kernel) != 9 or not scale:
        return None
    weights = np.append(np.array(kernel, np.float32) / np.float32(scale), np.float32(offset))
    return weights.tolist() if (abs(weights) < 1e30).all() else None


def filter(image: Recording, chosen: Any) -> Recording | None:
    kind = chosen if isinstance(chosen, type) else type(chosen)
    if kind.__module__ != ImageFilter.__name__ or not _is_as_shipped(chosen, kind):
        return None
    snapshot: Any = object.__new__(kind)  # The caller may go on to change its filter.
    if kind.__name__ in ("GaussianBlur", "BoxBlur") and kind is not chosen:
        radius = snapshot.radius = chosen.radius
        radii = radius if isinstance(radius, tuple) else (radius, radius)
        if not all(isinstance(r, (int, float)) and 0 <= r <= _LARGEST_RADIUS for r in radii):
            return None
        blur = ops.box_blur if kind.__name__ == "BoxBlur" else ops.pillow_gaussian_blur
        return image.then(blur(*radii), (Image.Image.filter, snapshot))
    if issubclass(kind, ImageFilter.BuiltinFilter) and hasattr(chosen, "filterargs"):
        size, scale, offset, kernel = chosen.filterargs
        arguments = snapshot.filterargs = tuple(size), scale, offset, tuple(kernel)
        if all(map(is_finite, (scale, offset, *kernel))) and (weights := _weights(*arguments)):
            return image.then(ops.convolve(weights, 0), (Image.Image.filter, snapshot))
    return None


def _is_as_shipped(chosen: object, kind: type) -> bool:
    """Pillow makes an instance of a filter that is given as a class."""
    methods = ("filter", "__init__") if chosen is kind else ("filter",)
    return all(has_original(chosen, name) for name in methods)


def filter_cause(chosen: object) -> str:
    kind = chosen if isinstance(chosen, type) else type(chosen)
    if kind.__module__ == ImageFilter.__name__ and not _is_as_shipped(chosen, kind):
        return replaced(f"PIL.ImageFilter.{kind.__name__}.filter")
    return with_arguments("Image.filter", filter=kind.__name__)


def smoothing_weights() -> list[float]:
    """The weights of the filter that gives the base of a change in sharpness."""
    return _weights(*ImageFilter.SMOOTH.filterargs) or []


def _sharpness(factor: float) -> Node:
    return ops.convolve(smoothing_weights(), factor)


# By the name of the class in ImageEnhance.
ENHANCEMENTS: dict[str, Callable[[float], Node]] = {
    "Brightness": ops.brightness,
    "Color": ops.saturation,
    "Contrast": ops.contrast,
    "Sharpness": _sharpness,
}

# A recorder is given the library's own function for its replay. Its name may be bound to a user's
# wrapper, which has had its turn already.
_Original = Callable[..., object]


def enhancer_base(image: Image.Image, kind: str, start: _Original) -> Image.Image:
    """What an enhancer blends its image with. `start` is its __init__."""
    start(enhancer := types.SimpleNamespace(), image)
    base: Image.Image = enhancer.degenerate
    return image.copy() if base is image else base


def _enhanced(
    image: Image.Image, kind: str, start: _Original, blend: Callable[..., Image.Image], by: float
) -> Image.Image:
    return blend(enhancer_base(image, kind, start), image, by)


def start_enhancing(image: Recording, kind: str, start: _Original) -> Recording | None:
    """The base is the enhancement by zero."""
    return image.then(ENHANCEMENTS[kind](0.0), (enhancer_base, kind, start))


def enhance(base: Recording, image: Recording, blend: _Original, factor: float) -> Recording | None:
    """A blend of two images, if the first is an enhancer's base for the second."""
    if base.parent is not image or base.call[0] is not enhancer_base or not is_finite(factor):
        return None
    _, kind, start = base.call
    return image.then(ENHANCEMENTS[kind](factor), (_enhanced, kind, start, blend, factor))


def autocontrast(
    image: Recording, original: _Original, cutoff: float | tuple[float, float]
) -> Recording | None:
    cutoffs = cutoff if isinstance(cutoff, tuple) else (cutoff, cutoff)
    if len(cutoffs) != 2 or not all(type(c) in (int, float) and 0 <= c <= 100 for c in cutoffs):
        return None
    return image.then(ops.autocontrast(*cutoffs), (original, cutoff))


def equalize(image: Recording, original: _Original) -> Recording | None:
    return image.then(ops.equalize(), (original,))


def hue(image: Recording, adjust_hue: _Original, factor: float) -> Recording | None:
    if not is_finite(factor) or not -0.5 <= factor <= 0.5 or image.mode != "RGB":
        return None
    return image.then(ops.hue(math.trunc(float(factor * 255))), (adjust_hue, factor))


def gaussian_of(
    image_size: Size, size: object, sigma: object
) -> tuple[list[int], list[float]] | None:
    """The two sizes and the two sigmas that torchvision's blur makes of its arguments."""
    given = size if isinstance(size, (list, tuple)) else [size, size]
    sizes = [taps for taps in given if type(taps) is int and taps > 0 and taps % 2]
    if len(sizes) != 2 or len(given) != 2:
        return None
    if sigma is None:
        sigma = [taps * 0.15 + 0.35 for taps in sizes]
    given = sigma if isinstance(sigma, (list, tuple)) else [sigma]
    sigmas = [each for each in given if isinstance(each, (int, float)) and 1e-9 < each < 1e9]
    if len(sigmas) > 2 or len(sigmas) != len(given):
        return None
    if not sigmas or sizes[0] // 2 >= image_size[0] or sizes[1] // 2 >= image_size[1]:
        return None
    return sizes, (sigmas * 2)[:2]


def gaussian_blur(
    image: Recording, blur: _Original, size: object, sigma: object
) -> Recording | None:
    """Records torchvision's Gaussian blur."""
    if (gaussian := gaussian_of(image.size, size, sigma)) is None or not allows_inexact(BLUR):
        return None
    sizes, sigmas = gaussian
    node = ops.torch_gaussian_blur(sizes[0] // 2, sizes[1] // 2, sigmas[0], sigmas[1])
    return image.then(node, (blur, sizes, sigmas))
