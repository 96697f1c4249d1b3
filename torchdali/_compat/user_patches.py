"""Finds what a user has replaced among the functions that a recorder does without.

The engine stands in for some of Pillow's and torchvision's functions, and so for all that these
would have called. That is right only while none of them is replaced. A dataset may replace one at
any time, so a survey is quick to check again.
"""

import enum
import inspect
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType

from PIL import Image, ImageFile, JpegImagePlugin

from torchdali._compat.originals import home_of, is_original, layers_of
from torchdali._compat.python_functions import without_hooks
from torchdali._compat.references import names_in

_Members = dict[str, object]
_Place = tuple[ModuleType | type, str]

_FOLLOWED = "PIL.", "torchvision."
# These have no say in an RGB or grey image's pixels.
_IRRELEVANT = "PIL.ImagePalette", "PIL._deprecate", "torchvision.tv_tensors", "torchvision.utils"
_IMAGE_CLASSES = JpegImagePlugin.JpegImageFile, ImageFile.ImageFile, Image.Image


def _is_followed(module: str) -> bool:
    return f"{module}.".startswith(_FOLLOWED) and not module.startswith(_IRRELEVANT)


def have_same_defaults(ours: Callable[..., object], theirs: Callable[..., object]) -> bool:
    """Whether two functions agree on each parameter to which both give a default."""
    first, second = (inspect.signature(function).parameters for function in (ours, theirs))
    return all(
        repr(parameter.default) == repr(second[name].default)
        for name, parameter in first.items()
        if name in second and parameter.empty not in (parameter.default, second[name].default)
    )


def _image_places(names: Iterable[str]) -> list[_Place]:
    return [(kind, name) for name in names for kind in _IMAGE_CLASSES if name in vars(kind)]


def _places_used_by(function: FunctionType) -> Iterator[_Place]:
    """Goes by names alone, so it finds too many rather than too few."""
    names, home = sorted(names_in(function.__code__)), function.__globals__
    own_module = sys.modules.get(home["__name__"])
    for module in (own_module, *map(home.get, names)):
        if isinstance(module, ModuleType) and _is_followed(module.__name__):
            # The one `open` that such code calls is Python's, and it names itself only for logs.
            unused = "open", function.__qualname__ if module is own_module else None
            yield from ((module, n) for n in names if n in vars(module) and n not in unused)
    yield from _image_places(names)


def _members_of(kind: type) -> Iterator[_Place]:
    if kind not in _IMAGE_CLASSES and not issubclass(kind, (enum.Enum, tuple, BaseException)):
        for base in kind.__mro__:
            if _is_followed(base.__module__):
                yield from ((base, name) for name in vars(base))


class Survey:
    """Follows functions to all that they may call, and notices when any of that changes."""

    def __init__(self) -> None:
        self._onward: dict[_Place, list[_Place] | None] = {}  # None for a replaced one.
        self._functions: list[FunctionType] = []
        # Kept in the forms that are quickest to compare.
        self._class_members: list[object] = []
        self._class_copies: list[object] = []
        self._modules: list[tuple[Callable[[_Members], object], _Members]] = []
        self._module_values: list[object] = []
        self._insides: list[object] = []

    def replaced_under(self, function: FunctionType) -> str | None:
        """The name of a replaced function that this one may call."""
        self._functions.append(function)
        return self.replaced_among(_places_used_by(without_hooks(function)))

    def replaced_among(self, places: Iterable[_Place]) -> str | None:
        """The name of one of these that is replaced, or of something that they may call."""
        waiting = list(places)
        met = set(waiting)
        for place in waiting:
            if place not in self._onward:
                self._onward[place] = self._follow(*place)
            if (onward := self._onward[place]) is None:
                owner, name = place
                prefix = f"{owner.__module__}." if isinstance(owner, type) else ""
                return f"{prefix}{owner.__name__}.{name}"
            waiting += [place for place in onward if place not in met]
            met.update(onward)
        return None

    def _follow(self, owner: ModuleType | type, name: str) -> list[_Place] | None:
        member = vars(owner).get(name)
        is_code = callable(member) or hasattr(member, "__get__")
        if is_code and not is_original(member, owner, name):
            self._functions += layers_of(member)  # It may get its own code or defaults back.
            return None
        if name == "core" and not inspect.ismodule(member):
            return None
        if isinstance(member, type):
            return list(_members_of(member))
        functions = [each for each in layers_of(member)[:1] if _is_followed(home_of(each))]
        self._functions += functions
        return [place for each in functions for place in _places_used_by(without_hooks(each))]

    def finish(self) -> None:
        """Changes are measured from now."""
        names: dict[ModuleType | type, list[str]] = {kind: [] for kind in _IMAGE_CLASSES}
        for owner, name in self._onward:
            if callable(member := vars(owner).get(name)) or inspect.ismodule(member):
                names.setdefault(owner, []).append(name)
        for owner, used in names.items():
            if isinstance(owner, type):
                self._class_members.append(vars(owner))
                self._class_copies.append(dict(vars(owner)))
            else:
                self._modules.append((operator.itemgetter(*used), vars(owner)))
        self._module_values = [pick(members) for pick, members in self._modules]
        self._insides = self._look_inside()

    def names_are_unchanged(self) -> bool:
        """Whether no watched name was rebound. It is quick enough to ask for each image."""
        try:
            values = [pick(members) for pick, members in self._modules]
        except KeyError:
            return False
        return values == self._module_values and self._class_members == self._class_copies

    def is_unchanged(self) -> bool:
        return self.names_are_unchanged() and self._look_inside() == self._insides

    def _look_inside(self) -> list[object]:
        return [
            (without_hooks(function).__code__, function.__defaults__)
            for function in self._functions
        ]


# What Image.open and the recorded methods would run, for a JPEG.
_JPEG_METHODS = (
    *("__init__", "_open", "load", "load_read", "load_seek", "im", "size", "mode", "draft", "seek"),
    *("close", "verify", "__exit__", "__copy__", "__getstate__", "__setstate__", "tobytes"),
    *("__array_interface__", "copy", "convert", "crop", "resize", "transpose", "transform"),
    *("filter", "point"),
)


def replaced_in_pillow(survey: Survey) -> str | None:
    """The name of a replaced function that may touch any JPEG."""
    return survey.replaced_among([(JpegImagePlugin, "jpeg_factory"), *_image_places(_JPEG_METHODS)])
