"""Finds the deferred images that outlive their batch, such as those in a dataset's cache."""

import gc
import weakref
from typing import Protocol


class Keepable(Protocol):
    def become_real(self) -> None: ...

    def settle(self) -> None:
        """From now on, holds no more memory than a real image would."""


recent: list[weakref.ref[Keepable]] = []  # Of the batch in the making.
# Of each tracer's last batch, by its id. They outlast the tracer of an abandoned iterator.
_earlier: dict[int, list[weakref.ref[Keepable]]] = {}


def end_batch(tracer: object) -> None:
    """Settles the tracer's batch before, as this one's images may still be in its samples."""
    due = _earlier.pop(id(tracer), [])
    _earlier[id(tracer)] = _take_recent()
    _settle(due)


def end_epoch(tracer: object) -> None:
    end_batch(tracer)
    _settle(_earlier.pop(id(tracer), []))


def settle_leftovers() -> None:
    """Settles all tracers' images. Call it while none runs, as its report would get the blame."""
    _settle(_take_recent())
    for key in list(_earlier):
        _settle(_earlier.pop(key, []))


def _take_recent() -> list[weakref.ref[Keepable]]:
    """Another thread may add to them meanwhile."""
    taken = recent[:]
    del recent[: len(taken)]
    return taken


def _settle(due: list[weakref.ref[Keepable]]) -> None:
    due = [reference for reference in due if reference() is not None]
    if gc.isenabled() and any(_deferred(reference) is not None for reference in due):
        gc.collect(1)  # They may be garbage, in cycles.
    for image in map(_deferred, due):
        if image is not None:
            image.settle()


def _deferred(reference: weakref.ref[Keepable]) -> Keepable | None:
    """An image that has become real has changed its class."""
    image = reference()
    return image if hasattr(type(image), "settle") else None


def realise_recent() -> None:
    """Makes real the deferred images that were made since the last batch."""
    for reference in recent[:]:
        if (image := _deferred(reference)) is not None:
            image.become_real()
