"""What takes the place of one of numpy's or torch's functions while arrays are traced."""

import functools
import pkgutil
from collections.abc import Callable

_Function = Callable[..., object]


class HookWrapper:
    """A hook that passes for its function: by name, in dictionaries, and in pickles."""

    __slots__ = ("__call__", "__dict__", "__weakref__")
    __wrapped__: _Function

    def __init__(self, function: _Function, hook: _Function) -> None:
        functools.update_wrapper(self, function)
        self.__call__ = hook

    def __getattr__(self, name: str) -> object:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> tuple[object, ...]:
        return pkgutil.resolve_name, (f"{self.__module__}:{self.__name__}",)


def without_wrapper(member: object) -> object:
    """The function behind a HookWrapper. Anything else stays as it is."""
    return member.__wrapped__ if type(member) is HookWrapper else member
