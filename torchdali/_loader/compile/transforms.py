"""Compiles a torchvision transform into a program. Classes count by identity: a subclass, or a
namesake, may do anything."""

import functools
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torchvision.transforms as v1
from PIL import Image

from torchdali._loader.compile.originals import library_class_name
from torchdali._program import chains
from torchdali._program import operations as ops
from torchdali._program.programs import Program
from torchdali._program.schema import Node, colour
from torchdali._program.types import Axis, Filter, PadMode, Rule


class NotCompilable(Exception):
    """Raised for what keeps a loader off the compiled route. The message names it."""


def class_name(instance: Any) -> str:
    while isinstance(instance, functools.partial):
        instance = instance.func
    named = instance if hasattr(instance, "__qualname__") else type(instance)
    return f"{getattr(named, '__module__', None)}.{named.__qualname__}"


class Chain(NamedTuple):
    """A transform's items, all of which compile."""

    containers: list[object]
    geometry: list[object]
    pointwise: list[object]

    @property
    def is_random(self) -> bool:
        """Whether it draws a crop or a flip."""
        return any(
            type(item).__name__.startswith("Random") and 0 < getattr(item, "p", 0.5) < 1
            for item in self.geometry
        )

    @property
    def later_filter(self) -> Filter | None:
        """A filter that the first release left to the traced route."""
        used = (_filter(item) for item in self.geometry if hasattr(item, "interpolation"))
        return next((filter for filter in used if filter > Filter.BICUBIC), None)


def read_chain(transform: object) -> Chain:
    """Runs none of the transform's code."""
    chain = Chain([], [], [])
    for item in _with_items(transform):
        name = _name(item)
        if name == "Compose":
            chain.containers.append(item)
        elif name in _POINTWISE:
            chain.pointwise.append(item)
        elif name not in _GEOMETRY:
            raise NotCompilable(f"the transform {class_name(item)} is not one that is compiled")
        elif any(_name(earlier) in _CONVERSIONS for earlier in chain.pointwise):
            raise NotCompilable(
                f"{name} comes after the conversion to a tensor, where torch "
                "computes other pixels than Pillow; move it before the conversion"
            )
        else:
            chain.geometry.append(item)
        _check_instance(item)
    return chain


def compile_chain(chain: Chain) -> Program:
    geometry: list[Node] = []
    for item in chain.geometry:
        try:
            if Image.Image not in getattr(item, "_transformed_types", [Image.Image]):
                raise TypeError("its _transformed_types leave Pillow's images out")
            geometry += _GEOMETRY[type(item).__name__](item)
        except (TypeError, ValueError) as error:
            raise NotCompilable(f"{type(item).__name__}: {error}") from error
    return Program(geometry, _lookup_table(chain.pointwise))


def flatten(transform: object) -> list[object]:
    return [item for item in _with_items(transform) if _name(item) != "Compose"]


def _name(item: object) -> str | None:
    return library_class_name(item, "torchvision.transforms")


def _is_v2(item: object) -> bool:
    return type(item).__module__.startswith("torchvision.transforms.v2.")


def _with_items(transform: Any) -> Iterator[object]:
    if transform is not None:
        yield transform
    if _name(transform) == "Compose":
        for item in transform.transforms:
            if item is None:
                raise NotCompilable("a Compose holds None, which is not a transform")
            yield from _with_items(item)


def _check_instance(item: object) -> None:
    attributes = vars(item)
    for kind in "forward_hook", "forward_pre_hook":
        if attributes.get(f"_{kind}s"):
            raise NotCompilable(
                f"the transform {class_name(item)} has hooks (register_{kind}); remove them to "
                "have it compiled"
            )
    for name, value in attributes.items():
        is_compiled = name == "_compiled_call_impl" and value is not None
        if is_compiled or callable(getattr(type(item), name, None)):
            raise NotCompilable(
                f"the transform {class_name(item)} has replaced methods: its own {name}"
            )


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
        raise NotCompilable(
            "the transform does not convert the image to a tensor; end it with ToTensor() or "
            "ToImage()"
        )
    if type(torch.stack([ramp])) is not torch.Tensor:
        raise NotCompilable(
            "tv_tensors.set_return_type keeps a batch a TVTensor; end the transform with "
            "ToPureTensor()"
        )
    if ramp.shape != (3, 1, 256) or ramp.element_size() > 8:
        raise NotCompilable(f"the transform gives {ramp.dtype} of shape {list(ramp.shape)}")
    return ramp.detach().as_subclass(torch.Tensor).reshape(3, 256).cpu()


def _acts_by_channel(pointwise: Sequence[Any]) -> bool:
    """Normalize also takes a whole image of means."""
    normalizers = [item for item in pointwise if _name(item) == "Normalize"]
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


def _crop_size(item: Any) -> tuple[int, int]:
    width, height = _width_height(item.size)
    if Image.MAX_IMAGE_PIXELS is not None and width * height > 2 * Image.MAX_IMAGE_PIXELS:
        raise ValueError(f"Pillow refuses size={item.size!r}; raise PIL.Image.MAX_IMAGE_PIXELS")
    return width, height


