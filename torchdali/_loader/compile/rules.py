"""The table of the transforms that compile. Classes count by identity: a subclass, or a namesake,
may do anything."""

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from torchdali._compat import vision_names
from torchdali._compat.originals import library_class_name
from torchdali._loader.compile.refusal import NotCompilable, class_name
from torchdali._loader.compile.symbolic import SymbolicImage

if TYPE_CHECKING:
    from typing_extensions import Unpack

TORCHVISION, TIMM, TORCH = "torchvision.transforms", "timm.data", "torch.nn"

# Each takes a transform of its own class.
Compiler = Callable[[SymbolicImage, Any], None]
_Inside = Callable[[Any], Iterable[object]]
_Compiler = TypeVar("_Compiler", bound=Compiler)


class Role(enum.Enum):
    CONTAINER = enum.auto()  # It only calls its parts.
    CONVERSION = enum.auto()  # It maps each value of a channel by itself, and may make a tensor.
    STEP = enum.auto()


@dataclass(frozen=True)
class Rule:
    compile: Compiler
    role: Role = Role.STEP
    parts: _Inside = lambda _: ()  # The transforms inside it.
    functions: _Inside = lambda _: ()  # Those that it holds and calls.
    is_random: bool = True
    makes_tensor: bool = False
    calls_tensor_code: bool = False  # Even if it is given a Pillow image.
    probes: int = 4  # How many images are compared with the library's.


class _Traits(TypedDict, total=False):
    """The fields of Rule that have defaults."""

    role: Role
    parts: _Inside
    functions: _Inside
    is_random: bool
    makes_tensor: bool
    calls_tensor_code: bool
    probes: int


_RULES: dict[tuple[str, str], Rule] = {}


def compiles(
    package: str, *names: str, **traits: "Unpack[_Traits]"
) -> Callable[[_Compiler], _Compiler]:
    """Classes are given by name, so that a version may drop any of them."""

    def register(compiler: _Compiler) -> _Compiler:
        _RULES.update({(package, name): Rule(compiler, **traits) for name in names})
        return compiler

    return register


def rule_of(item: object) -> Rule:
    for package in TORCHVISION, TIMM, TORCH:
        if rule := _RULES.get((package, library_class_name(item, package) or "")):
            return rule
    raise NotCompilable(f"the transform {class_name(item)} is not one that is compiled")


def is_v2(item: object) -> bool:
    return type(item).__module__.startswith(f"{TORCHVISION}.v2.")


def apply(image: SymbolicImage, item: object) -> None:
    """Adds what the transform does."""
    rule, name, before = rule_of(item), type(item).__name__, image.state.ramp
    try:
        if rule.role is Role.STEP:
            _check_input(image, item)
        rule.compile(image, item)
    except NotCompilable:
        raise
    except Exception as error:  # The transform's attributes may hold anything.
        raise NotCompilable(f"{name}: {error}") from error
    if rule.probes:
        image.applied.append((item, before))


def _check_input(image: SymbolicImage, item: object) -> None:
    if not vision_names.transforms_type(item, image.kind):
        raise TypeError(f"its _transformed_types leave {class_name(image.kind)} out")
    if image.is_tv_image and not is_v2(item):
        raise TypeError("it is not v2's but gets a tv_tensors.Image; put ToPureTensor() before it")
