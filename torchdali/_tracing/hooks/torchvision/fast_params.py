"""Cheaper forms of torchvision's code around its transforms, which make the very same draws.

Each is tried against the installed torchvision before its first use, and dropped if they differ.
"""

import functools
import math
import struct
import threading
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeVar

import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from torchdali._compat import modules
from torchdali._compat.modes import has_modes
from torchdali._tracing.hooks.patching import Purpose, intercepts
from torchdali._tracing.proxies.tensors import view_of
from torchdali._tracing.tracer import state

_Result = TypeVar("_Result")
_Hook = Callable[..., object]
_V1 = "torchvision.transforms.transforms"
_LEAVES = Image.Image, torch.Tensor


class _Scratch(threading.local):
    """Making a tensor costs more than filling it."""

    def __init__(self) -> None:
        self.real = torch.empty(1, dtype=torch.float32, device="cpu")
        self.whole = torch.empty(1, dtype=torch.int64, device="cpu")


_scratch = _Scratch()


def random_index(count: int) -> int:
    """Draws as `torch.randint(count, ())` does."""
    return _scratch.whole.random_(0, count).item()  # type: ignore[return-value]


def if_draws_agree(
    cases: Callable[[], Sequence[tuple[object, ...]]], **dummies: object
) -> Callable[[Callable[..., _Result]], Callable[..., _Result]]:
    """Uses a short cut only if it gives the original's results and draws on these cases.

    During that trial, `dummies` replace global names behind which may be a user's code.
    """

    def outcome(function: _Hook, trials: Sequence[tuple[object, ...]]) -> str:
        torch.default_generator.manual_seed(0)
        return repr([(function(*trial), torch.rand(1)) for trial in trials for _ in range(4)])

    def decorate(lean: Callable[..., _Result]) -> Callable[..., _Result]:
        @functools.cache
        def agrees(original: types.FunctionType) -> bool:
            before = torch.get_rng_state()
            try:
                trials = cases()
                names = original.__globals__ | dummies
                original = types.FunctionType(original.__code__, names, None, original.__defaults__)
                return outcome(functools.partial(lean, original), trials) == outcome(
                    original, trials
                )
            except Exception:
                return False
            finally:
                torch.set_rng_state(before)

        def hook(original: Callable[..., _Result], *args: object, **kwargs: object) -> _Result:
            usable = state.tracer and not kwargs and torch.get_default_dtype() is torch.float32
            return (
                lean(original, *args) if usable and agrees(original) else original(*args, **kwargs)
            )

        return hook

    return decorate


@functools.lru_cache(64, typed=True)
def _log_ratios(*ratio: float) -> list[float]:
    return torch.tensor(ratio, device="cpu").log().tolist()


def _random_area(
    size: tuple[int, int],
    scale: Sequence[float],
    log_ratios: Sequence[float],
    ratio: Sequence[float],
) -> tuple[float, float, int, int]:
    """Draws RandomResizedCrop's box: its top, left, height and width."""
    real, whole = _scratch.real, _scratch.whole
    full_width, full_height = size
    for _ in range(10):
        area = full_width * full_height * real.uniform_(scale[0], scale[1]).item()
        aspect = real.uniform_(log_ratios[0], log_ratios[1]).exp_().item()
        width, height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < width <= full_width and 0 < height <= full_height:
            top = whole.random_(0, full_height - height + 1).item()
            return top, whole.random_(0, full_width - width + 1).item(), height, width
    width, height = size
    if width / height < min(ratio):
        height = round(width / min(ratio))
    elif width / height > max(ratio):
        width = round(height * max(ratio))
    return (full_height - height) // 2, (full_width - width) // 2, height, width


def _size_of(image: object) -> tuple[int, int] | None:
    """The width and height of a Pillow image or of a deferred tensor."""
    if isinstance(image, Image.Image):
        return image.size
    view = view_of(image)
    return (view[1].shape[-1], view[1].shape[-2]) if view and len(view[1].shape) > 2 else None


def _crop_cases() -> list[tuple[object, ...]]:
    sizes = [(500, 375), (31, 900), (900, 17), (1, 1)]
    scales = [(0.08, 1.0), (0.9, 1.5)]
    return [(Image.new("1", size), scale, (0.75, 1.6)) for size in sizes for scale in scales]


@intercepts(_V1, "RandomResizedCrop.get_params")
@if_draws_agree(_crop_cases)
def _crop_v1(original: _Hook, img: object, scale: Sequence[float], ratio: object) -> object:
    if (size := _size_of(img)) is None or not isinstance(ratio, (tuple, list)):
        return original(img, scale, ratio)
    return _random_area(size, scale, _log_ratios(*ratio), ratio)


