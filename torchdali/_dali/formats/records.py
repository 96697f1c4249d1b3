"""What the formats of records share: listing the files, reading batches, and errors."""

import os
import stat
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from torchdali._dali.data.batch import Batch
from torchdali._dali.data.files import Files
from torchdali._dali.data.op_context import op_context
from torchdali._io.formats.record_files import Failure, FileSet, Listing, Loaded, parse_index
from torchdali._io.sources import Bundle, Names
from torchdali._program.types import RecordFormat
from torchdali._runtime.threads import Threads

_Result = TypeVar("_Result")
_LISTING_THREADS = 8  # They mostly wait for storage.
_RECORDS_AT_ONCE = 4096  # Between these, Python sees Ctrl-C and a progress bar moves.
_COMPRESSORS = {
    b"\x1f\x8b\x08": "gzip",
    b"\x78\x9c": "zlib",
    b"BZh": "bzip2",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}


def refuse_if_compressed(path: str) -> None:
    """For a file that has failed to parse: a sound one may start with the same bytes."""
    with open(path, "rb") as file:
        start = file.read(8)
    for magic, name in _COMPRESSORS.items():
        if start.startswith(magic):
            raise ValueError(
                f"{path} is compressed with {name}, so its records cannot be read at their "
                "offsets; decompress it first"
            ) from None


def size_of(path: str) -> int:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{path} is not a regular file")
    return status.st_size


class RecordFiles:
    """Files of one format, and their indexes if they have any."""

    def __init__(
        self,
        format: RecordFormat,
        paths: Sequence[str],
        index_paths: Sequence[str] | None = None,
        features: Sequence[str] = (),
    ) -> None:
        if not paths:
            raise ValueError("the list of files is empty")
        if index_paths and len(index_paths) != len(paths):
            raise ValueError(f"there are {len(index_paths)} indexes for {len(paths)} files")
        self.format = format
        self.paths = paths
        self.index_paths = index_paths
        self.sizes = list(map(size_of, paths))
        self.native = FileSet(format, paths, features)

    def map(self, work: Callable[[int], _Result]) -> list[_Result]:
        """The result for each file's number."""
        if len(self.paths) == 1:
            return [work(0)]
        return Threads(_LISTING_THREADS, "torchdali-listing").map(work, range(len(self.paths)))

    def walk(
        self, file: int, offset: int = 0, most: int = _RECORDS_AT_ONCE
    ) -> Iterator[tuple[Listing, int]]:
        """The file's records in runs, each with the offset at which it ends."""
        while True:
            try:
                listing, offset = self.native.walk(file, offset, most)
            except Failure as failure:
                raise self.error(file, failure.place, failure) from None
            yield listing, offset
            if offset >= self.sizes[file] or not len(listing.extents):
                return

    def read_index(self, file: int) -> Listing:
        assert self.index_paths
        path = self.index_paths[file]
        try:
            return parse_index(self.format, np.fromfile(path, np.uint8))
        except Failure as failure:
            raise ValueError(
                f"{path}, line {failure.place}: {failure}; it should be the index of "
                f"{self.paths[file]}"
            ) from None

    def listings(self, file: int) -> Iterator[Listing]:
        """Lists a file's records from its index, if that has sizes, or else from the file."""
        if not self.index_paths:
            yield from (listing for listing, _ in self.walk(file))
            return
        listing = self.read_index(file)
        offsets, sizes = listing.extents.T
        if (beyond := offsets + sizes > self.sizes[file]).any():
            raise self.cut_off(file, int(offsets[beyond.argmax()]))
        yield listing

    def note_index_end(self, file: int, end: int) -> None:
        """An index may choose among the records, but one that stops early is more likely stale."""
        if self.index_paths and end < self.sizes[file]:
            warnings.warn(
                f"the index {self.index_paths[file]} lists no record of {self.paths[file]} from "
                f"offset {end} on, although the file has {self.sizes[file]} bytes",
                stacklevel=1,
            )

    def cut_off(self, file: int, offset: int) -> Exception:
        return self.error(
            file, offset, f"the file is cut off; it ends at offset {self.sizes[file]}"
        )

    def error(self, file: int, offset: int, problem: Failure | str) -> Exception:
        path = self.paths[file]
        if isinstance(problem, Failure) and (number := problem.error_number):
            return OSError(number, f"{os.strerror(number)} at offset {offset}", path)
        refuse_if_compressed(path)
        message = f"{path} at offset {offset}: {problem}"
        if self.index_paths:
            message += f" (the file is damaged, or {self.index_paths[file]} is not its index)"
        return ValueError(message)


class Records:
    """A data set, as the extents of each file's samples: [sample, part, 2]."""

    def __init__(self, files: RecordFiles, extents: Sequence[NDArray[np.int64]]) -> None:
        self._files = files
        self.extents = np.concatenate(extents)
        self.file_ends = np.cumsum(list(map(len, extents)))

    def __len__(self) -> int:
        return len(self.extents)

    def file_of(self, indices: Any) -> Any:
        return self.file_ends.searchsorted(indices, "right")

    def place_of(self, index: int) -> tuple[str, int]:
        return self._files.paths[self.file_of(index)], int(self.extents[index, 0, 0])

    def source_info(self, index: int) -> str:
        return "{} at index {}".format(*self.place_of(index))  # DALI's word for the offset.

    def prepare(self, indices: NDArray[np.int64]) -> tuple[Callable[[], None], Callable[[], Any]]:
        """A call that reads the samples, and one that then gives the outputs."""
        files, extents, work = self.file_of(indices), self.extents.take(indices, 0), op_context()
        reading = self._files.native.prepare(work.pool, files, extents, work.uses_cuda)

        def finish() -> Any:
            try:
                loaded = reading.loaded()
            except Failure as failure:
                row, part = divmod(failure.place, extents.shape[1])
                raise self._files.error(files[row], extents[row, part, 0], failure) from None
            return self.outputs(loaded, indices)

        return reading.run, finish

    def outputs(self, loaded: Loaded, indices: Any) -> tuple[Batch, ...]:
        raise NotImplementedError


def payloads_of(loaded: Loaded, output: int, names: Names) -> Files:
    extents = loaded.fields[output, :, :2].copy()
    return Files(Bundle(loaded.memory.numpy(), extents, names, loaded.memory))
