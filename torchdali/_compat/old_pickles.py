"""Lets pickles from the first release find DALI's constants, as in a checkpoint's settings."""

import functools
import importlib
import sys
from types import ModuleType

_MOVED = {
    "torchdali._batches": "torchdali._dali.data",
    "torchdali._batches.enums": "torchdali._dali.data.enums",
    "torchdali._graph": "torchdali._dali.graph",
    "torchdali._graph.nodes": "torchdali._dali.graph.nodes",
    "torchdali._graph.scalars": "torchdali._dali.graph.scalars",
}


def add_old_modules() -> None:
    """Each imports its successor only when a class is asked for."""
    for old, new in _MOVED.items():
        module = sys.modules[old] = ModuleType(old)
        vars(module).update(__path__=[], __getattr__=functools.partial(_find_class, new))


def _find_class(module: str, name: str) -> object:
    if not name[:1].isupper():
        raise AttributeError(name)
    return getattr(importlib.import_module(module), name)
