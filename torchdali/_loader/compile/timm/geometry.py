"""timm's crops and resizes."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from torchdali._loader.compile import arguments
from torchdali._loader.compile.rules import TIMM, compiles
from torchdali._loader.compile.symbolic import SymbolicImage
from torchdali._loader.compile.torchvision import geometry
from torchdali._loader.compile.torchvision.erasing import draw_corner
from torchdali._program import formulas as f
from torchdali._program import operations as ops
from torchdali._program.formulas import Value

if TYPE_CHECKING:
    from timm.data import transforms

_ATTEMPTS = 10


def _resize(image: SymbolicImage, width: Value, height: Value, modes: object) -> None:
    """It draws the filter, if there are several."""

    def resize(mode: object) -> None:
        how = geometry.Resampling(arguments.interpolation(mode, takes_text=False))
        geometry.resize(image, width, height, how)

    if not isinstance(modes, (tuple, list)):
        return resize(modes)
    actions = [functools.partial(resize, mode) for mode in modes]
    image.choose(image.integer(0, len(modes) - 1), actions)


@compiles(TIMM, "RandomResizedCropAndInterpolation")
def _random_resized_crop(
    image: SymbolicImage, item: "transforms.RandomResizedCropAndInterpolation"
) -> None:
    """Unlike torchvision's, it accepts a box without pixels."""
    scale, ratio = arguments.interval(item.scale, "scale"), arguments.interval(item.ratio, "ratio")
    full_width, full_height = image.size()
    sides: list[Value] = []

    def attempt() -> Value:
        area = image.keep(image.uniform(*scale) * (full_width * full_height))
        aspect = image.keep(f.exp(image.uniform(*map(math.log, ratio))))
        sides.extend(image.keep(f.rounded(f.root(each))) for each in (area * aspect, area / aspect))
        return f.is_less(sides[0], full_width + 1) * f.is_less(sides[1], full_height + 1)

    def crop(left: Value, top: Value, width: Value, height: Value) -> None:
        if image.is_tensor:
            return geometry.crop(image, left, top, width, height)
        image.add(ops.crop_for_resize, left, top, width, height)

    def crop_middle() -> None:
        width = image.keep(f.least(full_width, f.rounded(full_height * ratio[1])))
        height = image.keep(f.least(full_height, f.rounded(full_width / ratio[0])))
        crop(f.floor((full_width - width) / 2), f.floor((full_height - height) / 2), width, height)

    fits = image.retry(_ATTEMPTS, attempt)
    image.when(fits, lambda: crop(*draw_corner(image, *sides), *sides), crop_middle)
    _resize(image, *arguments.width_height(item.size), item.interpolation)


def _factor(image: SymbolicImage, probability: float, draw: Callable[[], Value]) -> Value:
    """The drawn factor with this probability, and otherwise 1."""
    return image.select(image.happens(probability), lambda: 1.0, draw) if probability > 0 else 1.0


@compiles(TIMM, "ResizeKeepRatio", probes=8)
def _resize_keep_ratio(image: SymbolicImage, item: "transforms.ResizeKeepRatio") -> None:
    def draw_zoom() -> Value:
        zoom = image.uniform(*arguments.interval(item.random_scale_range, "random_scale_range"))
        return 1.0 / f.root(zoom) if item.random_scale_area else zoom

    def draw_stretch() -> Value:
        return f.root(f.exp(image.uniform(*map(math.log, item.random_aspect_range))))

    (width, height), (wanted_width, wanted_height) = image.size(), arguments.width_height(item.size)
    ratios = height / wanted_height, width / wanted_width
    ratio = image.keep(f.most(*ratios) * item.longest + f.least(*ratios) * (1.0 - item.longest))
    zoom = _factor(image, item.random_scale_prob, draw_zoom)
    stretch = _factor(image, item.random_aspect_prob, draw_stretch)
    new_width = image.keep(f.rounded(width * (zoom * stretch) / ratio))
    new_height = image.keep(f.rounded(height * (zoom / stretch) / ratio))
    _resize(image, new_width, new_height, item.interpolation)


@compiles(TIMM, "CenterCropOrPad", is_random=False, probes=1)
def _center_crop_or_pad(image: SymbolicImage, item: "transforms.CenterCropOrPad") -> None:
    geometry.center_crop(image, arguments.crop_size(item.size), item.fill, item.padding_mode)


@compiles(TIMM, "RandomCropOrPad")
def _random_crop_or_pad(image: SymbolicImage, item: "transforms.RandomCropOrPad") -> None:
    size = arguments.crop_size(item.size)
    rooms = [image.keep(own - wanted) for own, wanted in zip(image.size(), size, strict=True)]
    top, left = (image.integer(0, f.most(room, -room)) for room in rooms[::-1])
    # On an axis that is too short, the draw is the padding before the image.
    axes = [(left, rooms[0]), (top, rooms[1])]
    before = [image.keep(f.is_less(room, 0) * drawn) for drawn, room in axes]
    after = [f.most(-room, 0) - lead for room, lead in zip(rooms, before, strict=True)]
    geometry.pad(image, [*before, *after], item.fill, item.padding_mode)
    geometry.crop(image, left - before[0], top - before[1], *size)


@compiles(TIMM, "TrimBorder", is_random=False, probes=1)
def _trim_border(image: SymbolicImage, item: "transforms.TrimBorder") -> None:
    border, (width, height) = arguments.whole(item.border_size, "border_size", 0), image.size()
    geometry.crop(image, border, border, width - 2 * border, height - 2 * border)
