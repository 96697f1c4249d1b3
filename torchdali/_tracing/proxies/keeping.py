"""Finds the deferred images that outlive their batch, such as those in a dataset's cache."""

import gc
import weakref
from typing import Protocol


class Keepable(Protocol):
    def become_real(self) -> None: ...

    def settle(self) -> None:
        """From now on, holds no more memory than a real image would."""


# For the whole process, so that any loader's batch settles those of an abandoned iterator.
recent: list[weakref.ref[Keepable]] = []
_earlier: list[weakref.ref[Keepable]] = []


def end_batch() -> None:
    """Settles the batch before, as this one's images may still be in its samples."""
    due, count = _earlier[:], len(recent)
    _earlier[:] = recent[:count]
    del recent[:count]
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
    """Those made since the last batch."""
    for reference in recent[:]:
        if (image := _deferred(reference)) is not None:
            image.become_real()


def settle_all() -> None:
    end_batch()
    end_batch()
