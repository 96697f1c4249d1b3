"""Intercepts functions of other libraries, and only while something is being traced.

A function's code object is swapped, not its name rebound. That reaches every alias: names that were
imported early, and the entries of torchvision's kernel registry.
"""

import functools
import inspect
import os
import sys
import threading
import types
from collections.abc import Callable
from typing import Any, TypeVar

_Hook = TypeVar("_Hook", bound=Callable[..., Any])


def _trampoline(*args: Any, **kwargs: Any) -> Any:
    hook: Any = "the hook"
    return hook(*args, **kwargs)


class _Patch:
    def __init__(self, function: Any, hook: Callable[..., Any]) -> None:
        self._function = function
        self.original = types.FunctionType(
            function.__code__, function.__globals__, function.__name__, function.__defaults__
        )
        self.original.__kwdefaults__ = function.__kwdefaults__
        self.original.__annotations__ = function.__annotations__
        self.original.__qualname__ = function.__qualname__
        call = functools.partial(hook, self.original)
        code = _trampoline.__code__
        constants = tuple(call if value == "the hook" else value for value in code.co_consts)
        self._code = code.replace(co_consts=constants, co_name=function.__name__)
        if sys.version_info >= (3, 11):
            self._code = self._code.replace(co_qualname=function.__qualname__)

    def apply(self) -> None:
        self._function.__code__ = self._code
        self._function.__wrapped__ = self.original  # For signatures, and TorchScript's source.

    def undo(self) -> None:
        self._function.__code__ = self.original.__code__
        del self._function.__wrapped__


_waiting: list[tuple[str, str, Callable[..., Any]]] = []  # For their modules to be imported.
_patches: list[_Patch] = []
_users = 0
_lock = threading.RLock()


def intercepts(module: str, name: str) -> Callable[[_Hook], _Hook]:
    """The hook gets the original function, and then the caller's arguments.

    A function that some version lacks is passed over: without a hook, code is only slower.
    """

    def register(hook: _Hook) -> _Hook:
        _waiting.append((module, name, hook))
        return hook

    return register


def patch_new_modules() -> None:
    with _lock:
        for entry in [entry for entry in _waiting if entry[0] in sys.modules]:
            _waiting.remove(entry)
            module, name, hook = entry
            function: Any = sys.modules[module]
            for part in name.split("."):
                function = getattr(function, part, None)
            function = inspect.unwrap(function)
            if isinstance(function, types.FunctionType) and function.__closure__ is None:
                _patches.append(_Patch(function, hook))
                if _users:
                    _patches[-1].apply()


def install() -> None:
    global _users
    with _lock:
        patch_new_modules()
        _users += 1
        for patch in _patches if _users == 1 else ():
            patch.apply()


def uninstall() -> None:
    global _users
    with _lock:
        _users -= 1
        for patch in _patches if _users == 0 else ():
            patch.undo()


os.register_at_fork(
    before=_lock.acquire,
    after_in_parent=_lock.release,
    after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
)
