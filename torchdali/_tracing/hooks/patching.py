"""Intercepts functions of other libraries, and only while something is being traced or counted.

A function's code object is swapped, not its name rebound. That reaches every alias: names that were
imported early, and the entries of torchvision's kernel registry. It also leaves a user's wrapper of
the function in charge, since the hook runs only when the wrapper calls the library's own function.
"""

import enum
import functools
import os
import sys
import threading
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import TypeVar

from PIL import Image

from torchdali._compat import user_patches
from torchdali._compat.originals import find_original
from torchdali._compat.python_functions import code_calling, copy_of
from torchdali._compat.user_patches import Survey
from torchdali._tracing.hooks.imports import ImportWatcher
from torchdali._tracing.reasons import because_of, replaced

_Hook = Callable[..., object]
_Installed = tuple[bool, bool]  # Whether anything traces, and whether anything counts.
_AnyHook = TypeVar("_AnyHook", bound=_Hook)


class Purpose(enum.IntEnum):
    """What a hook is for. Of several on one function, the one that is later here runs first."""

    RECORDING = 0  # It does without the function, unless the user has replaced what that calls.
    WATCHING = 1  # While tracing, whatever is replaced.
    COUNTING = 2  # Also without tracing.


class _Patch:
    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.hooks: dict[Purpose, _Hook] = {}
        self.original = copy_of(function)
        self._codes: dict[tuple[_Hook, ...], CodeType] = {(): function.__code__}
        self._own_code = self._current = function.__code__
        self._recorder: _Hook | None = None  # As registered.
        self._active: dict[_Installed, CodeType] = {}
        self.passes_on = False

    def add(self, purpose: Purpose, hook: _Hook) -> None:
        self.hooks[purpose] = hook
        self._active.clear()
        if purpose is Purpose.RECORDING:
            self._recorder = hook

    def check(self, survey: Survey) -> None:
        """Leaves the work to the original if the recorder would pass over the user's code."""
        home = self.function.__globals__["__name__"]
        if self._recorder is None or not home.startswith(("PIL.", "torchvision.transforms.")):
            return
        # A recorder may list further functions that it does without.
        others: list[FunctionType] = getattr(self._recorder, "passes_over", list)()
        name = next(filter(None, map(survey.replaced_under, (self.function, *others))), None)
        if name is None and not user_patches.have_same_defaults(self._recorder, self.function):
            name = f"defaults of {home}.{self.function.__qualname__}"
        self.passes_on = name is not None
        self.hooks[Purpose.RECORDING] = self._recorder if name is None else _pass_on(name)
        self._active.clear()

    def update(self, installed: _Installed) -> None:
        """Gives the function the hooks of those purposes. Without workers, each batch calls it."""
        function, original = self.function, self.original
        code = self._active.get(installed) or self._code_for(installed)
        if function.__code__ is not self._current:  # The user has swapped it too.
            code = self._own_code
        elif code is not self._current:
            function.__code__ = self._current = code
        own = function.__dict__
        if code is not self._own_code:
            own["__wrapped__"] = original  # For signatures, and TorchScript's source.
            self.follow_defaults()
        elif own.get("__wrapped__") is original:
            del own["__wrapped__"]

    def follow_defaults(self) -> None:
        function, original = self.function, self.original
        if original.__defaults__ is not function.__defaults__:
            original.__defaults__ = function.__defaults__
        if original.__kwdefaults__ is not function.__kwdefaults__:
            original.__kwdefaults__ = function.__kwdefaults__

    def _code_for(self, installed: _Installed) -> CodeType:
        traces, counts = installed
        hooks = tuple(
            hook
            for purpose, hook in sorted(self.hooks.items())
            if (counts if purpose is Purpose.COUNTING else traces)
        )
        return self._active.setdefault(installed, self._codes.get(hooks) or self._compose(hooks))

    def _compose(self, hooks: tuple[_Hook, ...]) -> CodeType:
        call: _Hook = self.original
        for hook in hooks:
            call = functools.partial(hook, call)
        code = self._codes[hooks] = code_calling(call, self.original)
        return code


@functools.cache
def _pass_on(name: str) -> _Hook:
    def hook(original: _Hook, *args: object, **kwargs: object) -> object:
        with because_of(replaced(name)):
            return original(*args, **kwargs)

    return hook


