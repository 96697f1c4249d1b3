"""Finds the deferred images that outlive their batch, such as those in a dataset's cache."""

import weakref
from typing import Protocol


class Keepable(Protocol):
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
    for reference in due:
        # An image that has become real has changed its class.
        if (image := reference()) is not None and hasattr(type(image), "settle"):
            image.settle()


def settle_all() -> None:
    end_batch()
    end_batch()
