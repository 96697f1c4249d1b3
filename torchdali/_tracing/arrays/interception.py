"""Intercepts compiled functions, which refuse an array's stand-in or would ask for its values.

numpy's and torch's are replaced in their modules: under another name they only get real pixels.
OpenCV's, and `torch.from_numpy`, would raise, so with `trace_arrays` they are redirected in place.
"""

import functools
import os
import re
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import torch

from torchdali._compat import torch_names
from torchdali._compat.builtin_functions import Redirection
from torchdali._compat.hook_wrapper import HookWrapper
from torchdali._tracing.arrays.callers import hooked_attribute, needs_real_arrays
from torchdali._tracing.arrays.stand_in import (
    DeferredArray,
    Recorder,
    call_for_real,
    holds_stand_in,
    living,
    record,
)
from torchdali._tracing.hooks import patching
from torchdali._tracing.hooks.imports import ImportWatcher

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_CONVERSIONS = "array", "asarray", "asanyarray", "ascontiguousarray"
# By id, as a stand-in's class is equal to the real one.
_NO_IMAGES = frozenset(map(id, (np.ndarray, int, float)))
_Function = Callable[..., object]
_AnyRecorder = TypeVar("_AnyRecorder", bound=Recorder)


class _Entry(NamedTuple):
    recorder: Recorder | None
    is_source: bool


_entries: dict[str, _Entry] = {}  # By full name.
_originals: dict[str, _Function] = {}
_NO_ENTRY = _Entry(None, False)
_lock = threading.RLock()
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def records(
    module: str, name: str, is_source: bool = False
) -> Callable[[_AnyRecorder], _AnyRecorder]:
    """For a function of cv2, numpy or torch. The recorder sees the calls that hold a stand-in.

    That of a source sees all calls in a tracing thread.
    """

    def register(recorder: _AnyRecorder) -> _AnyRecorder:
        _entries[f"{module}.{name}"] = _Entry(recorder, is_source)
        return recorder

    return register


def _hook_for(name: str, original: _Function) -> _Function:
    recorder, is_source = _entries.get(name, _NO_ENTRY)

    def hook(*args: object, **kwargs: object) -> object:
        is_first = bool(args) and type(args[0]) is DeferredArray
        if not (is_first or is_source or holds_stand_in(args, kwargs)):
            return original(*args, **kwargs)
        result = record(recorder, original, args, kwargs)
        if result is not NotImplemented:
            return result
        if is_source and not is_first:  # np.array's long lists are not worth a search.
            return original(*args, **kwargs)
        return call_for_real(original, args, kwargs, name)

    def source_in_numpy(*args: object, **kwargs: object) -> object:
        """Most calls are for labels, and show that by their first argument."""
        if args and id(type(args[0])) in _NO_IMAGES:
            return original(*args, **kwargs)
        return hook(*args, **kwargs)

    return source_in_numpy if is_source and name.startswith("numpy.") else hook


class _Change(Protocol):
    def apply(self) -> None: ...
    def undo(self) -> None: ...


class _Replacement(NamedTuple):
    """Replaces an attribute of a module or a class, unless the user has replaced it."""

    owner: object
    name: str
    theirs: object
    ours: object

    def apply(self) -> None:
        if vars(self.owner).get(self.name) is self.theirs:
            setattr(self.owner, self.name, self.ours)

    def undo(self) -> None:
        if vars(self.owner).get(self.name) is self.ours:
            setattr(self.owner, self.name, self.theirs)


class _NewClass(NamedTuple):
    module: types.ModuleType
    ours: type[types.ModuleType]

    def apply(self) -> None:
        if type(self.module) is types.ModuleType:
            self.module.__class__ = self.ours

    def undo(self) -> None:
        if type(self.module) is self.ours:
            self.module.__class__ = types.ModuleType


def _wrappers_for(module: types.ModuleType) -> Iterator[tuple[str, _Function, HookWrapper]]:
    """For the functions that the user has not replaced."""
    for full_name in _entries:
        library, _, name = full_name.partition(".")
        if library == module.__name__:
            function = vars(module)[name]
            if _is_from(library, function):
                yield name, function, HookWrapper(function, _hook_for(full_name, function))


def _is_from(library: str, function: object) -> bool:
    """functools.wraps copies a function's module, but not its globals."""
    home = getattr(function, "__globals__", {}).get("__name__") or getattr(
        function, "__module__", ""
    )
    return str(home).partition(".")[0] == library


def _replacements() -> Iterator[_Change]:
    for name, function, wrapper in _wrappers_for(torch):
        yield _Replacement(torch, name, function, wrapper)
    hooked = {
        name: hooked_attribute(vars(np), name, function, wrapper)
        for name, function, wrapper in _wrappers_for(np)
    }
    yield _NewClass(np, type("module", (types.ModuleType,), {"__slots__": (), **hooked}))


@functools.cache
def _conversions() -> list[tuple[str, _Function, HookWrapper]]:
    return [each for each in _wrappers_for(np) if each[0] in _CONVERSIONS]


