"""Bytes that the loader has read ahead for the batch that a dataset is making.

They stay in the loader's memory, which a worker reads as a file.
"""

import contextlib
import contextvars
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchdali._io.stores.reading import Fetched


class Handover(NamedTuple):
    path: str
    samples: NDArray[np.int64]  # In order.
    offsets: NDArray[np.int64]  # For each sample, that of its image's record and each field's.

    def rows_of(self, samples: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each sample's row, or -1 for a sample that was not handed over."""
        rows = self.samples.searchsorted(samples).clip(max=len(self.samples) - 1)
        return np.where(self.samples[rows] == samples, rows, -1)

    def read(self, offsets: NDArray[np.int64], sizes: NDArray[np.int64]) -> Fetched:
        extents = np.stack([sizes.cumsum() - sizes, sizes], 1)
        memory = np.empty(sizes.sum(), np.uint8)
        try:
            with open(self.path, "rb", buffering=0) as file:
                for offset, (start, size) in zip(offsets.tolist(), extents.tolist(), strict=True):
                    if (
                        os.preadv(file.fileno(), [memory[start : start + size].data], offset)
                        != size
                    ):
                        raise OSError("it is too short")
        except OSError as error:  # That would pass for a bad file.
            raise RuntimeError(f"cannot read what the loader has read ahead: {error}") from None
        return Fetched(memory, extents, {})


Handovers = Mapping[str, Handover]  # By the key of an index.
_current = contextvars.ContextVar[Handovers | None]("handovers", default=None)


def handover_for(key: str) -> Handover | None:
    return (_current.get() or {}).get(key)


def receive(item: object, handovers: Handovers) -> object:
    _current.set(handovers)
    return item


@contextlib.contextmanager
def receiving() -> Iterator[None]:
    """What is received within it is forgotten afterwards."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


@dataclass(frozen=True)
class ForWorker:
    """A worker unpickles it just before it makes the batch, and gets the sampler's own item.

    So no wrapper has to stand between the worker and the user's dataset.
    """

    item: object
    handovers: Handovers

    def __reduce__(self) -> tuple[object, ...]:
        return receive, (self.item, self.handovers)
