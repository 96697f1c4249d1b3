"""Resizing, cropping, padding and flipping."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torchvision.transforms as v1
from PIL import Image

from torchdali._compat import vision_names
from torchdali._loader.compile import arguments
from torchdali._loader.compile.arguments import Size, whole
from torchdali._loader.compile.rules import TORCHVISION, compiles, is_v2
from torchdali._loader.compile.symbolic import Layout, SymbolicImage
from torchdali._program import chains
from torchdali._program import formulas as f
from torchdali._program import operations as ops
from torchdali._program import torch_operations as torch_ops
from torchdali._program.formulas import Value
from torchdali._program.schema import colour
from torchdali._program.torch_operations import Api, TorchFilter
from torchdali._program.types import Axis, PadMode, Rule
from torchdali._tracing.vision import resizing


def api_of(item: object) -> Api:
    return Api(is_v2(item))


class Resampling(NamedTuple):
    mode: str  # The value of an InterpolationMode.
    api: Api = Api.V1
    antialias: bool = True


def resampling_of(item: v1.Resize) -> Resampling:
    mode = arguments.interpolation(item.interpolation, takes_text=is_v2(item))
    return Resampling(mode, api_of(item), bool(getattr(item, "antialias", True)))


# Resizing.


def resize(image: SymbolicImage, width: Value, height: Value, how: Resampling) -> None:
    if image.is_tensor:
        old_width, old_height = image.size()
        is_same = f.is_equal(width, old_width) * f.is_equal(height, old_height)
        image.when(1 - is_same, lambda: _resize_tensor(image, width, height, how))
    else:
        image.add(ops.resize, width, height, arguments.pillow_filter(how.mode), Rule.PILLOW)
    image.resized(width, height)


def _resize_tensor(image: SymbolicImage, width: Value, height: Value, how: Resampling) -> None:
    is_floats, is_nearest = image.as_operand(), how.mode.startswith("nearest")
    kind = how.mode, how.antialias and not is_nearest
    via_floats = how.api == Api.V1 and not is_floats and not is_nearest  # As v1 resizes bytes.
    if kind not in resizing.FILTERS:
        raise ValueError(f"torch cannot resize with {how.mode} and antialias={how.antialias}")
    if (is_floats or via_floats) and kind in resizing.INEXACT_ON_FLOATS:
        image.inexact.add(resizing.INEXACT_ON_FLOATS[kind])
    filter = resizing.FILTERS[kind]
    image.nodes.append(resizing.AS_FLOATS * via_floats)
    image.add(torch_ops.torch_resize, width, height, filter, filter == TorchFilter.BILINEAR, True)
    image.nodes.append(resizing.ROUNDED * via_floats)
    stays_interleaved = f.is_equal(image.state.layout, Layout.INTERLEAVED)
    image.copied(image.keep(stays_interleaved) if how.api == Api.V2 else Layout.PLANAR)


def resize_by(image: SymbolicImage, size: object, max_size: object, how: Resampling) -> None:
    """Resizes as Resize does with this `size` and `max_size`."""
    sizes = size if isinstance(size, Sequence) else [size]
    if len(sizes) == 2 and max_size is None:
        return resize(image, *arguments.width_height(sizes), how)
    if len(sizes) != 1:
        raise ValueError(f"max_size={max_size!r} needs a single size, not {size!r}")
    short = 0 if sizes[0] is None else whole(sizes[0], "size")
    limit = 0 if short and max_size is None else whole(max_size, "max_size", least=short + 1)
    if image.is_tensor:
        return resize(image, *_short_side(image, short, limit), how)
    image.add(ops.resize_short_side, short, limit, arguments.pillow_filter(how.mode), Rule.PILLOW)
    image.know(size=None)


def _short_side(image: SymbolicImage, size: int, limit: int) -> tuple[Value, Value]:
    width, height = image.size()
    short, long = f.least(width, height), f.most(width, height)
    if size:
        short, long = size, image.keep(f.truncate(size * long / short))
    if limit:
        is_limited = f.is_less(limit, long) if size else 1
        short += is_limited * (f.truncate(limit * short / long) - short)
        long = f.least(long, limit) if size else limit
    excess = image.keep(f.is_less(height, width) * (long - short))
    return image.keep(short + excess), image.keep(long - excess)


@compiles(TORCHVISION, "Resize", is_random=False, probes=1)
def _resize(image: SymbolicImage, item: v1.Resize) -> None:
    resize_by(image, item.size, item.max_size, resampling_of(item))


@compiles(TORCHVISION, "RandomResizedCrop")
def _random_resized_crop(image: SymbolicImage, item: v1.RandomResizedCrop) -> None:
    scale, ratio = arguments.interval(item.scale, "scale"), arguments.interval(item.ratio, "ratio")
    drawn_from = vision_names.log_ratio(item)
    if drawn_from is not None and not np.allclose(drawn_from, np.log(ratio), atol=1e-6):
        raise ValueError(
            f"ratio={item.ratio!r} was assigned later, so v2 still draws from the first one; "
            "make a new transform"
        )
    if image.is_tensor:
        image.add(ops.draw_area, *scale, *ratio)
        _crop_drawn(image)
    else:
        image.nodes.append(chains.random_area(scale, ratio))
    resize(image, *arguments.width_height(item.size), resampling_of(item))


# Padding.


def pad(image: SymbolicImage, sides: Sequence[Value], fill: object, mode_name: str) -> None:
    """The sides are left, top, right and bottom, and none is negative."""
    left, top, right, bottom = sides = list(map(image.keep, sides))
    width, height = image.size()

    def pad_sides() -> None:
        if not image.is_tensor:
            return image.add(ops.pad, *sides, 0, 0, *_pillow_padding(fill, mode_name))
        mode, is_floats = PadMode[mode_name.upper()], image.as_operand(any_floats=True)
        if mode in (PadMode.REFLECT, PadMode.SYMMETRIC):
            spare = f.least(width - f.most(left, right), height - f.most(top, bottom))
            reason = f"torch's {mode_name} padding cannot be larger than the image"
            image.refuse_if(f.is_less(spare, mode == PadMode.REFLECT), reason)
        levels = arguments.levels(fill, is_floats)
        if is_floats:
            image.add(torch_ops.pad_floats, *sides, mode, levels)
        else:
            image.add(ops.pad, *sides, 0, 0, mode, colour(list(map(int, levels))))
        image.copied(Layout.PLANAR)

    image.when(f.is_less(0, left + top + right + bottom), pad_sides)
    image.resized(left + width + right, top + height + bottom)


def _pillow_padding(fill: object, mode_name: str) -> tuple[PadMode, int]:
    # torchvision checks the mode, and knows how a fill becomes a colour.
    padded = v1.functional.pad(Image.new("RGB", (2, 2)), 1, fill, mode_name)
    return PadMode[mode_name.upper()], colour(padded.getpixel((0, 0)))


@compiles(TORCHVISION, "Pad", is_random=False, probes=1)
def _pad(image: SymbolicImage, item: v1.Pad) -> None:
    fill = vision_names.fill_of(item, image.kind)
    pad(image, arguments.four_sides(item.padding), fill, item.padding_mode)


# Cropping and flipping.


def crop(image: SymbolicImage, left: Value, top: Value, width: Value, height: Value) -> None:
    if image.is_tensor:
        layout, is_narrower = image.state.layout, f.is_less(width, image.size()[0])
        cut = is_narrower * Layout.CUT * f.least(layout, 1)
        image.know(layout=image.keep(f.most(layout, cut)) if layout != Layout.PLANAR else layout)
    image.add(ops.crop, left, top, width, height)
    image.resized(width, height)


def _crop_drawn(image: SymbolicImage) -> None:
    height, width, top, left = (image.take() for _ in range(4))
    crop(image, left, top, width, height)


def center_crop(
    image: SymbolicImage, size: Size, fill: object = 0, mode_name: str = "constant"
) -> None:
    if image.is_tensor or (fill, mode_name) != (0, "constant"):
        lacks = [
            f.most(wanted - own, 0) / 2 for wanted, own in zip(size, image.size(), strict=True)
        ]
        pad(image, [*map(f.floor, lacks), *map(f.ceiling, lacks)], fill, mode_name)
        width, height = image.size()
        crop(image, f.rounded((width - size[0]) / 2), f.rounded((height - size[1]) / 2), *size)
    else:
        image.add(ops.center_crop, *size)
        image.resized(*size)


@compiles(TORCHVISION, "CenterCrop", is_random=False, probes=1)
def _center_crop(image: SymbolicImage, item: v1.CenterCrop) -> None:
    center_crop(image, arguments.crop_size(item.size))


@compiles(TORCHVISION, "RandomCrop")
def _random_crop(image: SymbolicImage, item: v1.RandomCrop) -> None:
    """v1 pads twice, and v2 once, which shows when it reflects."""
    size, fill = arguments.crop_size(item.size), vision_names.fill_of(item, image.kind)
    sides = arguments.four_sides(0 if item.padding is None else item.padding)
    if is_v2(item):
        sides[1], sides[2] = sides[2], sides[1]
    else:
        pad(image, sides, fill, item.padding_mode)
        sides = [0] * 4
    lacks: list[Value] = [0, 0]
    if item.pad_if_needed:
        padded = [own + sides[axis] + sides[axis + 2] for axis, own in enumerate(image.size())]
        lacks = [f.most(wanted - own, 0) for wanted, own in zip(size, padded, strict=True)]
    pad(
        image,
        [side + lacks[place % 2] for place, side in enumerate(sides)],
        fill,
        item.padding_mode,
    )
    image.add(ops.draw_place, *size)
    _crop_drawn(image)
    image.resized(*size)


@compiles(TORCHVISION, "RandomHorizontalFlip", "RandomVerticalFlip", probes=1)
def _random_flip(image: SymbolicImage, item: v1.RandomHorizontalFlip) -> None:
    axis = Axis.X if type(item).__name__ == "RandomHorizontalFlip" else Axis.Y

    def flip() -> None:
        image.add(ops.flip, axis)
        image.copied()

    if image.is_tensor:
        image.when(image.happens(float(item.p)), flip)
    else:
        image.nodes.append(chains.random_flip(axis, float(item.p)))
