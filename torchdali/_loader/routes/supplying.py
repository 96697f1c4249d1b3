"""Reads shards in blocks for torch's workers, none of which sees enough batches to do so."""

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch.utils.data import DataLoader

from torchdali._datasets.image_shards import ImageShards
from torchdali._datasets.nesting import is_read_in_blocks, samples_of_shards
from torchdali._datasets.reading.handover import ForWorker, Handover, receive
from torchdali._datasets.reading.selection import Selection
from torchdali._io.stores.messages import DiskCache
from torchdali._io.stores.read_ahead import ReadAhead, Ticket
from torchdali._io.stores.reading import Fetched
from torchdali._loader.errors.bad_samples import IndexBatch
from torchdali._loader.routes.reading import MOST_SAMPLES_AHEAD
from torchdali._loader.state.progress import Progress
from torchdali._loader.state.samplers import Samplers


def can_supply(loader: DataLoader[object]) -> bool:
    """The sampler must not mind being run ahead, and the count of batches must tell which are
    done."""
    if not is_read_in_blocks(loader.dataset):
        return False
    samplers = Samplers.of(loader)
    return samplers.is_batched and samplers.draw_only_at_the_start() and loader.in_order


class _Asked(NamedTuple):
    key: str
    selection: Selection
    ticket: Ticket


class Supplier:
    """Passes the sampler's batches on, each once its bytes have arrived.

    A worker reads for itself whatever it is not handed. So an error here is dropped: if it is real,
    the worker meets it too, and raises it in its batch's turn.
    """

    def __init__(
        self,
        loader: DataLoader[object],
        items: Iterator[object],
        progress: Progress,
        disk_cache: DiskCache | None,
    ) -> None:
        self._dataset, self._has_workers = loader.dataset, loader.num_workers > 0
        self._items: Iterator[object] | None = items
        self._progress, self._disk_cache = progress, disk_cache
        self._readers: dict[str, ReadAhead] = {}
        self._waiting: deque[tuple[object, int, list[_Asked]]] = deque()  # With their lengths.
        self._samples_ahead = 0
        self._held: deque[list[Fetched]] = deque()  # For the batches that workers may be making.
        self._released = progress.delivered

    def __iter__(self) -> "Supplier":
        return self

    def __next__(self) -> object:
        while self._held and self._released < self._progress.delivered:
            self._held.popleft()
            self._released += 1
        self._sample()
        if not self._waiting:
            raise StopIteration
        item, length, asked = self._waiting.popleft()
        self._samples_ahead -= length
        handovers: dict[str, Handover] = {}
        self._held.append([])
        for key, selection, ticket in asked:
            with contextlib.suppress(OSError, ValueError):
                self._held[-1].append(fetched := ticket.result())
                handovers[key] = selection.handed_over(self._readers[key].path, fetched)
        return ForWorker(item, handovers) if self._has_workers else receive(item, handovers)

    def close(self) -> None:
        """Call it once no worker is making a batch that will be used."""
        self._items = None
        self._waiting.clear()
        self._held.clear()
        while self._readers:
            self._readers.popitem()[1].close()

    def _sample(self) -> None:
        while self._items is not None and (not self._waiting or self._wants_more()):
            try:
                item = next(self._items)
            except StopIteration:
                self._items = None
                for reader in self._readers.values():
                    reader.finish()
                return
            indices, asked = item.indices if isinstance(item, IndexBatch) else item, []
            with contextlib.suppress(LookupError, TypeError, ValueError):
                asked = self._ask(np.array(indices, np.int64))
            length = max(sum(len(own.selection) for own in asked), 1)
            self._waiting.append((item, length, asked))
            self._samples_ahead += length

    def _wants_more(self) -> bool:
        wishes = [reader.wants_more for reader in self._readers.values()]
        return bool(wishes) and all(wishes) and self._samples_ahead < MOST_SAMPLES_AHEAD

    def _ask(self, indices: np.ndarray) -> list[_Asked]:
        by_index: dict[str, tuple[ImageShards, list[np.ndarray]]] = {}
        for shards, samples in samples_of_shards(self._dataset, indices):
            by_index.setdefault(shards._index.key, (shards, []))[1].append(samples)
        asked = []
        for key, (shards, parts) in by_index.items():
            if (budget := shards._shuffle_bytes) is None:
                continue
            if key not in self._readers:
                self._readers[key] = ReadAhead(shards._index.files, budget, self._disk_cache)
            selection = Selection(shards._index, np.concatenate(parts).tolist())
            if selection.has_bytes.any():
                ticket = self._readers[key].add(*selection.ranges(selection.has_bytes))
                asked.append(_Asked(key, selection, ticket))
        return asked
