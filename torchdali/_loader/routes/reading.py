"""Gets the compiled route's samples: their paths or bytes, and their fields."""

import os
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from torchdali._datasets.image_files import ImageFiles
from torchdali._datasets.image_shards import ImageShards
from torchdali._datasets.reading.file_reader import FileReader
from torchdali._datasets.reading.shard_reader import ShardReader
from torchdali._datasets.samples import PendingSamples, Samples, rearranged, without_waiting
from torchdali._datasets.video_clips import VideoClips
from torchdali._io.caching import FileCache
from torchdali._io.stores.messages import DiskCache
from torchdali._loader.compile.datasets import CompiledDataset

MOST_SAMPLES_AHEAD = 1 << 21  # However small their files are.
_Reader = FileReader[Any] | ShardReader
_Asked = tuple[PendingSamples, list[int], list[object]]  # With the owners and the keys.


class Found(NamedTuple):
    samples: Samples
    owners: list[int]  # The number of each one's innermost dataset.
    keys: Sequence[Any]  # What that dataset calls it.


class Wanted:
    """A batch of the sampler's. An error waits for the batch's turn."""

    def __init__(self, indices: list[int], ask: Callable[[], _Asked]) -> None:
        self.indices, self._ask = indices, ask
        self._state: _Asked | Exception | None = None
        self._found: Found | None = None

    def start(self) -> None:
        try:
            self._state = self._ask()
        except Exception as error:
            self._state = error

    def done(self) -> bool:
        try:
            return not isinstance(self._state, tuple) or self._state[0].done()
        except Exception as error:
            self._state = error
            return True

    def result(self) -> Found:
        state, self._state = self._state, None
        if self._found is None:
            try:
                if isinstance(state, Exception):
                    raise state
                request, owners, keys = state or self._ask()
            finally:
                del state  # An error refers to this frame.
            self._found = Found(request.result(), owners, keys)
        return self._found


class Readers:
    """An epoch's readers: one for all folders, and one for each other dataset."""

    def __init__(
        self, dataset: CompiledDataset, cache: FileCache | None, disk_cache: DiskCache | None
    ) -> None:
        self._dataset = dataset
        self._readers = [_reader_of(origin, cache, disk_cache) for origin in dataset.origins]
        self.reads_ahead = any(reader.reads_ahead for reader in self._readers)

    @property
    def wants_more(self) -> bool:
        """Whether the sampler should run further ahead than it otherwise would."""
        wishes = [reader.wants_more for reader in self._readers if reader.has_budget]
        return bool(wishes) and all(wishes)

    def want(self, indices: list[int]) -> Wanted:
        """Asks for a batch.

        With nothing to read ahead, the dataset is first looked at in the batch's turn.
        """
        wanted = Wanted(indices, lambda: self._ask(indices, lambda own, keys: own.request(keys)))
        if self.reads_ahead and indices:
            wanted.start()
        return wanted

    def fetch(self, indices: list[int]) -> Found:
        """Gets these samples at once, outside the order of the read-ahead."""
        request, owners, keys = self._ask(
            indices, lambda own, keys: without_waiting(lambda: own.fetch(keys))
        )
        return Found(request.result(), owners, keys)

    def finish(self) -> None:
        for reader in self._readers:
            reader.finish()

    def close(self) -> None:
        for reader in self._readers:
            reader.close()

    def _ask(
        self, indices: list[int], ask: Callable[[_Reader, list[Any]], PendingSamples]
    ) -> _Asked:
        keys, owners = self._dataset.gather(indices)
        if len(self._readers) == 1:
            return ask(self._readers[0], keys), owners, keys
        numbers = np.array(self._dataset.origin_numbers)[owners]
        requests = [
            ask(self._readers[number], list(map(keys.__getitem__, rows.tolist())))
            for number in np.unique(numbers).tolist()
            for rows in (numbers == number).nonzero()
        ]
        places = numbers.argsort(kind="stable").argsort()
        joined = PendingSamples(
            lambda: all(request.done() for request in requests),
            lambda: rearranged([request.result() for request in requests], places),
        )
        return joined, owners, keys


def _reader_of(
    origin: ImageFiles | ImageShards | None, cache: FileCache | None, disk_cache: DiskCache | None
) -> _Reader:
    if isinstance(origin, ImageShards):
        return ShardReader(origin, cache, disk_cache)
    if origin is None:
        return FileReader(_listed_in_folders, False, cache, disk_cache)
    if isinstance(origin, VideoClips) and origin._contents:
        return FileReader(origin._listed, False, None, None)
    return FileReader(origin._listed, origin._has_urls, cache, disk_cache)


def _listed_in_folders(entries: Sequence[Sequence[object]]) -> Samples:
    paths, targets = (list(map(itemgetter(field), entries)) for field in (0, 1))
    if set(map(type, paths)) != {str}:
        paths = list(map(os.fsdecode, paths))
    return Samples(paths, [targets], {})
