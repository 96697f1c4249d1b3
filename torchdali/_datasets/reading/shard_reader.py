"""Gets the samples of shards ready for the engine, ahead of their turn."""

from collections.abc import Sequence

from torchdali._datasets.image_shards import ImageShards
from torchdali._datasets.reading.selection import Selection
from torchdali._datasets.samples import PendingSamples, Samples, without_waiting
from torchdali._io.caching import FileCache
from torchdali._io.stores.messages import DiskCache
from torchdali._io.stores.read_ahead import MEMORY_BUDGET, ReadAhead
from torchdali._runtime.threads import Threads

_FIELD_THREADS = 8  # Each reads the fields of one batch, and holds the GIL for just a moment.


class ShardReader:
    """Reads one dataset's shards for one epoch.

    The engine itself reads the images of local shards, unless those are read in blocks or through
    the disk cache.
    """

    def __init__(
        self, dataset: ImageShards, cache: FileCache | None, disk_cache: DiskCache | None
    ) -> None:
        self._dataset, self._index, self._cache = dataset, dataset._index, cache
        self._ahead = None
        if dataset._shuffle_bytes or disk_cache:
            budget = dataset._shuffle_bytes or MEMORY_BUDGET
            self._ahead = ReadAhead(self._index.files, budget, disk_cache)
        self.has_budget = self._ahead is not None
        self.reads_ahead = self.has_budget or self._index.has_bytes_in_fields
        self._threads = Threads(_FIELD_THREADS, "torchdali-fields")
        self._is_reading = True  # Whether the last batch had an image that the cache has not.

    @property
    def wants_more(self) -> bool:
        return self._ahead is not None and self._is_reading and self._ahead.wants_more

    def request(self, indices: Sequence[int]) -> PendingSamples:
        selection = Selection(self._index, indices)
        if self._ahead is not None:
            return self._through_blocks(selection, self._ahead)
        if not self._index.has_bytes_in_fields:
            return without_waiting(selection.samples)
        task = self._threads.submit(selection.read_fields)
        return PendingSamples(task.done, lambda: selection.samples(task.result()))

    def _through_blocks(self, selection: Selection, ahead: ReadAhead) -> PendingSamples:
        wanted = selection.has_bytes.copy()
        if self._cache:
            # Without the images between them, fields would take a request each.
            has_fields = (wanted & ~selection.is_copy)[:, 1:].any(1)
            wanted[:, 0] &= has_fields | ~self._cache.has(selection.image_paths, selection.images)
        self._is_reading = bool(wanted[:, 0].any())
        if not wanted.any():
            return without_waiting(selection.samples)
        ticket = ahead.add(*selection.ranges(wanted))

        def result() -> Samples:
            selection.attach(wanted, ticket.result())
            return selection.samples()

        return PendingSamples(ticket.done, result)

    def fetch(self, indices: Sequence[int]) -> Samples:
        """Gets these samples at once, outside the order of the read-ahead."""
        return self._dataset._fetch(indices)

    def finish(self) -> None:
        if self._ahead:
            self._ahead.finish()

    def close(self) -> None:
        if self._ahead:
            self._ahead.close()
