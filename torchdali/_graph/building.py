"""The state of a thread that is writing a graph."""

import functools
import os
import sys
import threading
from dataclasses import dataclass
from types import FrameType
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


@dataclass(frozen=True, eq=False)
class Scope:
    """A branch: those samples of the parent for which the condition is as wanted."""

    parent: "Scope | None"
    condition: Any
    wanted: bool

    @functools.cached_property
    def choices(self) -> frozenset[tuple[int, bool]]:
        """Its own and its parents', with each condition's id: nodes cannot be compared."""
        scope, found = self, [(id(self.condition), self.wanted)]
        while scope.parent is not None:
            scope = scope.parent
            found.append((id(scope.condition), scope.wanted))
        return frozenset(found)


def encloses(outer: Scope | None, inner: Scope | None) -> bool:
    while inner is not outer and inner is not None:
        inner = inner.parent
    return inner is outer


def exclude_each_other(one: Scope | None, other: Scope | None) -> bool:
    """Whether no sample can be in both."""
    if one is None or other is None:
        return False
    return any((condition, not wanted) in other.choices for condition, wanted in one.choices)


class _Building(threading.local):
    def __init__(self) -> None:
        self.pipelines: list[Any] = []
        self.scope: Scope | None = None
        self.run_at_once: Any = None  # In debug mode, called with each new operator.


building = _Building()


def users_line() -> str:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return "an unknown line" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Unsupported(NotImplementedError, AttributeError):
    """DALI has it, and torchdali does not."""


class UnknownArgument(TypeError, KeyError):
    """A KeyError too, as in DALI."""

    def __str__(self) -> str:
        return str(self.args[0])


def blame(error: BaseException, name: str, where: str) -> None:
    """Puts the operator and the user's line into an error, and keeps its type."""
    prefix = f"{name.lstrip('_')} (at {where})"
    if isinstance(error, OSError) and error.strerror:
        error.strerror = f"{prefix}: {error.strerror}"
    elif len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"{prefix}: {error.args[0]}",)
    elif hasattr(error, "add_note"):
        error.add_note(f"In {prefix}")
