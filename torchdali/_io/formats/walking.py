"""Lists the records of one TFRecord, RecordIO or tar file: local or remote, compressed or not."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchdali._io.formats.compressed import compression_of, unpacked_copy
from torchdali._io.formats.record_files import Failure, FileSet, Listing, walk_window
from torchdali._io.stores.objects import Object
from torchdali._io.stores.reading import open_object, read
from torchdali._io.stores.urls import is_url
from torchdali._program.types import RecordFormat

_RECORDS_AT_ONCE = 4096  # Between these, Python sees Ctrl-C and a progress bar moves.
_HEAD_BYTES = 512
_WINDOW_BYTES = 8 << 20
_WORDS = {
    "tfrecord": RecordFormat.TFRECORD,
    ".tar": RecordFormat.WEBDATASET,
    ".tgz": RecordFormat.WEBDATASET,
    ".rec": RecordFormat.RECORDIO,
}


class Run(NamedTuple):
    """Consecutive records of one file."""

    listing: Listing
    end: int  # Where the next starts.
    # If their contents were read too: a part of the file that holds them, and its offset.
    window: NDArray[np.uint8] | None = None
    start: int = 0


class UnknownFormat(ValueError):
    pass


class RecordFile:
    """One file of records.

    If no format is given, it is told from the first record or, if that is damaged, from the name.
    """

    def __init__(
        self, file: Object, format: RecordFormat | None = None, index_name: str = ""
    ) -> None:
        self.name = str(file)
        self.plain = file  # Where the records can be read at their offsets.
        self._index_name = index_name
        candidates = list(RecordFormat) if format is None else [format]
        head = head_of(file)
        found = self._format_of(head, candidates)
        if found is None and (compression := compression_of(head.tobytes())):
            self.plain = unpacked_copy(file, compression)
            found = self._format_of(head_of(self.plain), candidates)
        named = (kind for word, kind in _WORDS.items() if word in os.path.basename(self.name))
        empty = RecordFormat.TFRECORD if file.size == 0 else None
        known = [kind for kind in (format, found, *named, empty) if kind is not None]
        if not known:
            raise UnknownFormat(f"{self.name} does not start as a TFRecord, RecordIO or tar file")
        self.format: RecordFormat = known[0]

    @property
    def size(self) -> int:
        return self.plain.size

    def _format_of(
        self, head: NDArray[np.uint8], candidates: list[RecordFormat]
    ) -> RecordFormat | None:
        for format in candidates if len(head) else ():
            try:
                walk_window(format, head, self.size, 0, 1)
            except Failure:
                continue
            return format
        return None

    def walk(self, offset: int = 0, most: int = _RECORDS_AT_ONCE) -> Iterator[Run]:
        """Lists the records from an offset on. Of a local file it reads only their headers."""
        if is_url(self.plain.url):
            yield from self.read_through(offset, most)
            return
        native = FileSet(self.format, [self.plain.url])
        while True:
            try:
                listing, offset = native.walk(0, offset, most)
            except Failure as failure:
                raise self.error(failure.place, failure) from None
            yield Run(listing, offset)
            if offset >= self.size or not len(listing.extents):
                return

    def read_through(self, offset: int = 0, most: int = _RECORDS_AT_ONCE) -> Iterator[Run]:
        """Lists the records from an offset on, and gives each run's contents too."""
        window = np.empty(0, np.uint8)
        with open_object(self.plain) as stream:
            stream.seek(offset)

            def grown(size: int) -> NDArray[np.uint8]:
                size = min(size, self.size - offset)
                if size <= len(window):
                    return window
                larger = np.empty(size, np.uint8)
                larger[: len(window)] = window
                if stream.readinto(larger[len(window) :]) != size - len(window):  # type: ignore[attr-defined]
                    raise self.error(offset, "the file has shrunk while it was read")
                return larger

            window = grown(_WINDOW_BYTES)
            while True:
                try:
                    listing, end = walk_window(self.format, window, self.size, offset, most)
                except Failure as failure:
                    raise self.error(failure.place, failure) from None
                if end == offset and len(window) < self.size - offset:
                    window = grown(2 * len(window))
                    continue
                window = grown(end - offset)
                yield Run(listing, end, window, offset)
                if end >= self.size:
                    return
                window, offset = window[end - offset :], end
                if len(listing.extents) < most:
                    window = grown(_WINDOW_BYTES)

    def cut_off(self, offset: int) -> Exception:
        return self.error(offset, f"the file is cut off; it ends at offset {self.size}")

    def error(self, offset: int, problem: Failure | str) -> Exception:
        if isinstance(problem, Failure) and (number := problem.error_number):
            return OSError(number, f"{os.strerror(number)} at offset {offset}", self.name)
        message = f"{self.name} at offset {offset}: {problem}"
        if self._index_name:
            message += f" (the file is damaged, or {self._index_name} is not its index)"
        return ValueError(message)


def head_of(file: Object) -> NDArray[np.uint8]:
    return read(file, 0, min(file.size, _HEAD_BYTES))
