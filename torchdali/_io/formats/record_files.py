"""The native side of TFRecord, RecordIO and tar files: csrc/records/reading.h."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._io.blocking_pool import BlockingPool
from torchdali._io.sources import pack_paths
from torchdali._program.types import ListType as ListType
from torchdali._program.types import Range, RecordField, RecordFormat, TarMember
from torchdali._runtime.finalizers import when_dropped
from torchdali._runtime.memory import NOTHING, host_buffer
from torchdali._runtime.native import ops

TAR_HEADER_BYTES = 512
_IN_MEMORY = -1  # In place of a file's number.


class Failure(Exception):
    """An error from the native parser.

    `place` is an offset, a line of an index, or the number of one of a batch's extents.
    """

    def __init__(self, problem: str, error_number: int, place: int) -> None:
        super().__init__(problem)
        self.error_number = error_number
        self.place = place


class Listing(NamedTuple):
    extents: NDArray[np.int64]  # Offset and size.
    members: NDArray[np.int64]  # For a tar, a TarMember for each extent.
    names: bytes  # Each ends in a zero byte.
    extensions: list[str]
    is_unclosed: bool = False  # A tar that ends after a whole member, without its end marker.
    has_links: bool = False  # A tar's links are not listed.

    @property
    def samples(self) -> int:
        """The number of samples in a tar file."""
        return int(self.members[:, 0].max(initial=-1)) + 1


class Loaded(NamedTuple):
    memory: torch.Tensor
    fields: NDArray[np.int64]  # A RecordField for each output and row.
    numbers: list[torch.Tensor]  # For each output, as bytes.


_Outcome = tuple[list[torch.Tensor], str, int, int]  # The arrays, and then a Failure's arguments.


def _checked(outcome: _Outcome) -> list[torch.Tensor]:
    if outcome[1]:
        raise Failure(*outcome[1:])
    return outcome[0]


def _listing(outcome: _Outcome) -> Listing:
    extents, members, names, extensions, *flags = (array.numpy() for array in _checked(outcome))
    return Listing(
        extents.view(np.int64).reshape(-1, len(Range._fields)),
        members.view(np.int64).reshape(-1, len(TarMember._fields)),
        names.tobytes(),
        os.fsdecode(extensions.tobytes()).split("\0")[:-1],
        *(bool(flag[0]) for flag in flags),
    )


def join_listings(listings: Sequence[Listing]) -> Listing:
    """One listing of a file, from those of its runs."""
    numbers: dict[str, int] = {}
    members, samples, name_bytes = [], 0, 0
    for listing in listings:
        known = [numbers.setdefault(text, len(numbers)) for text in listing.extensions]
        part = listing.members + np.array([samples, 0, name_bytes])
        part[:, 1] = np.array(known, np.int64)[part[:, 1]]
        members.append(part)
        samples, name_bytes = samples + listing.samples, name_bytes + len(listing.names)
    return Listing(
        np.concatenate([listing.extents for listing in listings]),
        np.concatenate(members),
        b"".join(listing.names for listing in listings),
        list(numbers),
        listings[-1].is_unclosed,
        any(listing.has_links for listing in listings),
    )


def parse_index(format: RecordFormat, index: NDArray[np.uint8]) -> Listing:
    return _listing(ops().parse_record_index(int(format), torch.from_numpy(index)))


def walk_window(
    format: RecordFormat, window: NDArray[np.uint8], file_size: int, offset: int, most: int
) -> tuple[Listing, int]:
    """Like FileSet.walk, for the part of a file from `offset` on. It stops where it needs more."""
    outcome = ops().walk_records_in(int(format), torch.from_numpy(window), file_size, offset, most)
    return _listing(outcome), outcome[3]


def unpack_snappy(
    stream: NDArray[np.uint8], size: int
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The bytes, and for each element its place in the stream, its place in them, and the first
    of them that it needs."""
    result = np.empty(size, np.uint8)
    (elements,) = _checked(ops().unpack_snappy(*map(torch.from_numpy, (stream, result))))
    return result, elements.numpy().view(np.int64).reshape(-1, 3)


class FileSet:
    """Files of records, for the native reader. Some stay open until this is dropped."""

    def __init__(
        self, format: RecordFormat, paths: Sequence[str], features: Sequence[str] = ()
    ) -> None:
        self._format = int(format)
        self._features = pack_paths(features) if features else NOTHING
        self._outputs = 2 if format == RecordFormat.RECORDIO else len(features)
        absolute = [os.path.join(os.getcwd(), path) for path in paths]
        self._handle: int = ops().create_file_set(pack_paths(absolute) if paths else NOTHING)
        when_dropped(self, ops().destroy_file_set, self._handle)

    def walk(self, file: int, offset: int, most: int) -> tuple[Listing, int]:
        """About `most` records from an offset on, and the offset of the next."""
        outcome = ops().walk_records(self._format, self._handle, file, offset, most)
        return _listing(outcome), outcome[3]

    def prepare(
        self, pool: BlockingPool, files: NDArray[np.int64], extents: NDArray[np.int64], pinned: bool
    ) -> "Reading":
        """Prepares a read. `extents` is [row, part, 2]; only a tar's samples have several parts."""
        return self._reading(pool, files, extents, memory_for(extents, pinned))

    def prepare_parsing(
        self, pool: BlockingPool | None, memory: torch.Tensor, extents: NDArray[np.int64]
    ) -> "Reading":
        """Prepares to parse records that are in memory. Without a pool, this thread does it."""
        return self._reading(pool, np.full(len(extents), _IN_MEMORY), extents, memory)

    def _reading(
        self,
        pool: BlockingPool | None,
        files: NDArray[np.int64],
        extents: NDArray[np.int64],
        memory: torch.Tensor,
    ) -> "Reading":
        fields = np.empty(
            (self._outputs or extents.shape[1], len(files), len(RecordField._fields)), np.int64
        )
        asked = torch.from_numpy(files), torch.from_numpy(extents), self._features
        arguments = (
            pool._handle if pool else 0,
            self._format,
            self._handle,
            *asked,
            memory,
            torch.from_numpy(fields),
        )
        return Reading(arguments, memory, fields, (pool, self))


def memory_for(extents: NDArray[np.int64], pinned: bool) -> torch.Tensor:
    """Room for the records with their headers, and for what the decoder may read beyond them."""
    return host_buffer(ops().memory_for_records(torch.from_numpy(extents)), pinned)


@dataclass
class Reading:
    """A read of records. Only `run` takes long, and it holds the GIL for just a moment."""

    arguments: tuple[object, ...]
    memory: torch.Tensor
    fields: NDArray[np.int64]
    owners: object  # Keeps the objects behind the native handles alive.
    outcome: Any = None

    def run(self) -> None:
        self.outcome = ops().read_records(*self.arguments)

    def loaded(self) -> Loaded:
        return Loaded(self.memory, self.fields, _checked(self.outcome))


def gather(
    memory: NDArray[np.uint8], extents: NDArray[np.int64], joined: torch.Tensor | None = None
) -> torch.Tensor:
    """Pieces of the memory, end to end."""
    if joined is None:
        joined = torch.empty(int(extents[:, 1].sum()), dtype=torch.uint8, device="cpu")
    pieces = torch.from_numpy(np.ascontiguousarray(extents))
    ops().gather_bytes(torch.from_numpy(memory), pieces, joined)
    return joined


def crc32c(data: bytes, portable: bool = False) -> int:
    return int(ops().crc32c(torch.from_numpy(np.frombuffer(data, np.uint8).copy()), portable))
