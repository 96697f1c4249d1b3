"""Cheaper forms of torchvision's parameter code, which make the very same draws.

Each is tried against the installed torchvision before its first use, and dropped if they differ.
"""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from PIL import Image
from torchvision.transforms import v2

from torchdali._tracing.patching import intercepts
from torchdali._tracing.tracer import state

_V1 = "torchvision.transforms.transforms"


class _Scratch(threading.local):
    """Making a tensor costs more than filling it."""

    def __init__(self) -> None:
        self.real = torch.empty(1, dtype=torch.float32, device="cpu")
        self.whole = torch.empty(1, dtype=torch.int64, device="cpu")


_scratch = _Scratch()


def _if_the_same(cases: Callable[[], Sequence[tuple[Any, ...]]]) -> Callable[[Any], Any]:
    def outcome(function: Any, trials: Sequence[tuple[Any, ...]]) -> str:
        torch.default_generator.manual_seed(0)
        return repr([(function(*trial), torch.rand(1)) for trial in trials for _ in range(4)])

    def decorate(lean: Any) -> Any:
        @functools.cache
        def agrees(original: Any) -> bool:
            before = torch.get_rng_state()
            try:
                trials = cases()
                return outcome(functools.partial(lean, original), trials) == outcome(
                    original, trials
                )
            except Exception:
                return False
            finally:
                torch.set_rng_state(before)

        def hook(original: Any, *args: Any, **kwargs: Any) -> Any:
            usable = state.tracer and not kwargs and torch.get_default_dtype() is torch.float32
            return (
                lean(original, *args) if usable and agrees(original) else original(*args, **kwargs)
            )

        return hook

    return decorate


@functools.lru_cache(64, typed=True)
def _log_ratios(*ratio: Any) -> Any:
    return torch.tensor(ratio, device="cpu").log().tolist()


def _random_area(size: tuple[int, int], scale: Any, log_ratios: Any, ratio: Any) -> Any:
    """Top, left, height and width."""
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


def _crop_cases() -> list[tuple[Any, ...]]:
    sizes = [(500, 375), (31, 900), (900, 17), (1, 1)]
    scales = [(0.08, 1.0), (0.9, 1.5)]
    return [(Image.new("1", size), scale, (0.75, 1.6)) for size in sizes for scale in scales]


@intercepts(_V1, "RandomResizedCrop.get_params")
@_if_the_same(_crop_cases)
def _crop_v1(original: Any, img: Any, scale: Any, ratio: Any) -> Any:
    if not isinstance(img, Image.Image) or not isinstance(ratio, (tuple, list)):
        return original(img, scale, ratio)
    return _random_area(img.size, scale, _log_ratios(*ratio), ratio)


@intercepts("torchvision.transforms.v2._geometry", "RandomResizedCrop.make_params")
@_if_the_same(lambda: [(v2.RandomResizedCrop(8, *rest), [image]) for image, *rest in _crop_cases()])
def _crop_v2(original: Any, self: Any, inputs: Any) -> Any:
    if len(inputs) != 1 or not isinstance(inputs[0], Image.Image):
        return original(self, inputs)
    box = _random_area(inputs[0].size, self.scale, self._log_ratio.tolist(), self.ratio)
    return dict(zip(("top", "left", "height", "width"), box, strict=True))


@intercepts(_V1, "ColorJitter.get_params")
@_if_the_same(lambda: [((0.6, 1.4), None, (0.8, 1.2), (-0.1, 0.1)), (None, (0, 2), None, None)])
def _jitter(original: Any, *ranges: Any) -> Any:
    order, real = torch.randperm(4), _scratch.real
    return order, *(None if r is None else real.uniform_(r[0], r[1]).item() for r in ranges)


_spaces: dict[Any, Any] = {}


@intercepts("torchvision.transforms.autoaugment", "AutoAugment._augmentation_space")
@intercepts("torchvision.transforms.autoaugment", "RandAugment._augmentation_space")
@intercepts("torchvision.transforms.autoaugment", "TrivialAugmentWide._augmentation_space")
def _augmentation_space(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    """torchvision builds this table for every sample. A subclass may change it in place."""
    if kwargs or type(self).__module__ != original.__module__:
        return original(self, *args, **kwargs)
    key = original, args, torch.get_default_dtype()
    if key not in _spaces:
        if len(_spaces) > 256:  # The image's size is among the arguments.
            _spaces.clear()
        _spaces[key] = original(self, *args)
    return dict(_spaces[key])
