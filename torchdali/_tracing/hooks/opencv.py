"""Puts counting wrappers in the place of OpenCV's decoders, without ever importing OpenCV.

They are compiled functions, which have no code object to swap. So each name, attribute and closure
variable that holds one is rebound.
"""

import gc
import importlib
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from torchdali._tracing.hooks.imports import ImportWatcher

_DECODERS = [
    f"{verb}{kind}"
    for verb in ("imread", "imdecode")
    for kind in ("", "multi", "animation", "WithMetadata")
]


class _Decoder:
    """Like the compiled function, it is not bound as a method, and it pickles by name."""

    __slots__ = ("_count", "function")

    def __init__(self, function: types.BuiltinFunctionType, count: Callable[[], None]) -> None:
        self.function = function
        self._count = count

    def __call__(self, *args: object, **kwargs: object) -> object:
        result = self.function(*args, **kwargs)
        outcome = result[0] if isinstance(result, tuple) else result
        if outcome is not None and outcome is not False:
            self._count()
        return result

    def __getattr__(self, name: str) -> object:
        return getattr(self.function, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.function

    def __hash__(self) -> int:
        return hash(self.function)

    def __repr__(self) -> str:
        return repr(self.function)

    def __reduce__(self) -> tuple[object, ...]:
        return _decoder_named, (self.function.__name__,)


def _decoder_named(name: str) -> object:
    return getattr(importlib.import_module("cv2"), name)


class Alias(NamedTuple):
    """An entry of a dictionary, or else a closure variable."""

    holder: dict[object, object] | types.CellType
    key: object
    decoder: _Decoder

    def swap(self, old: object, new: object) -> bool:
        if isinstance(self.holder, dict):
            if found := self.holder.get(self.key) is old:
                self.holder[self.key] = new
        elif found := any(value is old for value in gc.get_referents(self.holder)):
            self.holder.cell_contents = new
        return found


def _is_opencvs(alias: Alias) -> bool:
    return isinstance(alias.holder, dict) and alias.holder.get("__name__") == "cv2"


class Rebinder:
    """While it is on, it also waits for a dataset that imports OpenCV only when it needs it."""

    def __init__(self, count: Callable[[], None]) -> None:
        self._count = count
        self._decoders: dict[int, _Decoder] = {}  # By the id of the compiled function.
        self._own_names: list[Alias] = []
        self._own_references: list[int] = []
        self._rebound: list[Alias] = []
        self._import = ImportWatcher("cv2", self.turn_on)

    def find_aliases(self) -> list[Alias]:
        """This searches all objects, unless OpenCV's own names are known to be the only ones."""
        if not self._knows_opencv():
            return []
        if self._count_references() == self._own_references:
            return self._own_names
        holders = gc.get_referrers(*(decoder.function for decoder in self._decoders.values()))
        aliases = [alias for holder in holders for alias in self._aliases_in(holder)]
        if aliases and not self._rebound and all(map(_is_opencvs, aliases)):
            self._own_references = self._count_references()
        return aliases

    def _count_references(self) -> list[int]:
        return [sys.getrefcount(decoder.function) for decoder in self._decoders.values()]

    def turn_on(self, aliases: Sequence[Alias] = ()) -> None:
        if not self._knows_opencv():
            self._import.start()
        for alias in (*self._own_names, *aliases):
            if alias.swap(alias.decoder.function, alias.decoder):
                self._rebound.append(alias)

    def turn_off(self) -> None:
        self._import.stop()
        while self._rebound:
            alias = self._rebound.pop()
            alias.swap(alias.decoder, alias.decoder.function)

    def _knows_opencv(self) -> bool:
        if not self._decoders and (module := sys.modules.get("cv2")) is not None:
            native = vars(vars(module).get("_native", module))
            for function in map(native.get, _DECODERS):
                if isinstance(function, types.BuiltinFunctionType):
                    self._decoders[id(function)] = _Decoder(function, self._count)
            self._own_names = [
                Alias(vars(module), decoder.function.__name__, decoder)  # type: ignore[arg-type]
                for decoder in self._decoders.values()
            ]
        return bool(self._decoders)

    def _aliases_in(self, holder: object) -> Iterator[Alias]:
        if isinstance(holder, types.CellType):
            yield Alias(holder, None, self._decoders[id(holder.cell_contents)])
            return
        if isinstance(holder, (_Decoder, type)):
            return
        entries = holder if type(holder) is dict else getattr(holder, "__dict__", None)
        if type(entries) is dict:
            for key, value in list(entries.items()):
                if id(value) in self._decoders:
                    yield Alias(entries, key, self._decoders[id(value)])
