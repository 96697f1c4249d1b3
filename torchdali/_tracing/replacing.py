"""Replaces objects inside a batch, whatever containers and classes of its own the batch has."""

import copy
import types
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence
from typing import Any

import numpy as np

_SIMPLE = {str, bytes, int, float, bool, type(None), np.ndarray}
_OPAQUE = (type, types.ModuleType, types.FunctionType, types.MethodType)
# A batch may refer to its dataset, and through that to anything.
_DEEPEST_OBJECT = 3


def replace(batch: Any, kinds: tuple[type, ...], convert: Callable[[Any], Any]) -> Any:
    """Containers are copied if something in them changes. What is met twice is converted once."""
    met: dict[int, tuple[Any, Any]] = {}

    def visit(item: Any, depth: int) -> Any:
        if type(item) in _SIMPLE:
            return item
        if id(item) not in met:
            met[id(item)] = item, item  # For cycles.
            met[id(item)] = item, convert(item) if isinstance(item, kinds) else rebuild(item, depth)
        return met[id(item)][1]

    def changes(pairs: Any, depth: int) -> dict[Any, Any]:
        return {key: new for key, old in pairs if (new := visit(old, depth)) is not old}

    def rebuild(item: Any, depth: int) -> Any:
        if isinstance(item, Mapping):
            changed = changes(item.items(), depth)
        elif isinstance(item, (list, tuple, MutableSequence)):
            changed = {} if set(map(type, item)) <= _SIMPLE else changes(enumerate(item), depth)
        elif depth < _DEEPEST_OBJECT and not isinstance(item, _OPAQUE):
            changed = changes(_attributes(item).items(), depth + 1)
        else:
            return item
        return _changed_copy(item, changed) if changed else item

    try:
        return visit(batch, 0)
    finally:
        met.clear()  # The functions refer to each other, and would hold it until a collection.
        convert = id


def _attributes(item: Any) -> dict[str, Any]:
    slots = (name for kind in type(item).__mro__ for name in vars(kind).get("__slots__", ()))
    own = {name: getattr(item, name, None) for name in slots if not name.startswith("__")}
    return own | getattr(item, "__dict__", {})


def _changed_copy(item: Any, changed: dict[Any, Any]) -> Any:
    if isinstance(item, tuple):
        items = [changed.get(index, old) for index, old in enumerate(item)]
        return tuple.__new__(type(item), items)
    if isinstance(item, (MutableMapping, MutableSequence)):
        rebuilt: Any = copy.copy(item)
        for key, new in changed.items():
            rebuilt[key] = new
        return rebuilt
    if isinstance(item, Mapping):
        return {**item, **changed}
    rebuilt = copy.copy(item)
    for name, new in changed.items():
        object.__setattr__(rebuilt, name, new)
    return rebuilt
