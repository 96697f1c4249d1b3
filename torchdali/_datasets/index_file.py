"""A file of integer rows, with a header of JSON. It is mapped into memory, not read.

A column is stored as its distance from its least value, in the fewest bytes that hold it. A
constant one takes none.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from torchdali._io.writing import replacing

# Its last byte is the version, of the layout and of what the rows and the header mean.
MAGIC = b"TDINDEX\x01"
_LENGTH_BYTES = 8
_Rows = NDArray[np.int64]


class _ShardNotes(TypedDict):
    count: int
    files: list[tuple[str, int, int]]  # A name and a stamp, which JSON gives as a list.
    flaws: list[str]
    warnings: list[str]
    bytes: int


class _Header(TypedDict):
    version: str
    shards: list[_ShardNotes]
    count: int
    bounds: list[list[int]]


class IndexFile:
    """An open index. Raises OSError or ValueError for anything but a whole file of this version."""

    # Without a __dict__, code that compares a dataset's attributes does not read all the rows.
    __slots__ = "_rows", "_stored", "count", "header", "high", "low"

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            start = file.read(len(MAGIC) + _LENGTH_BYTES)
            length = int.from_bytes(start[len(MAGIC) :], "little")
            if not start.startswith(MAGIC) or length > path.stat().st_size:
                raise ValueError(f"{path} is not an index of this version")
            self.header: _Header = json.loads(file.read(length))
            self.count: int = self.header["count"]
            self.low, self.high = np.array(self.header["bounds"], np.int64)
            layout = _layout(self.low, self.high)
            size = self.count * layout.itemsize
            mapped = np.memmap(file, np.uint8, "r", 0, len(start) + length + size)
        self._rows = np.ndarray(self.count, layout, mapped, len(start) + length)
        self._stored = [(int(name), name) for name in layout.names or ()]

    def take(self, indices: NDArray[np.int64] | slice) -> _Rows:
        stored = self._rows[indices] if isinstance(indices, slice) else self._rows.take(indices)
        rows = np.empty((len(stored), len(self.low)), np.int64)
        rows[:] = self.low
        for column, name in self._stored:
            rows[:, column] += stored[name]
        return rows


def write_index_file(
    path: Path, header: Mapping[str, object], count: int, bounds: _Rows, parts: Iterable[_Rows]
) -> None:
    """Writes the rows. `bounds` has each column's least value, and then each one's greatest."""
    text = json.dumps({**header, "count": count, "bounds": bounds.tolist()}).encode()
    layout = _layout(*bounds)
    with replacing(str(path)) as file:
        file.write(MAGIC + len(text).to_bytes(_LENGTH_BYTES, "little") + text)
        for rows in parts:
            stored = np.empty(len(rows), layout)
            for name in layout.names or ():
                stored[name] = rows[:, int(name)] - bounds[0, int(name)]
            file.write(stored.tobytes())


def bounds_of(rows: _Rows) -> _Rows:
    if len(rows) == 0:
        return np.zeros((2, rows.shape[1]), np.int64)
    return np.stack([rows.min(0), rows.max(0)])


def _layout(low: _Rows, high: _Rows) -> np.dtype[np.void]:
    """The widest distances wrap around, as they do again when they are added."""
    spans = (most - least for least, most in zip(low.tolist(), high.tolist(), strict=True))
    return np.dtype(
        [
            (str(column), np.min_scalar_type(span) if span < 2**32 else np.int64)
            for column, span in enumerate(spans)
            if span
        ]
    )
