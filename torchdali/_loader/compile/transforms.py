"""Compiles a transform of torchvision or timm into a program."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from torchvision.transforms.functional import pil_to_tensor

from torchdali._compat.modes import default_modes
from torchdali._compat.originals import library_class_name
from torchdali._loader.compile import arguments, timm, torchvision  # noqa: F401
from torchdali._loader.compile.refusal import NotCompilable, class_name
from torchdali._loader.compile.rules import TIMM, TORCHVISION, Role, apply, is_v2, rule_of
from torchdali._loader.compile.symbolic import Ramp, SymbolicImage
from torchdali._program.programs import Program
from torchdali._program.types import Filter

# On Pillow's images, route="auto" compiles these, as well as Compose and the conversions.
_PLAIN_GEOMETRY = {
    *("Resize", "RandomResizedCrop", "RandomCrop", "CenterCrop"),
    *("RandomHorizontalFlip", "RandomVerticalFlip"),
}


class Chain(NamedTuple):
    """A transform, and all the transforms in it, each of which has a rule."""

    transform: object
    items: list[object]
    on_images: list[object]  # Those that may run Pillow's code.
    on_tensors: list[object]
    # The first that is not plain geometry or a conversion. Such chains are compiled on request.
    augmentation: object | None
    of_clips: bool = False  # It is given all the frames of a clip, as a tensor.

    @property
    def is_random(self) -> bool:
        return any(rule_of(item).is_random and not _is_certain(item) for item in self.items)

    @property
    def functions(self) -> list[object]:
        """The functions that its transforms hold and call."""
        return [function for item in self.items for function in rule_of(item).functions(item)]

    @property
    def later_filter(self) -> Filter | None:
        """A filter that route="auto" leaves to the traced route, if the chain is random."""
        plain = (item for item in self.on_images if is_plain_geometry(item))
        modes = [(getattr(item, "interpolation", 0), is_v2(item)) for item in plain]
        used = (arguments.pillow_filter(arguments.interpolation(*mode)) for mode in modes)
        return next((filter for filter in used if filter > Filter.BICUBIC), None)


@dataclass(frozen=True)
class CompiledChain(Program):
    inexact: frozenset[str] = frozenset()
    # Each transform that is to be probed, with the kind of image that it gets.
    applied: list[tuple[object, Ramp]] = field(default_factory=list)


def is_plain_geometry(item: object) -> bool:
    return library_class_name(item, TORCHVISION) in _PLAIN_GEOMETRY


def _is_certain(item: object) -> bool:
    name, settings = type(item).__name__, vars(item)
    if name == "ResizeKeepRatio":
        chances = settings.get("random_scale_prob") or settings.get("random_aspect_prob")
        return not chances and not isinstance(settings.get("interpolation"), (tuple, list))
    return name.endswith("Flip") and not 0 < getattr(item, "p", 0.5) < 1


def read_chain(transform: object, of_clips: bool = False) -> Chain:
    """Runs none of the transform's code."""
    items = [] if transform is None else list(_with_parts(transform))
    on_images, on_tensors, augmentations, may_be_tensor = [], [], [], of_clips
    for item in items:
        rule, name = rule_of(item), library_class_name(item, TORCHVISION)
        if of_clips and library_class_name(item, TIMM):
            raise NotCompilable(f"timm's {type(item).__name__} is not made for clips")
        is_conversion = rule.role is Role.CONVERSION
        if not is_conversion:
            on_images.append(item)
        if is_conversion or may_be_tensor or rule.calls_tensor_code:
            on_tensors.append(item)
        is_plain = (
            is_conversion or name == "Compose" or (is_plain_geometry(item) and not may_be_tensor)
        )
        if name is None or not is_plain:
            augmentations.append(item)
        may_be_tensor |= rule.makes_tensor
    first = next(iter(augmentations), None)
    return Chain(transform, items, on_images, on_tensors, first, of_clips)


def compile_chain(chain: Chain) -> CompiledChain:
    with default_modes():
        image = SymbolicImage()
        if chain.of_clips:
            image.convert(lambda ramp: pil_to_tensor(ramp).contiguous(), "the dataset")
        if chain.transform is not None:
            apply(image, chain.transform)
        program = image.program()
    return CompiledChain(**vars(program), inexact=frozenset(image.inexact), applied=image.applied)


def _with_parts(item: object) -> Iterator[object]:
    rule = rule_of(item)
    _check_instance(item)
    yield item
    try:
        parts = list(rule.parts(item))
    except (AttributeError, TypeError) as error:
        raise NotCompilable(f"{type(item).__name__}: {error}") from error
    for part in parts:
        if part is None:
            raise NotCompilable(f"a {type(item).__name__} holds None, which is not a transform")
        yield from _with_parts(part)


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
