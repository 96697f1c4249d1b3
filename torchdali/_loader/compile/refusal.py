"""The error for what the compiled route cannot do."""

import functools


class NotCompilable(Exception):
    """Raised for what keeps a loader off the compiled route. The message names it."""


def class_name(instance: object) -> str:
    while isinstance(instance, functools.partial):
        instance = instance.func
    named = instance if hasattr(instance, "__qualname__") else type(instance)
    return f"{getattr(named, '__module__', None)}.{named.__qualname__}"