def _filter(item: Any) -> Filter:
    mode = item.interpolation
    if isinstance(mode, int):
        mode = Image.Resampling(mode).name.lower()
    elif isinstance(mode, str) and not _is_v2(item):
        raise TypeError(f"interpolation={mode!r} is not an InterpolationMode")
    name = getattr(mode, "value", mode)
    # torchvision's own table, which may have been edited.
    table = getattr(v1.functional, "pil_modes_mapping", {})
    chosen = (Image.Resampling(pil).name.lower() for key, pil in table.items() if key.value == name)
    name = next(chosen, name)
    if name not in _FILTERS:
        raise ValueError(f"the {name} filter is unknown")
    return _FILTERS[name]


def _resize(item: Any) -> list[Node]:
    filter = _filter(item)
    sizes = item.size if isinstance(item.size, Sequence) else [item.size]
    if len(sizes) == 2 and item.max_size is None:
        return [ops.resize(*_width_height(sizes), filter, Rule.PILLOW)]
    if len(sizes) != 1:
        raise ValueError(f"max_size={item.max_size!r} needs a single size, not {item.size!r}")
    size = None if sizes[0] is None else _whole(sizes[0], "size")
    if size is not None and item.max_size is None:
        return [ops.resize_short_side(size, 0, filter, Rule.PILLOW)]
    max_size = _whole(item.max_size, "max_size", least=(size or 0) + 1)
    return [ops.resize_short_side(size or 0, max_size, filter, Rule.PILLOW)]


def _random_resized_crop(item: Any) -> list[Node]:
    scale, ratio = _interval(item.scale, "scale"), _interval(item.ratio, "ratio")
    drawn_from = getattr(item, "_log_ratio", None)
    if drawn_from is not None and not np.allclose(drawn_from.tolist(), np.log(ratio), atol=1e-6):
        raise ValueError(
            f"ratio={item.ratio!r} was assigned later, so v2 still draws from the first one; "
            "make a new transform"
        )
    return [
        chains.random_area(scale, ratio),
        ops.resize(*_width_height(item.size), _filter(item), Rule.PILLOW),
    ]


def _padding_style(item: Any, fill: Any) -> tuple[PadMode, int]:
    # torchvision checks the mode, and knows how a fill becomes a colour.
    padded = v1.functional.pad(Image.new("RGB", (2, 2)), 1, fill, item.padding_mode)
    return PadMode[item.padding_mode.upper()], colour(padded.getpixel((0, 0)))


def _random_crop_v1(item: Any) -> list[Node]:
    size = _crop_size(item)
    pads = []
    if item.padding is not None:
        given = list(item.padding) if isinstance(item.padding, Sequence) else [item.padding]
        if len(given) not in (1, 2, 4):
            raise ValueError(f"padding={item.padding!r} does not have 1, 2 or 4 values")
        left, top, right, bottom = (_whole(side, "padding", 0) for side in (given * 4)[:4])
        pads.append(ops.pad(left, top, right, bottom, 0, 0, *_padding_style(item, item.fill)))
    if item.pad_if_needed:
        pads.append(ops.pad(0, 0, 0, 0, *size, *_padding_style(item, item.fill)))
    return [*pads, chains.random_crop(*size)]


def _random_crop_v2(item: Any) -> list[Node]:
    """Unlike v1 it pads once, which shows when it reflects."""
    size = _crop_size(item)
    if item.padding is None and not item.pad_if_needed:
        return [chains.random_crop(*size)]
    fill = getattr(item, "_fill", item.fill)  # An edit of `fill` has no effect.
    fills = fill if isinstance(fill, dict) else {"others": fill}
    style = _padding_style(item, fills.get(Image.Image, fills.get("others")))
    left, right, top, bottom = (_whole(side, "padding", 0) for side in item.padding or [0] * 4)
    least_size = size if item.pad_if_needed else (0, 0)
    return [ops.pad(left, top, right, bottom, *least_size, *style), chains.random_crop(*size)]


_FILTERS = {
    "nearest": Filter.NEAREST,
    "nearest-exact": Filter.NEAREST,
    "bilinear": Filter.BILINEAR,
    "bicubic": Filter.BICUBIC,
    "lanczos": Filter.LANCZOS,
    "box": Filter.BOX,
    "hamming": Filter.HAMMING,
}

# By name, for v1 and v2 alike, so that a version may drop any of them.
_GEOMETRY: dict[str, Callable[[Any], list[Node]]] = {
    "Resize": _resize,
    "RandomResizedCrop": _random_resized_crop,
    "RandomCrop": lambda item: (_random_crop_v2 if _is_v2(item) else _random_crop_v1)(item),
    "CenterCrop": lambda item: [ops.center_crop(*_crop_size(item))],
    "RandomHorizontalFlip": lambda item: [chains.random_flip(Axis.X, float(item.p))],
    "RandomVerticalFlip": lambda item: [chains.random_flip(Axis.Y, float(item.p))],
}
_CONVERSIONS = {"ToTensor", "PILToTensor", "ToImage"}
_POINTWISE = _CONVERSIONS | {"ConvertImageDtype", "ToDtype", "ToPureTensor", "Normalize"}
