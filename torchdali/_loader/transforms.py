"""Compiles a torchvision transform into a program. Classes count by identity: a subclass, or a
namesake, may do anything."""

import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torchvision.transforms as v1
from PIL import Image
from torchvision.transforms import v2

from torchdali._engine import steps
from torchdali._engine.recipe import Program
from torchdali._engine.steps import Axis, Filter, PadMode, Step


class NotCompilable(Exception):
    """Its message says what keeps the loader off the compiled route."""


def class_name(instance: Any) -> str:
    named = instance if hasattr(instance, "__qualname__") else type(instance)
    return f"{getattr(named, '__module__', None)}.{named.__qualname__}"


def compile_transform(transform: Any) -> Program:
    geometry: list[Step] = []
    pointwise: list[Any] = []
    for item in flatten(transform):
        if type(item) in _POINTWISE:
            pointwise.append(item)
        elif type(item) not in _GEOMETRY:
            raise NotCompilable(f"the transform {class_name(item)} is not one that is compiled")
        elif any(type(earlier) in _CONVERSIONS for earlier in pointwise):
            raise NotCompilable(
                f"{type(item).__name__} comes after the conversion to a tensor, where torch "
                "computes other pixels than Pillow; move it before the conversion"
            )
        else:
            try:
                geometry += _GEOMETRY[type(item)](item)
            except (TypeError, ValueError) as error:
                raise NotCompilable(f"{type(item).__name__}: {error}") from error
    return Program(geometry, _lookup_table(pointwise))


def is_random(transform: Any) -> bool:
    """Whether a transform that compiles draws a crop or a flip."""
    return any(
        type(item).__name__.startswith("Random") and 0 < getattr(item, "p", 0.5) < 1
        for item in flatten(transform)
    )


def flatten(transform: Any) -> Iterator[Any]:
    if transform is None:
        return
    attributes = getattr(transform, "__dict__", {})
    hooked = attributes.get("_forward_hooks") or attributes.get("_forward_pre_hooks")
    if hooked or any(callable(getattr(type(transform), name, None)) for name in attributes):
        raise NotCompilable(f"the transform {class_name(transform)} has hooks or replaced methods")
    if type(transform) in (v1.Compose, v2.Compose):
        for item in transform.transforms:
            yield from flatten(item)
    else:
        yield transform


def _lookup_table(pointwise: Sequence[Any]) -> torch.Tensor:
    """Runs the user's own transforms on every byte value, so their rounding is reproduced."""
    if not _acts_by_channel(pointwise):
        raise NotCompilable("Normalize does not have one mean and one std for each channel")
    ramp: Any = Image.fromarray(np.arange(256, dtype=np.uint8)[None]).convert("RGB")
    for item in pointwise:
        try:
            ramp = item(ramp)
        except Exception as error:
            raise NotCompilable(f"{type(item).__name__} fails on an RGB image: {error}") from error
    if not isinstance(ramp, torch.Tensor):
        raise NotCompilable("the transform does not convert the image to a tensor")
    if ramp.shape != (3, 1, 256) or ramp.element_size() > 8:
        raise NotCompilable(f"the transform gives {ramp.dtype} of shape {list(ramp.shape)}")
    return ramp.detach().as_subclass(torch.Tensor).reshape(3, 256).cpu()


def _acts_by_channel(pointwise: Sequence[Any]) -> bool:
    """Normalize also takes a whole image of means."""
    normalizers = [item for item in pointwise if type(item) in (v1.Normalize, v2.Normalize)]
    return all(
        torch.as_tensor(values).shape in ((), (1,), (3,), (1, 1, 1), (3, 1, 1))
        for item in normalizers
        for values in (item.mean, item.std)
    )


