"""Tells a library's own functions from those that a user has put in their place.

The engine stands in for some of Pillow's and torchvision's functions, and so for all that these
would have called. That is right only while none of them is replaced.
"""

import builtins
import enum
import functools
import gc
import inspect
import operator
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath

from PIL import Image, ImageFile, JpegImagePlugin

Function = types.FunctionType
_Members = dict[str, object]
_Place = tuple[types.ModuleType | type, str]

# Set on a function while it runs our code. The value is a copy of the function as it was.
ORIGINAL = "_torchdali_original"
_FOLLOWED = ("PIL", "torchvision")
# These have no say in an RGB or grey image's pixels.
_IRRELEVANT = "PIL.ImagePalette", "PIL._deprecate", "torchvision.tv_tensors", "torchvision.utils"
_TRUSTED = {*_FOLLOWED, "torch", "numpy", "typing_extensions", *sys.stdlib_module_names}
_IMAGE_CLASSES = JpegImagePlugin.JpegImageFile, ImageFile.ImageFile, Image.Image
_COMPILED: tuple[type, ...] = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    type(functools.cache(id)),
)


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_followed(module: str) -> bool:
    return _package(module) in _FOLLOWED and not module.startswith(_IRRELEVANT)


def _function_in(member: object) -> object:
    if type(member) in (staticmethod, classmethod, types.MethodType):
        member = member.__func__  # type: ignore[attr-defined]
    elif type(member) is property:
        member = member.fget
    elif type(member) is functools.cached_property:
        member = member.func
    return without_hooks(member) if type(member) is Function else member


def without_hooks(function: Function) -> Function:
    """functools.wraps copies the mark to a wrapper, whose globals differ."""
    original: Function = vars(function).get(ORIGINAL, function)
    return original if original.__globals__ is function.__globals__ else function


def is_original(member: object, name: str | None = None) -> bool:
    """Whether a library could have come with this member, and under this name if one is given."""
    value = _function_in(member)
    if type(value) is Function:
        # functools.wraps copies a function's names, but neither its globals nor its code.
        home, code = value.__globals__, value.__code__
        if _package(home.get("__name__")) not in _FOLLOWED:
            return _package(home.get("__name__")) in _TRUSTED
        own_name = code.co_name == name or hasattr(value, "__wrapped__")
        is_alias = name is None or name.startswith("_") or value.__module__ == "PIL._binary"
        return _is_from(code, home) and (own_name or is_alias)
    if isinstance(value, type):
        return _package(value.__module__) in _TRUSTED
    if isinstance(value, functools.partialmethod):
        return False
    return not callable(value) or type(value) in _COMPILED or type(value).__module__ == "typing"


def _is_from(code: types.CodeType, home: dict[str, object]) -> bool:
    """Frozen programs move their modules, so the folders need not agree."""
    return _stem(code.co_filename) == _stem(str(home.get("__file__")))


@functools.lru_cache(256)
def _stem(path: str) -> str:
    """Some hooks ask for each image, and parsing a path is slow."""
    return PurePath(path).stem


def find_original(module: str, name: str) -> Function | None:
    """The function that the module defined, also if another now has its name."""
    found: object = sys.modules[module]
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is None:
        return None

    def is_it(function: object) -> bool:
        return (
            type(function) is Function
            and function.__qualname__ == name
            and _package(function.__globals__.get("__name__")) == _package(module)
        )

    if callable(found) and is_it(inner := inspect.unwrap(found, stop=_is_intercepted)):
        return inner  # type: ignore[no-any-return]
    # A wrapper keeps what it wraps alive.
    return next(filter(is_it, gc.get_referrers(vars(sys.modules[module]))), None)


def _is_intercepted(function: object) -> bool:
    return type(function) is Function and without_hooks(function) is not function


def have_same_defaults(ours: Callable[..., object], theirs: Callable[..., object]) -> bool:
    """For the parameters that both give a default."""
    first, second = (inspect.signature(function).parameters for function in (ours, theirs))
    return all(
        repr(parameter.default) == repr(second[name].default)
        for name, parameter in first.items()
        if name in second and parameter.empty not in (parameter.default, second[name].default)
    )


def names_in(code: types.CodeType) -> set[str]:
    inner = (names_in(value) for value in code.co_consts if isinstance(value, types.CodeType))
    return set(code.co_names).union(*inner)


def image_places(names: Iterable[str]) -> list[_Place]:
    return [(kind, name) for name in names for kind in _IMAGE_CLASSES if name in vars(kind)]


def _places_used_by(function: Function) -> Iterator[_Place]:
    """Goes by names alone, so it finds too many rather than too few."""
    names, home = sorted(names_in(function.__code__)), function.__globals__
    own_module = sys.modules.get(home["__name__"])
    for module in (own_module, *map(home.get, names)):
        if isinstance(module, types.ModuleType) and _is_followed(module.__name__):
            # The one `open` that such code calls is Python's, and it names itself only for logs.
            unused = "open", function.__qualname__ if module is own_module else None
            yield from ((module, n) for n in names if n in vars(module) and n not in unused)
    yield from image_places(names)


def _members_of(kind: type) -> Iterator[_Place]:
    if kind not in _IMAGE_CLASSES and not issubclass(kind, (enum.Enum, tuple, BaseException)):
        for base in kind.__mro__:
            if _is_followed(base.__module__):
                yield from ((base, name) for name in vars(base))


class Survey:
    """Follows functions to all that they may call, and notices when any of that changes."""

    def __init__(self) -> None:
        self._onward: dict[_Place, list[_Place] | None] = {}  # None for a replaced one.
        self._functions: list[Function] = []
        # Kept in the forms that are quickest to compare.
        self._class_members: list[object] = []
        self._class_copies: list[object] = []
        self._modules: list[tuple[Callable[[_Members], object], _Members]] = []
        self._module_values: list[object] = []
        self._insides: list[object] = []

    def replaced_under(self, function: Function) -> str | None:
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

    def _follow(self, owner: types.ModuleType | type, name: str) -> list[_Place] | None:
        member = vars(owner).get(name)
        may_be_alias = isinstance(owner, type) and owner not in _IMAGE_CLASSES
        if not is_original(member, None if may_be_alias else name):
            return None
        if name == "core" and not inspect.ismodule(member):
            return None
        value = _function_in(member)
        if type(value) is Function and _is_followed(value.__globals__["__name__"]):
            self._functions.append(value)
            return list(_places_used_by(value))
        return list(_members_of(value)) if isinstance(value, type) else []

    def finish(self) -> None:
        """Changes are measured from now."""
        names: dict[types.ModuleType | type, list[str]] = {kind: [] for kind in _IMAGE_CLASSES}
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
        """Quick enough to ask for each image."""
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
    return survey.replaced_among([(JpegImagePlugin, "jpeg_factory"), *image_places(_JPEG_METHODS)])


def open_is_replaced() -> bool:
    """Image.open opens a path with it."""
    return type(builtins.open) is not types.BuiltinFunctionType
