"""Makes a Python function call a hook, under whatever name or container it is held.

Its code object is swapped for one that passes all arguments on. That code also holds a copy of the
function as it was, as its last constant.
"""

import sys
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType

copies: "weakref.WeakSet[FunctionType]" = weakref.WeakSet()


def _trampoline(*args: object, **kwargs: object) -> object:
    hook = "the hook"
    return hook(*args, **kwargs)  # type: ignore[operator]


def copy_of(function: FunctionType) -> FunctionType:
    """Copies a function without a closure. The copy keeps its code if the original is hooked."""
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__
    )
    copy.__kwdefaults__, copy.__annotations__ = function.__kwdefaults__, function.__annotations__
    copy.__qualname__ = function.__qualname__
    copies.add(copy)
    return copy


def code_calling(hook: Callable[..., object], original: FunctionType) -> CodeType:
    """The new code for the function of which `original` is the copy."""
    code = _trampoline.__code__
    constants = (hook if value == "the hook" else value for value in code.co_consts)
    code = code.replace(co_consts=(*constants, original), co_name=original.__name__)
    if sys.version_info >= (3, 11):
        code = code.replace(co_qualname=original.__qualname__)
    return code


def without_hooks(function: FunctionType) -> FunctionType:
    constants = function.__code__.co_consts
    return constants[-1] if constants and type(constants[-1]) is FunctionType else function
