"""The states of several readers and generators, stored together as JSON."""

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from torchdali._dali.execution.storing import reading_format, written_format

_FORMAT = "torchdali.dynamic.checkpoint"
_SEQUENCE_FIELD = re.compile(r"\{seq(?::[^{}]*)?\}")


@runtime_checkable
class Stateful(Protocol):
    def get_state(self) -> object: ...

    def set_state(self, state: str, /) -> None: ...


class _State(NamedTuple):
    value: object
    type_name: str | None


class Checkpoint:
    """Collects, stores and restores the states of the objects that are registered with it."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """Forgets all objects and states."""
        self._objects: dict[str, Stateful] = {}
        self._states: dict[str, _State] = {}
        self._unapplied: set[str] = set()
        self._is_complete = self._is_loaded = False

    @property
    def is_complete(self) -> bool:
        """Whether its states come from :meth:`collect`."""
        return self._is_complete

    @property
    def is_loaded(self) -> bool:
        """Whether its states come from :meth:`load` or :meth:`deserialize`."""
        return self._is_loaded

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the registered objects."""
        return tuple(self._objects)

    def __len__(self) -> int:
        return len(self._objects)

    def __contains__(self, name: str) -> bool:
        return name in self._objects

    def register(self, op: Stateful, name: str | None = None) -> str:
        """Adds an object, gives it any state that is loaded for it, and returns its name."""
        if not isinstance(op, Stateful):
            raise TypeError(f"{op!r} has no get_state and set_state")
        if name is None:
            known = (key for key, other in self._objects.items() if other is op)
            name = next(known, f"__op_{len(self._objects)}")
        if self._is_complete and name not in self._objects:
            raise RuntimeError(f"the checkpoint was collected without {name!r}; call clear first")
        if self._is_loaded and name not in self._states:
            raise KeyError(f"the checkpoint has no state for {name!r}; it has {[*self._states]}")
        is_new = self._objects.get(name) is not op
        if name in self._unapplied or (self._is_loaded and is_new):
            self._apply(name, op)
        self._objects[name] = op
        return name

    def _apply(self, name: str, op: Stateful) -> None:
        value, type_name = self._states[name]
        if type_name not in (None, type(op).__name__):
            raise TypeError(f"{name!r} has the state of a {type_name}, not a {type(op).__name__}")
        op.set_state(str(value))
        self._unapplied.discard(name)

    def collect(self) -> None:
        """Takes the state of each registered object."""
        self._check_registered()
        self._states = {
            name: _State(op.get_state(), type(op).__name__) for name, op in self._objects.items()
        }
        self._unapplied, self._is_complete, self._is_loaded = set(), True, False

    def restore(self) -> None:
        """Applies the states that were loaded or set after their objects were registered."""
        self._check_registered()
        if self._is_loaded and (missing := self._objects.keys() - self._states.keys()):
            raise RuntimeError(f"the checkpoint has no state for {sorted(missing)}")
        for name in sorted(self._unapplied):
            self._apply(name, self._objects[name])

    def _check_registered(self) -> None:
        if unknown := self._states.keys() - self._objects.keys():
            raise RuntimeError(f"the checkpoint has states for the unregistered {sorted(unknown)}")

    def get_state(self, name: str) -> object:
        """The state that is kept under a name."""
        if name not in self._states:
            raise KeyError(f"the checkpoint has no state for {name!r}; it has {[*self._states]}")
        return self._states[name].value

    def set_state(self, name: str, value: object, op_type: str | type | None = None) -> None:
        """Keeps a state, for :meth:`restore` or :meth:`register` to apply."""
        type_name = op_type.__name__ if isinstance(op_type, type) else op_type
        self._states[name] = _State(value, type_name)
        self._unapplied.add(name)

    def serialize(self) -> str:
        """The states, as text."""
        if not self._states:
            raise RuntimeError("the checkpoint has no states; call collect first")
        states = {name: [str(value), kind] for name, (value, kind) in self._states.items()}
        return written_format(_FORMAT, states=states).decode()

    def deserialize(self, data: str | bytes) -> None:
        """Takes the states from what :meth:`serialize` gave."""
        with reading_format(_FORMAT, data) as content:
            self._states = {name: _State(*entry) for name, entry in content["states"].items()}
        self._unapplied, self._is_complete, self._is_loaded = set(self._states), False, True

    def save(self, filename: str | os.PathLike[str]) -> str:
        """Writes a file, and returns its name. ``{seq}`` in it stands for the next number."""
        pattern, text = os.fspath(filename), self.serialize()
        number = max(_saved_files(pattern), default=-1) + 1
        name = _SEQUENCE_FIELD.sub(lambda field: field[0].format(seq=number), pattern)
        # A job that is killed meanwhile must not leave half a file as its latest checkpoint.
        partial = Path(f"{name}.{os.getpid()}.partial")
        partial.write_text(text)
        partial.replace(name)
        return name

    def load(self, filename: str | os.PathLike[str]) -> str:
        """Reads a file, and returns its name. ``{seq}`` in it stands for the highest number."""
        name = os.fspath(filename)
        if _SEQUENCE_FIELD.search(name):
            if not (saved := _saved_files(name)):
                raise FileNotFoundError(f"no checkpoint's name matches {name!r}")
            name = saved[max(saved)]
        try:
            self.deserialize(Path(name).read_bytes())
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        return name


def _saved_files(pattern: str) -> dict[int, str]:
    parts = _SEQUENCE_FIELD.split(pattern)
    if len(parts) == 1:
        return {}
    numbered = re.compile(r" *(\d+)".join(map(re.escape, parts)))
    matches = map(numbered.fullmatch, glob.glob("*".join(map(glob.escape, parts))))
    return {int(match[1]): match[0] for match in matches if match}
