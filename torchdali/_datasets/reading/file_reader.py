"""Gets whole files for the engine, where it cannot open them itself."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from torchdali._datasets.samples import PendingSamples, Samples, without_waiting
from torchdali._io import pieces
from torchdali._io.caching import FileCache
from torchdali._io.sources import Names, Pieces
from torchdali._io.stores.messages import DiskCache
from torchdali._io.stores.read_ahead import FilesAhead
from torchdali._io.stores.reading import Fetched, current_cache, read_files
from torchdali._io.stores.urls import identity, redact
from torchdali._program.types import Framing, Piece

_Key = TypeVar("_Key")


class FileReader(Generic[_Key]):
    """Reads whole files for one epoch. `listed` gives the paths and the fields of some samples."""

    def __init__(
        self,
        listed: Callable[[Sequence[_Key]], Samples],
        has_urls: bool,
        cache: FileCache | None,
        disk_cache: DiskCache | None,
    ) -> None:
        self._listed, self._cache = listed, cache
        self._ahead = FilesAhead(cache=disk_cache) if has_urls or disk_cache else None
        self.reads_ahead = self.has_budget = self._ahead is not None
        self._is_reading = True  # Whether the last batch had a file that the cache has not.

    @property
    def wants_more(self) -> bool:
        return self._ahead is not None and self._is_reading and self._ahead.wants_more

    def request(self, keys: Sequence[_Key]) -> PendingSamples:
        samples = self._listed(keys)
        if self._ahead is None:
            return without_waiting(lambda: samples)
        files = _Files(samples, self._cache)
        self._is_reading = bool(files.wanted)
        if not files.wanted:
            return without_waiting(files.samples)
        ticket = self._ahead.add(files.wanted)
        return PendingSamples(ticket.done, lambda: files.samples(ticket.result()))

    def fetch(self, keys: Sequence[_Key]) -> Samples:
        """Gets these samples at once, outside the order of the read-ahead."""
        return fetch_files(self._listed(keys), self.reads_ahead)

    def finish(self) -> None:
        if self._ahead:
            self._ahead.finish()

    def close(self) -> None:
        if self._ahead:
            self._ahead.close()


def fetch_files(samples: Samples, has_urls: bool) -> Samples:
    if not has_urls and current_cache.get() is None:
        return samples
    files = _Files(samples, None)
    return files.samples(read_files(files.wanted))


class _Files:
    def __init__(self, samples: Samples, cache: FileCache | None) -> None:
        assert isinstance(samples.sources, list)
        self._paths, self._fields = samples.sources, samples.fields
        self._keys = list(map(identity, self._paths))
        self._pieces = np.zeros((len(self._paths), len(Piece._fields)), np.int64)
        self._pieces[:, pieces.FRAMING] = Framing.BARE
        self._rows = np.arange(len(self._paths))  # Of those that are to be read.
        if cache:
            self._rows = self._rows[~cache.has(self._keys, self._pieces)]
        self.wanted = list(map(self._paths.__getitem__, self._rows.tolist()))

    def samples(self, fetched: Fetched | None = None) -> Samples:
        paths, rows, errors = self._paths, self._rows, {}
        if fetched is not None:
            self._pieces[rows, pieces.ADDRESS] = fetched.addresses
            self._pieces[rows, pieces.SIZE] = fetched.extents[:, 1]
            self._pieces[rows, pieces.LENGTH] = fetched.extents[:, 1]
            errors = {int(rows[place]): error for place, error in fetched.errors.items()}

        def read(row: int) -> NDArray[np.uint8]:
            if fetched is not None and row in rows:
                return fetched.view(int(rows.searchsorted(row)))
            return read_files([paths[row]]).view(0)  # The cache was to have it.

        names = Names(lambda row: redact(paths[row]), np.arange(len(paths)))
        return Samples(Pieces(self._keys, self._pieces, names, read), self._fields, errors)
