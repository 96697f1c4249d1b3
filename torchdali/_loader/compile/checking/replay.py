"""Runs a compiled chain's own transforms, with the draws that the engine makes."""

import copy
import math
from collections.abc import Callable
from typing import Any, TypedDict, TypeVar

import torch
import torchvision.transforms as v1
from PIL import Image

from torchdali._loader.compile.checking.draws import Draws, drawing_from
from torchdali._loader.compile.rules import Role, rule_of

_Image = Image.Image | torch.Tensor
_Result = TypeVar("_Result")
Transform = Callable[[object], object]
_Box = tuple[int, int, int, int]  # Top, left, height, width.


class _CropParameters(TypedDict):
    """What is read of the parameters that v2's RandomCrop makes."""

    padding: list[int]
    width: int
    height: int


def replay(transform: object, image: object, draws: Draws) -> object:
    drawn = _with_drawn_crops(transform, draws)
    with drawing_from(draws):
        return drawn(image)


def _with_drawn_crops(item: Any, draws: Draws) -> Transform:
    """The engine draws torchvision's two crops in its own way, so their copies get the box."""
    rule, name, drawn = rule_of(item), type(item).__name__, copy.copy(item)
    if rule.role is Role.CONTAINER:
        parts = [_with_drawn_crops(part, draws) for part in rule.parts(item)]
        drawn = drawn if hasattr(item, "transforms") else v1.Compose([])
        vars(drawn)["transforms"] = (
            parts  # An assignment would change a ModuleList of the original.
        )
    elif name == "RandomResizedCrop":
        drawn.get_params = lambda image, *_: _random_area(item, image, draws)
        drawn.make_params = lambda images: _named(_random_area(item, images[0], draws))
    elif name == "RandomCrop":
        drawn.get_params = lambda image, _: _random_crop_v1(item, image, draws)
        drawn.make_params = lambda images: _random_crop_v2(item, images[0], draws)
    return drawn  # type: ignore[no-any-return]


def _named(box: _Box) -> dict[str, object]:
    return dict(zip(("top", "left", "height", "width"), box, strict=True))


def _size_of(image: _Image) -> tuple[int, int]:
    return (image.shape[-1], image.shape[-2]) if isinstance(image, torch.Tensor) else image.size


def _place(draws: Draws, size: tuple[int, int], width: int, height: int) -> _Box:
    return draws.randint(0, size[1] - height), draws.randint(0, size[0] - width), height, width


def _undrawn(draws: Draws, call: Callable[[], _Result]) -> _Result:
    """The result of a call whose draws do not count."""
    before, result = draws.state, call()
    draws.state = before
    return result


def _random_area(item: v1.RandomResizedCrop, image: _Image, draws: Draws) -> _Box:
    size = _size_of(image)
    for _ in range(10):
        area = size[0] * size[1] * draws.uniform(*item.scale)
        ratio = math.exp(draws.uniform(*map(math.log, item.ratio)))
        width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < width <= size[0] and 0 < height <= size[1]:
            return _place(draws, size, width, height)
    # No crop of no area fits, so torchvision gives its own fallback.
    fallback: _Box = _undrawn(draws, lambda: type(item).get_params(image, (0.0, 0.0), item.ratio))
    return fallback


def _random_crop_v1(item: v1.RandomCrop, image: _Image, draws: Draws) -> _Box:
    _, _, height, width = _undrawn(draws, lambda: item.get_params(image, item.size))
    return _place(draws, _size_of(image), width, height)


def _random_crop_v2(item: v1.RandomCrop, image: _Image, draws: Draws) -> dict[str, object]:
    parameters: _CropParameters = _undrawn(draws, lambda: item.make_params([image]))
    (left, top, right, bottom), (width, height) = parameters["padding"], _size_of(image)
    padded = left + width + right, top + height + bottom
    return parameters | _named(_place(draws, padded, parameters["width"], parameters["height"]))
