"""Where array stand-ins are made: anywhere under `trace_arrays`, or within a library's call."""

import threading
from collections import UserDict
from typing import TypeVar

from torchdali._compat.modes import has_custom_modes
from torchdali._tracing.arrays import interception
from torchdali._tracing.arrays.stand_in import DeferredArray, real_of
from torchdali._tracing.tracer import state

_Result = TypeVar("_Result")


class _Scopes(threading.local):
    depth = 0


_scopes = _Scopes()


def may_make_arrays() -> bool:
    tracer = state.tracer
    if tracer is None or tracer.is_paused or not (tracer.trace_arrays or _scopes.depth):
        return False
    return not has_custom_modes()


class array_scope:
    """Lets numpy make stand-ins within a call. Pass the call's result through `confine`."""

    def __enter__(self) -> None:
        self._is_open = state.tracer is not None
        if self._is_open:
            interception.install(everywhere=False)
            _scopes.depth += 1

    def __exit__(self, *exception: object) -> None:
        if self._is_open:
            _scopes.depth -= 1
            interception.uninstall()


def confine(result: _Result) -> _Result:
    """In the outermost scope, replaces array stand-ins by their values. Tensors stay deferred."""
    tracer = state.tracer
    if tracer is None or tracer.trace_arrays or _scopes.depth > 1:
        return result
    return _without_stand_ins(result)  # type: ignore[return-value]


def _without_stand_ins(item: object) -> object:
    if type(item) is DeferredArray:
        return real_of(item, "a library's call that returns an array")
    if isinstance(item, UserDict):
        _without_stand_ins(item.data)
    elif isinstance(item, dict):
        for key, value in list(item.items()):
            if (real := _without_stand_ins(value)) is not value:
                item[key] = real
    elif isinstance(item, (list, tuple)) and item and type(item[0]) not in (int, float):
        reals = list(map(_without_stand_ins, item))
        if any(real is not value for real, value in zip(reals, item, strict=True)):
            if isinstance(item, tuple):
                return tuple.__new__(type(item), reals)
            item[:] = reals
    return item