@functools.lru_cache(1)
def _modules_in_python(count: int) -> list[types.ModuleType]:
    """Those that name numpy's functions, and the main one, which may yet do so."""
    modules = [each for each in list(sys.modules.values()) if type(each) is types.ModuleType]
    return [
        module
        for module in modules
        if (name := str(vars(module).get("__name__"))) == "__main__"
        or (
            not vars(module).keys().isdisjoint(_CONVERSIONS)
            and str(vars(module).get("__file__")).endswith(".py")
            and not needs_real_arrays(name)
        )
    ]


def _imported_names() -> Iterator[_Change]:
    """For `from numpy import asarray`."""
    for module in _modules_in_python(len(sys.modules)):
        for name, function, wrapper in _conversions():
            yield _Replacement(module, name, function, wrapper)


def original_of(name: str) -> _Function:
    """One of OpenCV's functions, without its hook or the user's replacement."""
    return _originals[name]


def _redirection(name: str, function: _Function) -> Redirection:
    redirection = Redirection(function)
    _originals.setdefault(name, redirection.original)
    redirection.set_hook(_hook_for(name, redirection.original))
    return redirection


def _redirections_in_torch() -> Iterator[_Change]:
    yield _redirection("torch.from_numpy", torch_names.from_numpy)


def _changes_in_opencv() -> Iterator[_Change]:
    package = sys.modules["cv2"]
    met: set[int] = set()

    def visit(owner: object, prefix: str) -> Iterator[_Change]:
        for name, member in list(vars(owner).items()):
            member = member.__func__ if type(member) is staticmethod else member
            if id(member) in met or (name.startswith("_") and name != "__init__"):
                continue
            met.add(id(member))
            if type(member) is types.BuiltinFunctionType:
                if member.__self__ is None and _takes_arguments(member):
                    yield _redirection(prefix + name, member)
            elif type(member) in (types.MethodDescriptorType, types.WrapperDescriptorType):
                if _takes_arguments(member):
                    yield _Replacement(owner, name, member, _hook_for(prefix + name, member))
            elif _is_opencvs(member):
                yield from visit(member, f"{prefix}{name}.")

    # The compiled module still has the functions that the user has replaced in the package.
    yield from visit(vars(package).get("_native", package), "cv2.")
    yield from visit(package, "cv2.")


def _takes_arguments(function: _Function) -> bool:
    signatures = re.findall(rf"^{function.__name__}\((.)", function.__doc__ or "", re.MULTILINE)
    return set(signatures) != {")"}


def _is_opencvs(member: object) -> bool:
    """Whether it is one of OpenCV's modules, or a class of theirs that can be changed."""
    if isinstance(member, types.ModuleType):
        return member.__name__.startswith("cv2.")
    if not isinstance(member, type) or not member.__module__.startswith("cv2"):
        return False
    return member.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


class _Switch:
    """Turns a set of changes on and off. They are found when they are first needed."""

    def __init__(self, find: Callable[[], Iterator[_Change]], looks_again: bool = False) -> None:
        self.changes = functools.cache(lambda: list(find()))
        self._looks_again = looks_again
        self._is_on = False

    def turn_on(self) -> None:
        with _lock:
            if not self._is_on:
                for change in self.changes():
                    change.apply()
                self._is_on = True

    def turn_off(self) -> None:
        if self._is_on:
            self._is_on = False
            for change in self.changes():
                change.undo()
            if self._looks_again:
                self.changes.cache_clear()


_in_modules = _Switch(_replacements)
_in_importers = _Switch(_imported_names, looks_again=True)
_in_torch = _Switch(_redirections_in_torch)
_in_opencv = _Switch(_changes_in_opencv)
_imports = {
    "cv2": ImportWatcher("cv2", _in_opencv.turn_on),
    "albucore.functions": ImportWatcher("albucore.functions", patching.patch_new_modules),
}
_users = 0


def prepare() -> None:
    """Call it before the workers are forked, so that each need not look through OpenCV."""
    if "cv2" in sys.modules:
        _in_opencv.changes()


def install(everywhere: bool) -> None:
    """Turns the hooks on. Without `everywhere`, only numpy's and torch's own names are replaced."""
    global _users
    with _lock:
        _users += 1
        _in_modules.turn_on()
        if everywhere:
            _in_torch.turn_on()
            _in_importers.turn_on()
            if "cv2" in sys.modules:
                _in_opencv.turn_on()
            for name, watcher in _imports.items():
                if name not in sys.modules:
                    watcher.start()


def uninstall() -> None:
    """While a dataset keeps a stand-in, it may still give that to OpenCV, so the hooks stay."""
    global _users
    with _lock:
        _users -= 1
        if not _users and not living():
            for switch in (_in_modules, _in_importers, _in_torch, _in_opencv):
                switch.turn_off()
            for watcher in _imports.values():
                watcher.stop()
