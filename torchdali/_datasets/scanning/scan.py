"""What is found in one shard, whatever its format."""

from collections.abc import Callable, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from torchdali._datasets import cells
from torchdali._datasets.cells import Cells
from torchdali._datasets.fields import FieldKind, kind_of_bytes, parse_int
from torchdali._program.types import Framing

DEFAULT_IMAGE = "jpg"
KEY = "__key__"
_LARGEST_RECORD = 1 << 32  # As in csrc/records/pieces.cpp.


class Columns(NamedTuple):
    """The names that the user gave. Each may list alternatives, with `;` between them."""

    image: str
    fields: tuple[str, ...]


class Scan:
    """Collects one shard's rows. `advance` is told how much of the shard is done, from 0 to 1."""

    def __init__(
        self,
        name: str,
        columns: Columns,
        open_copies: Callable[[], BinaryIO],
        advance: Callable[[float], object],
    ) -> None:
        self.name, self.columns, self.advance = name, columns, advance
        self.flaws: dict[str, int] = {}  # Why samples are bad, with a number for each reason.
        self.warnings: list[str] = []
        self._open_copies = open_copies
        self._copies: BinaryIO | None = None
        self._parts = [np.empty((0, 1 + len(columns.fields), cells.WIDTH), np.int64)]

    @property
    def has_copies(self) -> bool:
        return self._copies is not None

    def add(self, columns: Sequence[Cells]) -> None:
        """Adds samples, given the images' cells and each field's."""
        self._parts.append(np.stack(columns, 1))

    def flawed(self, reason: str) -> Cells:
        return cells.numbers(FieldKind.FLAWED, self.flaws.setdefault(reason, len(self.flaws)))

    def lacking(self, name: str) -> Cells:
        return self.flawed(f"the sample has no {name!r}")

    def copied(self, kind: FieldKind, values: Sequence[bytes]) -> Cells:
        """Stores values that cannot be read in place beside the index, and returns their cells."""
        lengths = np.array(list(map(len, values)), np.int64)
        self._copies = self._copies or self._open_copies()
        offsets = self._copies.tell() + lengths.cumsum() - lengths
        self._copies.writelines(values)
        return cells.located(kind, Framing.BARE, offsets, lengths, 0, lengths, is_copy=True)

    def integers(self, name: str, texts: Sequence[bytes]) -> Cells:
        values = list(map(parse_int, texts))
        found = cells.numbers(FieldKind.INT, [value or 0 for value in values])
        if None in values:
            reason = f"the sample's {name!r} is not an integer in decimal digits"
            found[[value is None for value in values]] = self.flawed(reason)
        return found

    def by_convention(self, name: str, values: Sequence[bytes]) -> Cells:
        kind = kind_of_bytes(name)
        return self.integers(name, values) if kind == FieldKind.INT else self.copied(kind, values)

    def leave_out(self, count: int, first: str) -> None:
        if count:
            self.warnings.append(
                f"{self.name} has {count:,} entries without an image {self.columns.image!r}, which "
                f"are not samples. The first is {first}."
            )

    def finish(self, contents: str) -> Cells:
        """The rows. `contents` tells the user what the shard has instead of what was asked for."""
        rows = np.concatenate(self._parts)
        reach = rows[..., cells.LENGTH] + rows[..., [cells.EXCESS, cells.START]].max(-1)
        if (is_too_large := reach >= _LARGEST_RECORD).any():
            rows[is_too_large] = self.flawed("the sample has a record of 4 GiB or more")
        is_flawed = rows[..., cells.KIND] == FieldKind.FLAWED
        if is_flawed.any():
            reasons, is_bad = list(self.flaws), is_flawed.any(1)
            if is_flawed.all(0).any() and len(rows) > 1:
                reason = reasons[rows[0, is_flawed.all(0).argmax(), cells.VALUE]]
                raise ValueError(f"no sample of {self.name} can be read: {reason}; {contents}")
            row, column = np.argwhere(is_flawed)[0]
            self.warnings.append(
                f"{self.name} has {is_bad.sum():,} bad samples, which raise an error unless the "
                f"loader has on_error. The first is sample {row}: "
                f"{reasons[rows[row, column, cells.VALUE]]}."
            )
        return rows