@intercepts(modules.V2_GEOMETRY, "RandomResizedCrop.make_params")
@if_draws_agree(
    lambda: [(v2.RandomResizedCrop(8, *rest), [image]) for image, *rest in _crop_cases()]
)
def _crop_v2(original: _Hook, self: v2.RandomResizedCrop, inputs: Sequence[object]) -> object:
    if len(inputs) != 1 or (size := _size_of(inputs[0])) is None:
        return original(self, inputs)
    box = _random_area(size, self.scale, self._log_ratio.tolist(), self.ratio)
    return dict(zip(("top", "left", "height", "width"), box, strict=True))


@intercepts(_V1, "ColorJitter.get_params")
@if_draws_agree(lambda: [((0.6, 1.4), None, (0.8, 1.2), (-0.1, 0.1)), (None, (0, 2), None, None)])
def _jitter(original: _Hook, *ranges: Sequence[float] | None) -> tuple[object, ...]:
    order, real = torch.randperm(4), _scratch.real
    return order, *(None if r is None else real.uniform_(r[0], r[1]).item() for r in ranges)


@functools.lru_cache(64)
def _as_float32(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])


def _is_plain_chance(p: object) -> bool:
    """Tests often replace torch.rand, to decide what happens."""
    return type(p) is float and 0 <= p <= 1 and type(torch.rand) is types.BuiltinFunctionType


def _happens(p: float) -> bool:
    return _scratch.real.uniform_().item() < _as_float32(p)


# These call by name all that the originals call, so a user's replacements do not concern them.


@intercepts(_V1, "RandomHorizontalFlip.forward", Purpose.WATCHING)
@if_draws_agree(
    lambda: [(types.SimpleNamespace(p=p), "image") for p in (0.1, 0.5, 0.9)],
    F=types.SimpleNamespace(hflip=str.upper),
)
def _flip_v1(original: types.FunctionType, self: v1.RandomHorizontalFlip, img: object) -> object:
    if not _is_plain_chance(self.p) or has_modes():
        return original(self, img)
    return original.__globals__["F"].hflip(img) if _happens(self.p) else img


class _Listener:
    """Takes a v2 transform's place in a trial, and returns all that it has been asked."""

    def __init__(self, p: float, takes_it: bool) -> None:
        self.p, self._takes_it = p, takes_it
        self._checked: object = None

    def check_inputs(self, inputs: list[object]) -> None:
        self._checked = inputs

    def _needs_transform_list(self, inputs: list[object]) -> list[bool]:
        return [self._takes_it]

    def make_params(self, inputs: list[object]) -> object:
        return inputs, self._checked, torch.rand(1)

    def transform(self, image: object, params: object) -> str:
        return repr((image, params))


def _listeners() -> list[tuple[object, ...]]:
    return [(_Listener(p, takes), torch.ones(1)) for p in (0.1, 0.9) for takes in (True, False)]


def _transform_one(transform: v2.Transform, image: object) -> object:
    (takes_it,) = transform._needs_transform_list([image])
    params = transform.make_params([image] if takes_it else [])
    return transform.transform(image, params) if takes_it else image


@intercepts(modules.V2_TRANSFORM, "Transform.forward", Purpose.WATCHING)
@if_draws_agree(_listeners)
def _forward_v2(original: types.FunctionType, self: v2.Transform, *inputs: object) -> object:
    """A lone image needs no flattening."""
    if len(inputs) != 1 or not isinstance(inputs[0], _LEAVES):
        return original(self, *inputs)
    self.check_inputs([*inputs])
    return _transform_one(self, inputs[0])


@intercepts(modules.V2_TRANSFORM, "_RandomApplyTransform.forward", Purpose.WATCHING)
@if_draws_agree(_listeners)
def _maybe_forward_v2(original: types.FunctionType, self: v2.Transform, *inputs: object) -> object:
    is_lone = len(inputs) == 1 and isinstance(inputs[0], _LEAVES)
    if not is_lone or not _is_plain_chance(self.p) or has_modes():
        return original(self, *inputs)
    self.check_inputs([*inputs])
    return _transform_one(self, inputs[0]) if _happens(self.p) else inputs[0]


_spaces: dict[Hashable, Mapping[str, object]] = {}


@intercepts("torchvision.transforms.autoaugment", "AutoAugment._augmentation_space")
@intercepts("torchvision.transforms.autoaugment", "RandAugment._augmentation_space")
@intercepts("torchvision.transforms.autoaugment", "TrivialAugmentWide._augmentation_space")
def _augmentation_space(
    original: Callable[..., Mapping[str, object]], self: object, *args: object, **kwargs: object
) -> Mapping[str, object]:
    """torchvision builds this table for every sample. A subclass may change it in place."""
    if kwargs or type(self).__module__ != original.__module__:
        return original(self, *args, **kwargs)
    key = original, args, torch.get_default_dtype()
    if key not in _spaces:
        if len(_spaces) > 256:  # The image's size is among the arguments.
            _spaces.clear()
        _spaces[key] = original(self, *args)
    return dict(_spaces[key])
