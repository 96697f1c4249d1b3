"""Reads that wait for their bytes. Any thread and any forked process may call them."""

import contextlib
import contextvars
import errno
import io
import os
from collections.abc import Iterator, Sequence
from typing import BinaryIO, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from torchdali._io.read_errors import status_of_errno, with_status
from torchdali._io.stores import local_files
from torchdali._io.stores.jobs import Job, error_of
from torchdali._io.stores.memory import Fetched as Fetched
from torchdali._io.stores.memory import MemoryFile
from torchdali._io.stores.merging import Column, Ranges, merge
from torchdali._io.stores.messages import (
    READ_BYTES,
    DiskCache,
    Failure,
    Object,
    ReadFiles,
    ReadRanges,
)
from torchdali._io.stores.urls import absolute, is_url
from torchdali._program.types import ReadStatus

# That of the loader for which a dataset's code is running.
current_cache = contextvars.ContextVar[DiskCache | None]("current_cache", default=None)
_LEAST_AHEAD_BYTES = 256 << 10
_MOST_AHEAD_BYTES = 8 * READ_BYTES


@contextlib.contextmanager
def using_cache(cache: DiskCache | None) -> Iterator[None]:
    token = current_cache.set(cache)
    try:
        yield
    finally:
        current_cache.reset(token)


def read_bytes(path: str) -> bytes:
    if _is_direct(path):
        return local_files.read_file(path)[0]
    return read_files([path]).view(0).tobytes()


def read_files(paths: Sequence[str]) -> Fetched:
    if not all(map(_is_direct, paths)):
        return FilesRead(paths, current_cache.get()).result()
    contents, errors = [], dict[int, Exception]()
    for row, path in enumerate(paths):
        try:
            contents.append(read_bytes(path))
        except OSError as error:
            if not _is_of_one_file(error.errno or 0):
                raise
            contents.append(b"")
            errors[row] = error.with_traceback(None)
    sizes = np.array(list(map(len, contents)), np.int64)
    return Fetched(_joined(contents), np.stack([sizes.cumsum() - sizes, sizes], 1), errors)


def read(found: Object, offset: int, size: int) -> NDArray[np.uint8]:
    return read_many([found], [0], [offset], [size]).view(0)


def read_many(
    objects: Sequence[Object], numbers: ArrayLike, offsets: ArrayLike, sizes: ArrayLike
) -> Fetched:
    ranges = Ranges(*(np.asarray(column, np.int64) for column in (numbers, offsets, sizes)))
    if not len(ranges.sizes):
        return Fetched(_joined([]), np.empty((0, 2), np.int64), {})
    reads, holders = merge(ranges)
    places = reads.sizes.cumsum() - reads.sizes
    request = request_for(objects, reads, places, current_cache.get())
    if all(_is_direct(found.url) for found in request.objects.values()):
        try:
            pieces = [local_files.read_range(objects[k], at, n) for k, at, n, _ in request.reads]
        except OSError as error:  # The file was there when it was looked up.
            with_status(error, ReadStatus.TRANSIENT)
            raise
        memory = _joined(pieces)
    else:
        file = MemoryFile()
        Job(request, file).result()
        memory = file.contents()
    starts = (places - reads.offsets)[holders] + ranges.offsets
    return Fetched(memory, np.stack([starts, ranges.sizes], 1), {})


def request_for(
    objects: Sequence[Object], reads: Ranges, places: Column, cache: DiskCache | None
) -> ReadRanges:
    rows = np.stack([*reads, places], 1).tolist()
    used = {k: objects[k]._replace(url=absolute(objects[k].url)) for k in {row[0] for row in rows}}
    for number, offset, size, _ in rows:
        if min(offset, size) < 0 or offset + size > used[number].size:
            raise ValueError(
                f"{objects[number]} is cut off: it ends at offset {used[number].size}, but "
                f"{size} bytes are wanted from offset {offset}"
            )
    return ReadRanges(used, rows, cache)


class FilesRead:
    """Whole files on their way."""

    def __init__(
        self, paths: Sequence[str], cache: DiskCache | None, ahead_in: int | None = None
    ) -> None:
        self._file = MemoryFile()
        request = ReadFiles(list(map(absolute, paths)), cache)
        self._job = Job(request, self._file, ahead_in)

    def done(self) -> bool:
        return self._job.done()

    def result(self, deadline: float | None = None) -> Fetched:
        results, errors = self._job.result(deadline), dict[int, Exception]()
        if Failure in set(map(type, results)):
            errors = _errors_in(results)
            results = [(0, 0) if row in errors else extent for row, extent in enumerate(results)]
        return Fetched(self._file.contents(), np.array(results, np.int64).reshape(-1, 2), errors)


def _errors_in(results: list[object]) -> dict[int, Exception]:
    errors: dict[int, Exception] = {}
    for row, failure in enumerate(results):
        if isinstance(failure, Failure):
            if not (is_url(failure.name) or _is_of_one_file(failure.number)):
                raise OSError(failure.number, failure.text, failure.name)
            errors[row] = error_of(failure)
    return errors


def _is_of_one_file(number: int) -> bool:
    """A local file's errors mean what they mean to the engine. ENXIO is for an irregular one."""
    bad = ReadStatus.MISSING, ReadStatus.DAMAGED
    return number == errno.ENXIO or status_of_errno(number) in bad


def _is_direct(path: str) -> bool:
    return not is_url(path) and current_cache.get() is None


def _joined(pieces: list[bytes]) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray().join(pieces), np.uint8)


def open_path(path: str) -> BinaryIO:
    """Opens a path or a URL. A remote file is first downloaded whole."""
    return io.BytesIO(read_bytes(path)) if is_url(path) else open(path, "rb")


def open_object(found: Object) -> BinaryIO:
    """A seekable file."""
    if not is_url(found.url):
        return open(found.url, "rb")
    return cast(BinaryIO, io.BufferedReader(_RemoteFile(found)))


class _RemoteFile(io.RawIOBase):
    """While it is read forwards, each window is twice as large as the one before."""

    def __init__(self, found: Object) -> None:
        self.name = str(found)
        self._object = found
        self._position = self._start = 0
        self._window: NDArray[np.uint8] = np.empty(0, np.uint8)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._object.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), self.name)
        self._position = position
        return position

    def readall(self) -> bytes:
        return self.read(max(self._object.size - self._position, 0)) or b""

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        left, at = self._object.size - self._position, self._position - self._start
        if left <= 0:
            return 0
        wanted = min(len(buffer), left)
        if not 0 <= at <= len(self._window) - wanted:
            ahead = 2 * len(self._window) if 0 <= at <= 2 * len(self._window) else 0
            size = max(wanted, _LEAST_AHEAD_BYTES, min(ahead, _MOST_AHEAD_BYTES))
            self._window = read(self._object, self._position, min(size, left))
            self._start, at = self._position, 0
        buffer[:wanted] = self._window[at : at + wanted].data
        self._position += wanted
        return wanted