_waiting: list[tuple[str, str, Purpose, _Hook]] = []  # For their modules to be imported.
_awaited: set[str] = set()  # The modules that those hooks wait for.
_watchers: dict[str, ImportWatcher] = {}
_patches: dict[FunctionType, _Patch] = {}
_counting: set[_Patch] = set()  # The patches that have a hook for counting.
_tracers = _counters = 0
_lock = threading.RLock()
_survey: Survey | None = None
_replaced_in_pillow: str | None = None
_members = vars(Image.Image)
_methods: dict[str, object] = {}  # Some of those, as they were surveyed.
stand_ins_for_methods: dict[str, _Hook] = {}


def _installed() -> _Installed:
    return _tracers > 0, _counters > 0


registered: list[tuple[str, str]] = []  # The module and name of each function that has a hook.


def intercepts(
    module: str, name: str, purpose: Purpose = Purpose.RECORDING
) -> Callable[[_AnyHook], _AnyHook]:
    """The hook gets the original function, and then the caller's arguments.

    A function that some version lacks is passed over: without a hook, code is only slower.
    """

    def register(hook: _AnyHook) -> _AnyHook:
        _waiting.append((module, name, purpose, hook))
        _awaited.add(module)
        registered.append((module, name))
        return hook

    return register


def patch_on_import(module: str) -> None:
    """Hooks a module on its import, as a dataset may import its decoder in its first batch."""
    # Only that module is sure to be complete by then.
    _watchers[module] = ImportWatcher(module, functools.partial(patch_new_modules, module))


def patch_new_modules(only: str | None = None) -> None:
    global _survey
    if sys.modules.keys().isdisjoint(_awaited):
        return
    with _lock:
        names = sys.modules if only is None else [only]
        for entry in [entry for entry in _waiting if entry[0] in names]:
            _waiting.remove(entry)
            _awaited.discard(entry[0])
            module, name, purpose, hook = entry
            function = find_original(module, name)
            if function is not None and function.__closure__ is None:
                patch = _patches.get(function) or _patches.setdefault(function, _Patch(function))
                patch.add(purpose, hook)
                if purpose is Purpose.COUNTING:
                    _counting.add(patch)
                patch.update(_installed())
                _survey = None


def look_for_replacements() -> None:
    """Looks for the user's patches, once for each epoch. It sees changed code and defaults too."""
    if _survey is None or not _survey.is_unchanged():
        _take_survey()


def notice_replacements() -> bool:
    """Sees only names that were rebound, and tells whether there were any."""
    if changed := _survey is None or not _survey.names_are_unchanged():
        _take_survey()
    return changed


def _take_survey() -> None:
    global _survey, _replaced_in_pillow
    with _lock:
        # The survey judges a hooked function by its copy.
        for patch in _patches.values():
            patch.follow_defaults()
        survey = Survey()
        name = user_patches.replaced_in_pillow(survey)
        for method, ours in stand_ins_for_methods.items():
            theirs = _methods[method] = _members[method]
            if name is None and not user_patches.have_same_defaults(ours, theirs):
                name = f"defaults of PIL.Image.Image.{method}"
        for patch in _patches.values():
            patch.check(survey)
            patch.update(_installed())
        survey.finish()
        _survey, _replaced_in_pillow = survey, name


def replaced_in_pillow() -> str | None:
    """Names a function that the user has replaced, if that leaves all images to Pillow."""
    return _replaced_in_pillow


def passes_anything_on() -> bool:
    """Whether some recording is off because of a replacement."""
    return _replaced_in_pillow is not None or any(patch.passes_on for patch in _patches.values())


def is_tracing() -> bool:
    """Whether any thread is tracing."""
    return _tracers > 0


def may_record(method: str | None = None) -> bool:
    """Whether a stand-in may do without Pillow's code, and without this method of its images."""
    if not _tracers or _replaced_in_pillow is not None:
        return False
    return method is None or _members[method] is _methods[method]


def install() -> None:
    _add_users(tracers=1)
    notice_replacements()


def uninstall() -> None:
    _add_users(tracers=-1)


def install_counting() -> None:
    _add_users(counters=1)


def uninstall_counting() -> None:
    _add_users(counters=-1)


def _add_users(tracers: int = 0, counters: int = 0) -> None:
    global _tracers, _counters
    with _lock:
        patch_new_modules()
        before = _installed()
        _tracers, _counters = _tracers + tracers, _counters + counters
        if (installed := _installed()) != before:
            for patch in _patches.values() if tracers else _counting:
                patch.update(installed)
            for module, watcher in _watchers.items():
                (watcher.start if any(installed) and module in _awaited else watcher.stop)()


os.register_at_fork(
    before=_lock.acquire,
    after_in_parent=_lock.release,
    after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
)