def _whole(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**28:
        raise ValueError(f"{name} {value!r} is not a whole number from {least} on")
    return int(value)


def _width_height(size: Any) -> tuple[int, int]:
    height, width = size
    return _whole(width, "size"), _whole(height, "size")


def _interval(bounds: Any, name: str) -> tuple[float, float]:
    low, high = map(float, bounds)
    if not 0 <= low <= high < float("inf") or (name == "ratio" and low == 0):
        raise ValueError(f"{name}={bounds!r} is not a range of positive numbers")
    return low, high


def _filter(interpolation: Any) -> Filter:
    if isinstance(interpolation, int):
        name = Image.Resampling(interpolation).name.lower()
    else:
        name = getattr(interpolation, "value", interpolation)
    if name not in _FILTERS:
        raise ValueError(f"the {name} filter is not one of nearest, bilinear and bicubic")
    return _FILTERS[name]


def _resize(item: Any) -> list[Step]:
    filter = _filter(item.interpolation)
    sizes = item.size if isinstance(item.size, Sequence) else [item.size]
    if len(sizes) == 2 and item.max_size is None:
        return [steps.resize(*_width_height(sizes), filter)]
    if len(sizes) != 1:
        raise ValueError("max_size needs a single size")
    size = None if sizes[0] is None else _whole(sizes[0], "size")
    if size is not None and item.max_size is None:
        return [steps.resize_short_side(size, None, filter)]
    max_size = _whole(item.max_size, "max_size", least=(size or 0) + 1)
    return [steps.resize_short_side(size, max_size, filter)]


def _random_resized_crop(item: Any) -> list[Step]:
    return [
        steps.random_area(_interval(item.scale, "scale"), _interval(item.ratio, "ratio")),
        steps.resize(*_width_height(item.size), _filter(item.interpolation)),
    ]


def _padding_style(item: Any, fill: Any) -> tuple[PadMode, Sequence[int]]:
    # torchvision checks the mode, and knows how a fill becomes a colour.
    padded = v1.functional.pad(Image.new("RGB", (2, 2)), 1, fill, item.padding_mode)
    return PadMode[item.padding_mode.upper()], padded.getpixel((0, 0))


def _random_crop_v1(item: Any) -> list[Step]:
    size = _width_height(item.size)
    pads = []
    if item.padding is not None:
        given = list(item.padding) if isinstance(item.padding, Sequence) else [item.padding]
        if len(given) not in (1, 2, 4):
            raise ValueError(f"padding={item.padding!r} does not have 1, 2 or 4 values")
        sides = [_whole(side, "padding", least=0) for side in (given * 4)[:4]]
        pads.append(steps.pad(sides, *_padding_style(item, item.fill)))
    if item.pad_if_needed:
        pads.append(steps.pad([0] * 4, *_padding_style(item, item.fill), least_size=size))
    return [*pads, steps.random_crop(*size)]


def _random_crop_v2(item: Any) -> list[Step]:
    """Unlike v1 it pads once, which shows when it reflects."""
    size = _width_height(item.size)
    if item.padding is None and not item.pad_if_needed:
        return [steps.random_crop(*size)]
    fills = item.fill if isinstance(item.fill, dict) else {"others": item.fill}
    style = _padding_style(item, fills.get(Image.Image, fills.get("others")))
    left, right, top, bottom = (_whole(side, "padding", 0) for side in item.padding or [0] * 4)
    least_size = size if item.pad_if_needed else (0, 0)
    return [steps.pad([left, top, right, bottom], *style, least_size), steps.random_crop(*size)]


_FILTERS = {
    "nearest": Filter.NEAREST,
    "nearest-exact": Filter.NEAREST,
    "bilinear": Filter.BILINEAR,
    "bicubic": Filter.BICUBIC,
}

_GEOMETRY: dict[type, Callable[[Any], list[Step]]] = {
    v1.RandomCrop: _random_crop_v1,
    v2.RandomCrop: _random_crop_v2,
}
for _version in (v1, v2):
    _GEOMETRY |= {
        _version.Resize: _resize,
        _version.RandomResizedCrop: _random_resized_crop,
        _version.CenterCrop: lambda item: [steps.center_crop(*_width_height(item.size))],
        _version.RandomHorizontalFlip: lambda item: [steps.flip(Axis.X, float(item.p))],
        _version.RandomVerticalFlip: lambda item: [steps.flip(Axis.Y, float(item.p))],
    }

_CONVERSIONS = {v1.ToTensor, v2.ToTensor, v1.PILToTensor, v2.PILToTensor, v2.ToImage}
_POINTWISE = _CONVERSIONS | {
    v1.ConvertImageDtype,
    v2.ConvertImageDtype,
    v2.ToDtype,
    v2.ToPureTensor,
    v1.Normalize,
    v2.Normalize,
}
