"""What the formats of records share: listing the files, reading batches, and errors."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from torchdali._dali.data.array_types import IntArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.files import Files
from torchdali._dali.data.op_context import op_context
from torchdali._io.formats.record_files import (
    TAR_HEADER_BYTES,
    Failure,
    FileSet,
    Listing,
    Loaded,
    Reading,
    gather,
    join_listings,
    memory_for,
    parse_index,
)
from torchdali._io.formats.walking import RecordFile
from torchdali._io.patterns import expand_names, find_files
from torchdali._io.sources import Bundle, Names
from torchdali._io.stores.reading import read_bytes, read_many
from torchdali._io.stores.urls import is_url, redact
from torchdali._program.types import RecordFormat
from torchdali._runtime.threads import Threads

_Result = TypeVar("_Result")
_LISTING_THREADS = 8  # They mostly wait for storage.


class RecordFiles:
    """Files of one format, and their indexes if they have any. With `may_share_index`, one index
    may be given for all files."""

    def __init__(
        self,
        format: RecordFormat,
        patterns: Sequence[str],
        index_patterns: Sequence[str] | None = None,
        features: Sequence[str] = (),
        may_share_index: bool = False,
    ) -> None:
        if not patterns:
            raise ValueError("the list of files is empty")
        found, indexes = find_files(patterns), expand_names(index_patterns or ())
        self.shares_index = may_share_index and len(indexes) == 1
        self.index_paths = indexes * len(found) if self.shares_index else indexes
        if indexes and len(self.index_paths) != len(found):
            raise ValueError(f"there are {len(indexes)} indexes for {len(found)} files")
        self.format = format
        self.paths = list(map(str, found))
        self._index_names = list(map(redact, self.index_paths)) or [""] * len(found)
        self.files = self.map(lambda k: RecordFile(found[k], format, self._index_names[k]))
        self._plain = [file.plain for file in self.files]
        self._is_remote = any(is_url(file.url) for file in self._plain)
        local = [] if self._is_remote else [file.url for file in self._plain]
        self._native = FileSet(format, local, features)

    def map(self, work: Callable[[int], _Result]) -> list[_Result]:
        """The result for each file's number."""
        if len(self.paths) == 1:
            return [work(0)]
        return Threads(_LISTING_THREADS, "torchdali-listing").map(work, range(len(self.paths)))

    def read_index(self, file: int) -> Listing:
        text = np.frombuffer(bytearray(read_bytes(self.index_paths[file])), np.uint8)
        try:
            return parse_index(self.format, text)
        except Failure as failure:
            raise ValueError(
                f"{self._index_names[file]}, line {failure.place}: {failure}; it should be the "
                f"index of {self.paths[file]}"
            ) from None

    def listing(self, file: int) -> Listing:
        """Lists a file's records from its index, if that has sizes, or else from the file."""
        if not self.index_paths:
            return join_listings([run.listing for run in self.files[file].walk()])
        listing = self.read_index(file)
        offsets, sizes = listing.extents.T
        if (beyond := offsets + sizes > self.files[file].size).any():
            raise self.files[file].cut_off(int(offsets[beyond.argmax()]))
        return listing

    def note_index_end(self, file: int, end: int) -> None:
        """An index may choose among the records, but one that stops early is more likely stale."""
        if self.index_paths and end < (size := self.files[file].size):
            warnings.warn(
                f"the index {self._index_names[file]} lists no record of {self.paths[file]} from "
                f"offset {end} on, although the file has {size} bytes",
                stacklevel=1,
            )

    def prepare(
        self, files: NDArray[np.int64], extents: NDArray[np.int64]
    ) -> tuple[Callable[[], None], Reading]:
        """A call that reads the records, and the reading that then has them."""
        pool, pinned = op_context().pool, op_context().uses_cuda
        if not self._is_remote:
            reading = self._native.prepare(pool, files, extents, pinned)
            return reading.run, reading
        header = TAR_HEADER_BYTES if self.format == RecordFormat.WEBDATASET else 0
        offsets, sizes = extents.T  # By output, and then by row: the order in memory.
        exists = offsets >= header
        ranges = np.broadcast_to(files, exists.shape), offsets - header, sizes + header
        wanted = [column[exists] for column in ranges]
        placed = np.zeros(extents.shape, np.int64)
        placed.T[0][exists], placed.T[1] = wanted[2].cumsum() - sizes[exists], sizes
        reading = self._native.prepare_parsing(pool, memory_for(extents, pinned), placed)
        return functools.partial(self._download, wanted, reading), reading

    def _download(self, wanted: Sequence[NDArray[np.int64]], reading: Reading) -> None:
        if len(wanted[0]):
            fetched = read_many(self._plain, *wanted)
            gather(fetched.memory, fetched.extents, reading.memory)
        reading.run()


class Records:
    """A data set, as the extents of each file's samples: [sample, part, 2]."""

    def __init__(self, files: RecordFiles, extents: Sequence[NDArray[np.int64]]) -> None:
        self._files = files
        self.extents = np.concatenate(extents)
        self.file_ends = np.cumsum(list(map(len, extents)))

    def __len__(self) -> int:
        return len(self.extents)

    @overload
    def file_of(self, indices: int) -> np.intp: ...
    @overload
    def file_of(self, indices: IntArray) -> IntArray: ...
    def file_of(self, indices: IntArray | int) -> IntArray | np.intp:
        return self.file_ends.searchsorted(indices, "right")

    def place_of(self, index: int) -> tuple[str, int]:
        return self._files.paths[self.file_of(index)], int(self.extents[index, 0, 0])

    def source_info(self, index: int) -> str:
        return "{} at index {}".format(*self.place_of(index))  # DALI's word for the offset.

    def prepare(
        self, indices: NDArray[np.int64]
    ) -> tuple[Callable[[], None], Callable[[], tuple[Batch, ...]]]:
        """A call that reads the samples, and one that then gives the outputs."""
        files, extents = self.file_of(indices), self.extents.take(indices, 0)
        read, reading = self._files.prepare(files, extents)

        def finish() -> "tuple[Batch, ...]":
            try:
                loaded = reading.loaded()
            except Failure as failure:
                row, part = divmod(failure.place, extents.shape[1])
                raise self._files.files[files[row]].error(extents[row, part, 0], failure) from None
            return self.outputs(loaded, indices)

        return read, finish

    def outputs(self, loaded: Loaded, indices: IntArray) -> tuple[Batch, ...]:
        raise NotImplementedError


def payloads_of(loaded: Loaded, output: int, names: Names) -> Files:
    extents = loaded.fields[output, :, :2].copy()
    return Files(Bundle(loaded.memory.numpy(), extents, names, loaded.memory))
