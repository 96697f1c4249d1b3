"""Puts counting wrappers in the place of OpenCV's decoders, without ever importing OpenCV.

They are compiled functions, which have no code object to swap. So each name, attribute and closure
variable that holds one is rebound.
"""

import gc
import importlib
import sys
import types
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from torchdali._compat.hook_wrapper import FunctionProxy
from torchdali._tracing.hooks.imports import ImportWatcher

_DECODERS = [
    f"{verb}{kind}"
    for verb in ("imread", "imdecode")
    for kind in ("", "multi", "animation", "WithMetadata")
]


class _Decoder(FunctionProxy):
    """Like the compiled function, it is not bound as a method, and it pickles by name."""

    __slots__ = ("_count",)

    def __init__(self, function: types.BuiltinFunctionType, count: Callable[[], None]) -> None:
        super().__init__(function)
        self._count = count

    def __call__(self, *args: object, **kwargs: object) -> object:
        result = self.function(*args, **kwargs)
        outcome = result[0] if isinstance(result, tuple) else result
        if outcome is not None and outcome is not False:
            self._count()
        return result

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


class Rebinder:
    """While it is on, it also waits for a dataset that imports OpenCV only when it needs it."""

    def __init__(self, count: Callable[[], None]) -> None:
        self._count = count
        self._decoders: dict[int, _Decoder] = {}  # By the id of the compiled function.
        self._own_names: list[Alias] = []
        self._globals: list[Alias] = []
        self._counts_with_globals: list[int] = []  # The references, when those were all the names.
        self._rebound: list[Alias] = []
        self._import = ImportWatcher("cv2", self.turn_on)

    def find_aliases(self) -> list[Alias]:
        """A search of all objects is slow, so it is left out if modules account for all names.

        Apart from its names, each decoder has as many references as the others.
        """
        if not self._knows_opencv():
            return []
        counts = self._count_references()
        if counts == self._counts_with_globals:
            return self._globals
        named = self._named_in_modules()
        names = Counter(id(alias.decoder.function) for alias in named)
        if (
            len({count - names[key] for key, count in zip(self._decoders, counts, strict=True)})
            == 1
        ):
            self._globals, self._counts_with_globals = [*self._own_names, *named], counts
            return self._globals
        holders = gc.get_referrers(*(decoder.function for decoder in self._decoders.values()))
        return [*self._own_names, *(each for one in holders for each in self._aliases_in(one))]

    def _named_in_modules(self) -> list[Alias]:
        """Under the decoders' own names, as after `from cv2 import imread`."""
        modules = [each for each in list(sys.modules.values()) if type(each) is types.ModuleType]
        spaces = {id(vars(each)): vars(each) for each in modules}.values()
        return [
            Alias(space, name, self._decoders[id(space[name])])  # type: ignore[arg-type]
            for space in spaces
            if not space.keys().isdisjoint(_DECODERS)
            for name in _DECODERS
            if id(space.get(name)) in self._decoders
        ]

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
