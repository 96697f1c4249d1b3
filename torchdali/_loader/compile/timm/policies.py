"""timm's RandAugment and AutoAugment, and the operations that they are made of."""

import functools
import itertools
import math
import sys
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from PIL import Image

from torchdali._loader.compile import arguments, pillow
from torchdali._loader.compile.refusal import class_name
from torchdali._loader.compile.rules import TIMM, compiles
from torchdali._loader.compile.symbolic import SymbolicImage
from torchdali._loader.compile.torchvision.containers import actions, apply_all
from torchdali._program import formulas as f
from torchdali._program import operations as ops
from torchdali._program.formulas import Value
from torchdali._program.types import Filter

if TYPE_CHECKING:
    from timm.data.auto_augment import AugmentOp, AutoAugment, RandAugment

_MODULE = "timm.data.auto_augment"
_FULL_LEVEL = 10.0


@compiles(TIMM, "RandAugment", parts=attrgetter("ops"), probes=96)
def _rand_augment(image: SymbolicImage, item: "RandAugment") -> None:
    is_weighted = item.choice_weights is not None
    weights = list(map(float, item.choice_weights)) if is_weighted else [1.0] * len(item.ops)
    layers = arguments.whole(item.num_layers, "num_layers", least=0)
    for index in image.indices(weights, layers, may_repeat=not is_weighted):
        image.choose(index, actions(image, item.ops))


@compiles(TIMM, "AutoAugment", parts=lambda item: itertools.chain(*item.policy), probes=64)
def _auto_augment(image: SymbolicImage, item: "AutoAugment") -> None:
    steps = [functools.partial(apply_all, image, policy) for policy in item.policy]
    image.choose(image.integer(0, len(steps) - 1), steps)


def _functions(item: "AugmentOp") -> list[object]:
    return [item.aug_fn, getattr(item.level_fn, "func", item.level_fn) or item.aug_fn]


@compiles(TIMM, "AugmentOp", functions=_functions, probes=0)
def _augment_op(image: SymbolicImage, item: "AugmentOp") -> None:
    if image.is_tensor:
        raise TypeError("it works only on Pillow's images; move it before the conversion")

    def augment() -> None:
        share = image.keep(_draw_magnitude(image, item) / _FULL_LEVEL)
        level = 0.0 if item.level_fn is None else image.keep(_level(image, item, share))
        _run(image, _name_of(item.aug_fn), level, item.kwargs)

    image.when(image.happens(item.prob) if item.prob < 1 else 1, augment)


def _name_of(function: object) -> str:
    name = getattr(function, "__name__", "")
    if getattr(sys.modules[_MODULE], name, None) is not function:
        raise ValueError(f"{class_name(function)} is not one of timm's own functions")
    return name


def _draw_magnitude(image: SymbolicImage, item: "AugmentOp") -> Value:
    magnitude: Value = (mean := arguments.real(item.magnitude, "magnitude"))
    if item.magnitude_std == math.inf:
        magnitude = image.uniform(0, mean)
    elif item.magnitude_std > 0:
        magnitude = image.normal(mean, item.magnitude_std)
    return f.clamp(magnitude, 0.0, item.magnitude_max or _FULL_LEVEL)


def _level(image: SymbolicImage, item: "AugmentOp", share: Value) -> Value:
    """The operation's argument, for this share of the full magnitude."""

    def signed(value: Value) -> Value:
        return value * (1 - 2 * f.is_less(0.5, image.uniform()))

    def between(min_val: float = 0.0, max_val: float = 1.0, clamp: bool = True) -> Value:
        level = min_val + (max_val - min_val) * share
        return f.clamp(level, min_val, max_val) if clamp else level

    levels: dict[str, Callable[..., Value]] = {
        "rotate": lambda: signed(share * 30.0),
        "enhance": lambda: share * 1.8 + 0.1,
        "enhance_increasing": lambda: f.most(0.1, 1.0 + signed(share * 0.9)),
        "minmax": between,
        "shear": lambda: signed(share * 0.3),
        "translate_abs": lambda: signed(share * float(item.hparams["translate_const"])),
        "translate_rel": lambda: signed(share * item.hparams.get("translate_pct", 0.45)),
        "posterize": lambda: f.truncate(share * 4),
        "posterize_increasing": lambda: 4 - f.truncate(share * 4),
        "posterize_original": lambda: f.truncate(share * 4) + 4,
        "solarize": lambda: f.least(256, f.truncate(share * 256)),
        "solarize_increasing": lambda: 256 - f.least(256, f.truncate(share * 256)),
        "solarize_add": lambda: f.least(128, f.truncate(share * 110)),
    }
    function, keywords = item.level_fn, {}
    if isinstance(function, functools.partial) and not function.args:
        keywords, function = function.keywords, function.func
    name = _name_of(function).removeprefix("_").removesuffix("_level_to_arg")
    if name not in levels:
        raise ValueError(f"{class_name(function)} is not compiled")
    return levels[name](**keywords)


def _run(image: SymbolicImage, name: str, level: Value, options: Mapping[str, Any]) -> None:
    def blur(radius: Value) -> None:
        image.add(ops.pillow_gaussian_blur, radius, radius)

    recolourings: dict[str, Callable[[], None]] = {
        "auto_contrast": lambda: image.add(ops.autocontrast, 0, 0),
        "equalize": lambda: image.add(ops.equalize),
        "invert": lambda: image.add(ops.solarize, 0),
        "solarize": lambda: image.add(ops.solarize, level),
        "solarize_add": lambda: image.add(ops.solarize_add, level, 128),
        "posterize": lambda: image.add(ops.posterize, f.clamp(level, 0, 8)),
        "contrast": lambda: image.add(ops.contrast, level),
        "color": lambda: image.add(ops.saturation, level),
        "brightness": lambda: image.add(ops.brightness, level),
        "sharpness": lambda: pillow.sharpness(image, level),
        "desaturate": lambda: image.add(ops.saturation, f.clamp(1.0 - level, 0.0, 1.0)),
        "gaussian_blur": lambda: blur(level),
        "gaussian_blur_rand": lambda: blur(image.uniform(0.1, 2.0 * level)),
    }
    if name in recolourings:
        return recolourings[name]()
    if options.keys() != {"fillcolor", "resample"} or len(options["fillcolor"]) != 3:
        raise ValueError(f"its kwargs {options!r} are not a filter and an RGB colour")
    fill, filter = (
        arguments.levels(options["fillcolor"], False),
        _filter(image, options["resample"]),
    )
    if name == "rotate":
        return pillow.rotate(image, level, filter, fill)
    width, height = image.size()
    entries = {
        "shear_x": (1, level),
        "shear_y": (3, level),
        "translate_x_abs": (2, level),
        "translate_y_abs": (5, level),
        "translate_x_rel": (2, level * width),
        "translate_y_rel": (5, level * height),
    }
    if name not in entries:
        raise ValueError(f"{_MODULE}.{name} is not compiled")
    matrix: list[Value] = [1, 0, 0, 0, 1, 0]
    place, matrix[place] = entries[name]
    pillow.warp(image, matrix, filter, fill)


def _filter(image: SymbolicImage, given: int | list[int]) -> Value:
    if not isinstance(given, (tuple, list)):
        return Filter[Image.Resampling(given).name]
    filters = [Filter[Image.Resampling(each).name] for each in given]
    return f.pick(image.integer(0, len(filters) - 1), filters)
