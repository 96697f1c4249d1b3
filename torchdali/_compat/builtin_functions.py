"""Makes a compiled function call a hook, under whatever name or container it is held.

CPython's function object points to a description of the C function, and to its first argument. The
hook becomes that argument, and PyObject_Call the C function. Nothing else of the interpreter
changes, and `undo` restores both. Meanwhile the function has another hash.
"""

import builtins
import ctypes
import functools
import sys
import types
from collections.abc import Callable
from typing import cast

_VARARGS_AND_KEYWORDS = 0x1 | 0x2
# After the object's header: the description, the first argument, the module's name, the weak
# references, and the entry for vector calls.
_Fields = ctypes.c_size_t * 5
_FIRST_ARGUMENT, _ENTRIES = 1, slice(0, 5, 4)


class _Description(ctypes.Structure):
    """PyMethodDef, which is part of the stable ABI."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Caller(types.ModuleType):
    """A function whose first argument is a module keeps its name, and pickles by it."""

    __slots__ = ("__call__",)
    __call__: Callable[..., object]


@functools.cache
def _api(name: str, result: type | None, *arguments: type) -> Callable[..., object]:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _fields_of(function: object) -> "ctypes.Array[ctypes.c_size_t]":
    return _Fields.from_address(id(function) + object.__basicsize__)


def can_redirect() -> bool:
    """Whether this interpreter lays its function objects out as CPython has since 3.8."""
    size = object.__basicsize__ + ctypes.sizeof(_Fields)
    if sys.implementation.name != "cpython" or types.BuiltinFunctionType.__basicsize__ != size:
        return False
    description, first, module, _, entry = _fields_of(len)
    if (first, module) != (id(builtins), id(len.__module__)) or not entry:
        return False
    return bool(_Description.from_address(description).name == b"len")


class Redirection:
    """Redirects a function that ignores its first argument, as OpenCV's functions do.

    Another thread may then call it between any two of these writes.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        self._fields = _fields_of(function)
        description, self._own_first, module, _, entry = self._fields
        self._own_entries: list[ctypes.c_size_t | int] = [description, entry]
        pointer = ctypes.c_void_p
        copy = _api("PyCFunction_NewEx", ctypes.py_object, pointer, pointer, pointer)
        self.original = cast(Callable[..., object], copy(description, self._own_first, module))
        theirs = _Description.from_address(description)
        call = ctypes.cast(ctypes.pythonapi.PyObject_Call, pointer)
        self._description = _Description(theirs.name, call, _VARARGS_AND_KEYWORDS, theirs.doc)
        self._entries: list[ctypes.c_size_t | int] = [ctypes.addressof(self._description), 0]
        self._caller = _Caller(function.__name__)
        # None of these may be freed while another points to it, even as the interpreter ends.
        for kept in (function, self, self._caller):
            _api("Py_IncRef", None, ctypes.py_object)(kept)

    def set_hook(self, hook: Callable[..., object]) -> None:
        self._caller.__call__ = hook

    def apply(self) -> None:
        self._fields[_FIRST_ARGUMENT] = id(self._caller)
        self._fields[_ENTRIES] = self._entries

    def undo(self) -> None:
        self._fields[_ENTRIES] = self._own_entries
        self._fields[_FIRST_ARGUMENT] = self._own_first
