"""RandAugment, TrivialAugmentWide and AutoAugment. Their magnitudes are the library's own."""

import functools
from collections.abc import Sequence

import torchvision.transforms as v1

from torchdali._compat import vision_names
from torchdali._loader.compile import arguments
from torchdali._loader.compile.rules import TORCHVISION, compiles
from torchdali._loader.compile.symbolic import SymbolicImage
from torchdali._loader.compile.torchvision import colours, warps
from torchdali._program import formulas as f
from torchdali._program.formulas import Formula, Value
from torchdali._program.torch_operations import Api

_ENHANCEMENTS = {
    "Brightness": colours.brightness,
    "Color": colours.saturation,
    "Contrast": colours.contrast,
    "Sharpness": colours.sharpness,
}
_WITHOUT_MAGNITUDE = {
    "AutoContrast": colours.autocontrast,
    "Equalize": colours.equalize,
    "Invert": colours.invert,
}
_TRANSLATIONS = "TranslateX", "TranslateY"
_AUTO_AUGMENT_BINS = 10
_FARTHEST_SHARE = 150.0 / 331.0  # Of a side, for translations.
# On multiples of 331, translations are whole numbers but for rounding, so the last bit counts.
_TRIAL_SIZES = [(331 * times, 331 * (times + 4)) for times in range(1, 5)]

_policy = functools.partial(compiles, TORCHVISION, functions=vision_names.magnitude_makers)


class _Space:
    """A policy's operations, for the image as it comes."""

    def __init__(self, image: SymbolicImage, item: v1.RandAugment, bins: int) -> None:
        self._image, self._style = image, warps.style_of(image, item)
        self._bins = arguments.whole(bins, "num_magnitude_bins")
        sizes = [image.state.size] if image.state.size else _TRIAL_SIZES
        spaces = [vision_names.augmentation_space(item, bins, size) for size in sizes]
        self.operations = spaces[0]
        self._follows_size = {
            name
            for name, own in self.operations.items()
            if any(space[name] != own for space in spaces)
        }
        for name in self._follows_size:
            for size, space in zip(sizes, spaces, strict=True):
                self._check_translations(name, size, space[name][0] or [])

    def _check_translations(self, name: str, size: Sequence[int], theirs: Sequence[float]) -> None:
        side = size[name == "TranslateY"]
        ours = [f.truncate(self._translation(side, place)) for place in range(self._bins)]
        if name not in _TRANSLATIONS or ours != list(map(int, theirs)):
            raise ValueError(f"its {name} depends on the image's size in a way that is unknown")

    def _translation(self, side: Value, place: int) -> Value:
        """As torch.linspace, which works inwards from both ends with fused multiply-adds."""
        end, last = f.float32(_FARTHEST_SHARE * side), self._bins - 1
        step, place = f.float32(end / last), place % self._bins
        return f.float32(step * place if place < self._bins // 2 else end - step * (last - place))

    def apply(
        self, name: str, place: int | Formula | None, is_negated: Value | None = None
    ) -> None:
        """Adds an operation. `place` is its magnitude's bin. The sign is drawn unless given."""
        image, (magnitudes, is_signed) = self._image, self.operations[name]
        is_v2 = self._style.api == Api.V2
        if is_signed and is_negated is None and not (is_v2 and magnitudes is None):
            is_negated = image.happens(0.5) if is_v2 else image.integer(0, 1)
        sign = is_negated if is_signed and is_negated is not None else 0
        if magnitudes is None or place is None:
            self._run(name, 0.0)
        elif not isinstance(place, Formula):
            magnitude: Value = magnitudes[place]
            if name in self._follows_size:
                magnitude = self._translation(image.size()[name == "TranslateY"], place)
            image.choose(
                sign, [functools.partial(self._run, name, m) for m in (magnitude, -magnitude)]
            )
        elif name in ("Posterize", "Solarize") or name in self._follows_size:
            bins = range(len(magnitudes))
            image.choose(place, [functools.partial(self.apply, name, own, sign) for own in bins])
        else:
            self._run(name, image.keep(f.pick(place, magnitudes) * (1 - 2 * sign)))
            if name == "Rotate" and is_v2 and image.is_tensor and 90 in magnitudes:
                image.know(may_be_transposed=True)

    def _run(self, name: str, magnitude: Value) -> None:
        image, style = self._image, self._style
        order = -1 if name.endswith("Y") else 1
        if name in ("ShearX", "ShearY"):
            shear = (f.degrees(f.atan(magnitude)), 0.0)[::order]
            warps.affine(image, style, shear=shear, centre=(0, 0))
        elif name in _TRANSLATIONS:
            warps.affine(image, style, shift=(f.truncate(magnitude), 0)[::order])
        elif name == "Rotate":
            warps.rotate(image, style, magnitude)
        elif name in _ENHANCEMENTS:
            _ENHANCEMENTS[name](image, style.api, 1.0 + magnitude)
        elif name in _WITHOUT_MAGNITUDE:
            _WITHOUT_MAGNITUDE[name](image, style.api)
        elif name == "Posterize" and not isinstance(magnitude, Formula):
            colours.posterize(image, style.api, int(magnitude))
        elif name == "Solarize" and not isinstance(magnitude, Formula):
            is_share = style.api == Api.V2 and not image.as_operand()
            colours.solarize(image, style.api, 255 * magnitude if is_share else magnitude)
        elif name != "Identity":
            raise ValueError(f"the operation {name!r} is unknown")


@_policy("RandAugment", probes=48)
def _rand_augment(image: SymbolicImage, item: v1.RandAugment) -> None:
    space = _Space(image, item, item.num_magnitude_bins)
    actions = [functools.partial(space.apply, name, item.magnitude) for name in space.operations]
    for _ in range(arguments.whole(item.num_ops, "num_ops", least=0)):
        image.choose(image.integer(0, len(actions) - 1), actions)


@_policy("TrivialAugmentWide", probes=64)
def _trivial_augment(image: SymbolicImage, item: v1.TrivialAugmentWide) -> None:
    space = _Space(image, item, item.num_magnitude_bins)

    def apply(name: str) -> None:
        magnitudes = space.operations[name][0]
        space.apply(name, None if magnitudes is None else image.integer(0, len(magnitudes) - 1))

    actions = [functools.partial(apply, name) for name in space.operations]
    image.choose(image.integer(0, len(actions) - 1), actions)


@_policy("AutoAugment", probes=64)
def _auto_augment(image: SymbolicImage, item: v1.AutoAugment) -> None:
    space, policies = _Space(image, item, _AUTO_AUGMENT_BINS), vision_names.sub_policies(item)
    chosen = image.integer(0, len(policies) - 1)
    # v1 makes the draws of both steps first, and v2 each as it is needed.
    is_v1 = warps.style_of(image, item).api == Api.V1
    chances = [image.uniform() for _ in range(2 * is_v1)]
    signs = [1 - image.integer(0, 1) for _ in range(2 * is_v1)]

    def follow(policy: Sequence[tuple[str, float, int | None]]) -> None:
        for step, (name, probability, place) in enumerate(policy):
            chance, sign = (chances[step], signs[step]) if is_v1 else (image.uniform(), None)
            action = functools.partial(space.apply, name, place, sign)
            image.when(f.is_less(chance, probability), action)

    image.choose(chosen, [functools.partial(follow, policy) for policy in policies])
