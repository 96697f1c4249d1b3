"""A batch of samples whose images are not yet decoded, as columns."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchdali._io.read_errors import raise_copy
from torchdali._io.sources import Names, Pieces
from torchdali._program.types import Piece

Field = NDArray[np.int64] | list[object]  # An array stands for Python's integers.


class Samples(NamedTuple):
    sources: list[str] | Pieces
    fields: list[Field]
    errors: dict[int, Exception]  # By row. Such a row's source and fields mean nothing.

    def name_of(self, row: int) -> str:
        return str((self.sources.names if isinstance(self.sources, Pieces) else self.sources)[row])

    def check(self, row: int) -> None:
        if row in self.errors:
            raise_copy(self.errors[row])

    def image_of(self, row: int) -> NDArray[np.uint8]:
        """The encoded image of a sample in a shard. Raises if any part of the sample is bad."""
        self.check(row)
        assert isinstance(self.sources, Pieces)
        return self.sources.read(row)


def as_list(field: Field) -> list[object]:
    return field if isinstance(field, list) else field.tolist()


def rearranged(parts: Sequence[Samples], rows: NDArray[np.int64]) -> Samples:
    """The given rows of the parts, which count as lying end to end."""
    starts = np.cumsum([0, *(len(part.sources) for part in parts)])
    picks = rows.tolist()

    def pick(columns: Sequence[Sequence[object]]) -> list:  # type: ignore[type-arg]
        return list(map(list(itertools.chain.from_iterable(columns)).__getitem__, picks))

    def origin(row: int) -> tuple[Samples, int]:
        number = starts.searchsorted(picks[row], "right") - 1
        return parts[number], int(picks[row] - starts[number])

    def read(row: int) -> NDArray[np.uint8]:
        part, own_row = origin(row)
        assert isinstance(part.sources, Pieces)
        return part.sources.read(own_row)

    fields: list[Field] = [
        pick(list(map(as_list, columns)))
        if any(isinstance(column, list) for column in columns)
        else np.concatenate(columns)[rows]
        for columns in zip(*(part.fields for part in parts), strict=True)
    ]
    errors = {
        int(new): error
        for part, start in zip(parts, starts, strict=False)
        for row, error in part.errors.items()
        for new in np.flatnonzero(rows == start + row)
    }
    sources = [part.sources for part in parts]
    paths = pick([own.paths if isinstance(own, Pieces) else own for own in sources])
    if not any(isinstance(own, Pieces) for own in sources):
        return Samples(paths, fields, errors)
    pieces = np.zeros((starts[-1], len(Piece._fields)), np.int64)  # Those of whole files.
    for own, start in zip(sources, starts, strict=False):
        if isinstance(own, Pieces):
            pieces[start : start + len(own)] = own.pieces
    names = Names(lambda row: Samples.name_of(*origin(row)), np.arange(len(rows)))
    return Samples(Pieces(paths, pieces[rows], names, read), fields, errors)


class PendingSamples(NamedTuple):
    """Samples whose bytes may still be on their way."""

    done: Callable[[], bool]
    result: Callable[[], Samples]  # To be called once.


def without_waiting(make: Callable[[], Samples]) -> PendingSamples:
    return PendingSamples(lambda: True, make)
