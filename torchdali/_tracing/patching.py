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
import types
from collections.abc import Callable
from typing import Any, TypeVar

from torchdali._engine.user_patches import ORIGINAL, Function, find_original

_Hook = Callable[..., Any]
_AnyHook = TypeVar("_AnyHook", bound=_Hook)


class Purpose(enum.IntEnum):
    """Hooks are installed by purpose. Of two on one function, the later one is the outer."""

    TRACING = 0
    COUNTING = 1


def _trampoline(*args: Any, **kwargs: Any) -> Any:
    hook: Any = "the hook"
    return hook(*args, **kwargs)


class _Patch:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.hooks: dict[Purpose, _Hook] = {}
        self.original = types.FunctionType(
            function.__code__, function.__globals__, function.__name__, function.__defaults__
        )
        self.original.__annotations__ = function.__annotations__
        self.original.__qualname__ = function.__qualname__
        self._codes: dict[tuple[_Hook, ...], types.CodeType] = {(): function.__code__}
        self._current = function.__code__

    def update(self) -> None:
        """Gives the function the hooks of the purposes that are installed."""
        function, original = self.function, self.original
        hooks = tuple(hook for purpose, hook in sorted(self.hooks.items()) if _users[purpose])
        if function.__code__ is not self._current:  # The user has swapped it too.
            hooks = ()
        else:
            function.__code__ = self._current = self._codes.get(hooks) or self._compose(hooks)
        if hooks:
            original.__defaults__ = function.__defaults__
            original.__kwdefaults__ = function.__kwdefaults__
            # __wrapped__ is for signatures, and TorchScript's source.
            vars(function).update({ORIGINAL: original, "__wrapped__": original})
        elif vars(function).pop(ORIGINAL, None):
            vars(function).pop("__wrapped__", None)

    def _compose(self, hooks: tuple[_Hook, ...]) -> types.CodeType:
        call: _Hook = self.original
        for hook in hooks:
            call = functools.partial(hook, call)
        code = _trampoline.__code__
        constants = tuple(call if value == "the hook" else value for value in code.co_consts)
        code = code.replace(co_consts=constants, co_name=self.function.__name__)
        if sys.version_info >= (3, 11):
            code = code.replace(co_qualname=self.function.__qualname__)
        self._codes[hooks] = code
        return code


_waiting: list[tuple[str, str, Purpose, _Hook]] = []  # For their modules to be imported.
_patches: dict[Function, _Patch] = {}
_users = [0] * len(Purpose)
_lock = threading.RLock()


def intercepts(
    module: str, name: str, purpose: Purpose = Purpose.TRACING
) -> Callable[[_AnyHook], _AnyHook]:
    """The hook gets the original function, and then the caller's arguments.

    A function that some version lacks is passed over: without a hook, code is only slower.
    """

    def register(hook: _AnyHook) -> _AnyHook:
        _waiting.append((module, name, purpose, hook))
        return hook

    return register


def patch_new_modules() -> None:
    with _lock:
        for entry in [entry for entry in _waiting if entry[0] in sys.modules]:
            _waiting.remove(entry)
            module, name, purpose, hook = entry
            function = find_original(module, name)
            if function is not None and function.__closure__ is None:
                patch = _patches.get(function) or _patches.setdefault(function, _Patch(function))
                patch.hooks[purpose] = hook
                patch.update()


def install(purpose: Purpose = Purpose.TRACING) -> None:
    with _lock:
        patch_new_modules()
        _users[purpose] += 1
        if _users[purpose] == 1:
            _update(purpose)


def uninstall(purpose: Purpose = Purpose.TRACING) -> None:
    with _lock:
        _users[purpose] -= 1
        if _users[purpose] == 0:
            _update(purpose)


def _update(purpose: Purpose) -> None:
    for patch in _patches.values():
        if purpose in patch.hooks:
            patch.update()


os.register_at_fork(
    before=_lock.acquire,
    after_in_parent=_lock.release,
    after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
)
