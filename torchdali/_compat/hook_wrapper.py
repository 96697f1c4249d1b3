"""What takes the place of a function of numpy, torch or OpenCV while it is hooked."""

import functools
import pkgutil
from collections.abc import Callable

_Function = Callable[..., object]


class FunctionProxy:
    """Passes for its function, by name and in dictionaries."""

    __slots__ = ("function",)

    def __init__(self, function: _Function) -> None:
        self.function = function

    def __getattr__(self, name: str) -> object:
        return getattr(self.function, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.function

    def __hash__(self) -> int:
        return hash(self.function)

    def __repr__(self) -> str:
        return repr(self.function)


class HookWrapper(FunctionProxy):
    """Calls the hook, and pickles as the function."""

    __slots__ = ("__call__", "__dict__", "__weakref__")

    def __init__(self, function: _Function, hook: _Function) -> None:
        super().__init__(function)
        functools.update_wrapper(self, function)
        self.__call__ = hook

    def __reduce__(self) -> tuple[object, ...]:
        return pkgutil.resolve_name, (f"{self.__module__}:{self.__name__}",)


def without_wrapper(member: object) -> object:
    """The function behind a HookWrapper. Anything else stays as it is."""
    return member.function if type(member) is HookWrapper else member
