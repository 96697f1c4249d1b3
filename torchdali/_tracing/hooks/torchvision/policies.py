"""Short cuts through RandAugment and its kin, which make the very same draws and steps.

A policy has few distinct operations. So each is recorded once, by the library's own code, and its
step is then added to later images of that size.
"""

import functools
import types
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import torch
import torchvision.transforms as v1
from PIL import Image
from torchvision.transforms import v2

from torchdali._compat import modules, vision_names
from torchdali._compat.modes import has_modes
from torchdali._compat.originals import is_original
from torchdali._program.schema import Node
from torchdali._tracing.hooks.patching import Purpose, intercepts
from torchdali._tracing.hooks.torchvision.fast_params import if_draws_agree, random_index
from torchdali._tracing.proxies.images import DeferredImage, derive, recording_of, stand_in
from torchdali._tracing.proxies.recording import Call, Recording

_V1 = "torchvision.transforms.autoaugment"
_MOST_REMEMBERED = 4096
_MARK = {"mark": 1}

_Item = tuple[str, object]
_Function = Callable[..., object]
_Magnitudes = Callable[[int, int, int], object]


class _Step(NamedTuple):
    nodes: Node
    call: Call
    keeps_info: bool


_steps: dict[Hashable, _Step | None] = {}  # None if the library must do it each time.


def _learn(recording: Recording, apply: Callable[[Image.Image], object]) -> _Step | None:
    model = stand_in(DeferredImage, recording)
    vars(model)["_inherited_info"] = dict(_MARK)
    made = vars(apply(model))
    after, info = made.get("_recording"), made.get("_inherited_info")
    if type(after) is not Recording or after.parent is not recording or info not in (_MARK, {}):
        return None
    if "info" in made or (after.size, after.mode) != (recording.size, recording.mode):
        return None
    return _Step(after.steps[len(recording.steps) :], after.call, bool(info))


def _repeated(image: object, key: Hashable, apply: Callable[[Image.Image], object]) -> object:
    """The key holds all that `apply` depends on. None leaves the image to the library."""
    recording = recording_of(image, "transform") and recording_of(image, "point")
    if type(recording) is not Recording:
        return None
    key = key, recording.size, recording.mode
    if key not in _steps:
        if len(_steps) >= _MOST_REMEMBERED:
            _steps.clear()
        _steps[key] = _learn(recording, apply)
    step = _steps.get(key)
    return step and derive(image, recording.then(step.nodes, step.call), step.keeps_info)


@intercepts(_V1, "_apply_op")
def _apply_v1(
    original: _Function,
    img: object,
    op_name: str,
    magnitude: float,
    interpolation: object,
    fill: object,
) -> object:
    def apply(image: object) -> object:
        return original(image, op_name, magnitude, interpolation, fill)

    if op_name == "Identity" or type(magnitude) is not float:
        return apply(img)
    filter = v1.functional.pil_modes_mapping.get(interpolation)
    return _repeated(img, (op_name, magnitude, filter, repr(fill)), apply) or apply(img)


@intercepts(modules.V2_AUTO_AUGMENT, "_AutoAugmentBase._apply_image_or_video_transform")
def _apply_v2(
    original: _Function,
    self: object,
    image: object,
    transform_id: str,
    magnitude: float,
    interpolation: Hashable,
    fill: object,
) -> object:
    def apply(given: object) -> object:
        return original(self, given, transform_id, magnitude, interpolation, fill)

    kernel = vision_names.pillow_kernel_of(transform_id)
    if kernel is None or type(magnitude) is not float or not _is_original(kernel):
        return apply(image)
    filters = tuple(v1.functional.pil_modes_mapping.values())
    key = kernel, transform_id, magnitude, interpolation, filters, repr(fill)
    return _repeated(image, key, apply) or apply(image)


# v2 finds its kernels in a table, where the survey of replacements would not look.
vars(_apply_v2)["passes_over"] = vision_names.pillow_kernels_of_policies
_is_original = functools.lru_cache(64)(is_original)


def _draws_plainly() -> bool:
    """Tests often replace torch.randint, to decide what happens."""
    is_torchs = type(torch.randint) is types.BuiltinFunctionType
    return is_torchs and not has_modes()


def _note(img: object, *args: object, **kwargs: object) -> object:
    """Takes the place of an operation in a trial."""
    return getattr(img, "size", img), args, sorted(kwargs.items())


@intercepts(_V1, "RandAugment.forward", Purpose.WATCHING)
@if_draws_agree(
    lambda: [(v1.RandAugment(9, bin, fill=3), Image.new("1", (40, 30))) for bin in (0, 9, 30)],
    _apply_op=_note,
)
def _rand_augment_v1(original: types.FunctionType, self: v1.RandAugment, img: object) -> object:
    """It calls by name all that the original calls."""
    if not isinstance(img, Image.Image) or type(self.magnitude) is not int or not _draws_plainly():
        return original(self, img)
    names, fill = original.__globals__, self.fill
    _, height, width = names["F"].get_dimensions(img)
    space = [*self._augmentation_space(self.num_magnitude_bins, (height, width)).items()]
    for _ in range(self.num_ops):
        name, (magnitudes, is_signed) = space[random_index(len(space))]
        magnitude = float(magnitudes.tolist()[self.magnitude]) if magnitudes.ndim > 0 else 0.0
        if is_signed and random_index(2):
            magnitude *= -1.0
        img = names["_apply_op"](img, name, magnitude, interpolation=self.interpolation, fill=fill)
    return img


@functools.lru_cache(64)
def _remembering(make: _Magnitudes) -> _Magnitudes:
    """v2 builds an operation's magnitudes anew for each use."""
    return functools.lru_cache(256)(make) if is_original(make) else make


@if_draws_agree(
    lambda: [(None, dict.fromkeys("abcdefghijklmn"[:count], 1)) for count in (1, 3, 14)]
)
def _random_item(
    original: Callable[..., _Item], self: object, items: Mapping[str, object]
) -> _Item:
    if not items or not _draws_plainly():
        return original(self, items)
    return [*items.items()][random_index(len(items))]


@intercepts(modules.V2_AUTO_AUGMENT, "_AutoAugmentBase._get_random_item", Purpose.WATCHING)
def _random_item_v2(
    original: Callable[..., _Item], self: object, *args: object, **kwargs: object
) -> object:
    """A subclass may change the magnitudes in place."""
    name, operation = item = _random_item(original, self, *args, **kwargs)
    is_usual = type(self) in (v2.RandAugment, v2.TrivialAugmentWide) and _draws_plainly()
    if is_usual and type(operation) is tuple and torch.get_default_dtype() is torch.float32:
        return name, (_remembering(operation[0]), *operation[1:])
    return item
