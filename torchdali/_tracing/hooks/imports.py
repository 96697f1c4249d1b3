"""Waits for a library that a dataset imports only when it needs it."""

import importlib.abc
import importlib.util
import sys
import types
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec


class ImportWatcher(importlib.abc.MetaPathFinder):
    """Calls back once, when the module has run and before its importer can use it."""

    def __init__(self, name: str, callback: Callable[[], None]) -> None:
        self._name = name
        self._callback = callback
        self._is_searching = False

    def start(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path = [self, *sys.meta_path]

    def stop(self) -> None:
        if self in sys.meta_path:
            # A new list, as an import may be walking the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self._is_searching = False
        if spec is not None and (loader := spec.loader) is not None:
            run = loader.exec_module

            def exec_module(module: types.ModuleType) -> None:
                vars(loader).pop("exec_module", None)
                is_wanted = module.__name__ == fullname and self in sys.meta_path
                if is_wanted:
                    self.stop()
                run(module)
                if is_wanted:
                    self._callback()

            loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
