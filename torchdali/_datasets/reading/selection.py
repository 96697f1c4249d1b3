"""Some samples of an index, on their way from its rows to their bytes and values."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from torchdali._datasets import cells
from torchdali._datasets.fields import DECODERS, FieldKind
from torchdali._datasets.index import Index
from torchdali._datasets.reading.handover import Handover
from torchdali._datasets.samples import Field, Samples
from torchdali._io import pieces
from torchdali._io.sources import Names, Pieces
from torchdali._io.stores.reading import Fetched, read_many
from torchdali._program.types import Piece

Mask = NDArray[np.bool_]  # For each sample, its image and then its fields.
_Numbers = NDArray[np.int64]
_Read = tuple[NDArray[np.uint8], dict[int, Exception]]


class Selection:
    def __init__(self, index: Index, indices: Sequence[int]) -> None:
        self._index = index
        self._indices = wanted = index.checked(indices)
        self._shards = index.shards_of(wanted)
        self._names = Names(index.name_of, wanted)
        found = index.cells_of(wanted)
        self._kinds, self._values = found[..., cells.KIND], found[..., cells.VALUE]
        self.has_bytes: Mask = self._kinds >= FieldKind.BYTES
        self.is_copy: Mask = found[..., cells.IS_COPY] != 0
        self.files = index.first_files[self._shards, None] + self.is_copy
        self.pieces = np.zeros((*self.files.shape, len(Piece._fields)), np.int64)
        # A cell has them in the same order, but for the size.
        self.pieces[..., : pieces.FILE_SIZE] = found[..., cells.FRAMING :]
        self.pieces[..., pieces.SIZE] += found[..., cells.LENGTH]
        self.pieces[..., pieces.FILE_SIZE : pieces.ADDRESS] = index.stamps.take(self.files, 0)
        self._fetched: list[Fetched] = []  # What the pieces point to.

    def __len__(self) -> int:
        return len(self._indices)

    @functools.cached_property
    def image_paths(self) -> list[str]:
        return list(map(self._index.paths.__getitem__, self.files[:, 0].tolist()))

    @property
    def images(self) -> _Numbers:
        return np.ascontiguousarray(self.pieces[:, 0])

    @property
    def is_remote(self) -> Mask:
        return np.asarray(self.has_bytes & self._index.is_remote[self.files])

    def ranges(self, wanted: Mask) -> tuple[_Numbers, _Numbers, _Numbers]:
        """The numbers of files, the offsets and the sizes."""
        offsets, sizes = self.pieces[..., pieces.OFFSET], self.pieces[..., pieces.SIZE]
        return self.files[wanted], offsets[wanted], sizes[wanted]

    def attach(self, wanted: Mask, fetched: Fetched) -> None:
        self.pieces[..., pieces.ADDRESS][wanted] = fetched.addresses
        self._fetched.append(fetched)

    def handed_over(self, path: str, fetched: Fetched) -> Handover:
        """Tells a worker where the bytes are. `fetched` has them all, in the file at `path`."""
        offsets, order = np.zeros(self.files.shape, np.int64), self._indices.argsort()
        offsets[self.has_bytes] = fetched.extents[:, 0]
        return Handover(path, self._indices[order], offsets[order])

    def take_over(self, handover: Handover) -> None:
        rows = handover.rows_of(self._indices)
        if (wanted := self.has_bytes & (rows >= 0)[:, None]).any():
            _, _, sizes = self.ranges(wanted)
            self.attach(wanted, handover.read(handover.offsets[rows][wanted], sizes))

    def download(self, wanted: Mask) -> None:
        """Gets those that are not in memory yet."""
        wanted = wanted & (self.pieces[..., pieces.ADDRESS] == 0)
        if wanted.any():
            self.attach(wanted, read_many(self._index.files, *self.ranges(wanted)))

    def read_fields(self) -> _Read:
        """The bytes of the fields that have any. Remote ones must have been attached."""
        rows, columns = self.has_bytes[:, 1:].nonzero()
        paths = list(map(self._index.paths.__getitem__, self.files[rows, columns + 1].tolist()))
        names = Names.among(self._names, rows)
        joined, errors = pieces.read_pieces(paths, self.pieces[rows, columns + 1], names)
        return joined, {int(rows[place]): error for place, error in errors.items()}

    def read_image(self, row: int) -> NDArray[np.uint8]:
        piece = self.pieces[row, :1]
        if self._index.is_remote[self.files[row, 0]] and not piece[0, pieces.ADDRESS]:
            alone = Selection(self._index, [self._indices[row]])  # A cache was to have it.
            alone.download(alone.is_remote)
            return alone.read_image(0)
        names = Names.among(self._names, np.array([row]))
        data, errors = pieces.read_pieces([self.image_paths[row]], piece, names)
        if errors:
            raise errors.pop(0)
        return data

    def samples(self, read: _Read | None = None) -> Samples:
        """The samples, with their fields decoded.

        `read` is the result of `read_fields`, if another thread has called that.
        """
        sources = Pieces(self.image_paths, self.images, self._names, self.read_image)
        if self.has_bytes[:, 0].all() and not self._kinds[:, 1:].any():  # FieldKind.INT is zero.
            return Samples(sources, list(self._values[:, 1:].T.copy()), {})
        return Samples(sources, *self._decode(*(read or self.read_fields())))

    def _decode(
        self, joined: NDArray[np.uint8], errors: dict[int, Exception]
    ) -> tuple[list[Field], dict[int, Exception]]:
        for row, column in np.argwhere(self._kinds == FieldKind.FLAWED)[::-1].tolist():
            flaw = self._index.flaw(self._shards[row], self._values[row, column])
            errors[row] = pieces.damaged(self._names[row], flaw)
        lengths = self.pieces[:, 1:, pieces.LENGTH]
        ends, data = lengths.cumsum().reshape(lengths.shape), joined.tobytes()
        fields: list[Field] = []
        for column, name in enumerate(self._index.columns.fields):
            kinds, numbers = self._kinds[:, column + 1], self._values[:, column + 1].copy()
            if np.isin(kinds, (FieldKind.INT, FieldKind.FLAWED)).all():
                fields.append(numbers)
                continue
            values: list[object] = numbers.view(np.float64).tolist()
            places = np.stack([kinds, numbers, ends[:, column], lengths[:, column]], 1).tolist()
            for row, (kind, number, end, length) in enumerate(places):
                if (decode := DECODERS.get(kind)) and row not in errors:
                    try:
                        values[row] = decode(data[end - length : end])
                    except Exception as error:  # numpy's parser lets several kinds through.
                        problem = f"the sample's {name!r} cannot be decoded: {error}"
                        errors[row] = pieces.damaged(self._names[row], problem)
                elif kind != FieldKind.FLOAT:
                    values[row] = bool(number) if kind == FieldKind.BOOL else number
            fields.append(values)
        return fields, errors
