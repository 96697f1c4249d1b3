"""Sets up torch's own iterator, for the stock and traced routes."""

import contextlib
import copy
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from torchdali._compat import torch_names
from torchdali._compat.torch_workers import start_iterator
from torchdali._datasets.reading.handover import receiving
from torchdali._io.stores.messages import DiskCache
from torchdali._io.stores.reading import current_cache, using_cache
from torchdali._loader.errors import bad_samples
from torchdali._loader.errors.bad_samples import (
    BadSample,
    ForgivingDataset,
    ShowUsersDataset,
    SoundSamples,
)
from torchdali._loader.options import Options
from torchdali._loader.routes.sample_count import samples_in
from torchdali._loader.routes.supplying import Supplier, can_supply
from torchdali._loader.state.sampling import Order
from torchdali._loader.state.streams import Filler, Place, ResumableDataset
from torchdali._tracing.collating import TracingCollate
from torchdali._tracing.hooks.counting import OpenCounter

# A subclass may have made properties of these.
_READ_BY_TORCH = (
    *("dataset", "sampler", "batch_sampler", "drop_last", "num_workers", "prefetch_factor"),
    *("pin_memory", "pin_memory_device", "timeout", "persistent_workers", "in_order"),
    *("collate_fn", "worker_init_fn", "check_worker_number_rationality"),
)


@dataclass
class Counted:
    batch: object
    samples: int
    lost: tuple[BadSample, ...] = ()
    opened: Counter[str] | None = None  # Images by library. A traced batch has its own count.
    place: Place | None = None  # That of an iterable dataset, after this batch.
    is_filler: bool = False

    def __reduce__(self) -> tuple[type["Counted"], tuple[object, ...]]:
        opened = self.opened or None
        return Counted, (self.batch, self.samples, self.lost, opened, self.place, self.is_filler)

    def pin_memory(self) -> "Counted":
        """Keeps torch's pinning thread out of the other fields."""
        return dataclasses.replace(self, batch=torch_names.pin_memory(self.batch))


@dataclass(frozen=True)
class _CountingCollate:
    """The number of samples cannot be told from a batch of unknown shape."""

    collate: Callable[[Any], object]
    batched: bool
    counter: OpenCounter | None
    stream: ResumableDataset | None

    def __call__(self, samples: Any) -> Counted:
        if self.stream is not None and type(samples[0] if self.batched else samples) is Filler:
            return Counted(None, 0, is_filler=True)
        lost: tuple[BadSample, ...] = ()
        if isinstance(samples, SoundSamples):
            samples, count, lost = samples.samples, samples.size, tuple(samples.lost)
            if count == 0 and lost:
                return Counted(None, 0, lost)
            count = count if self.batched else samples_in(samples)
        else:
            count = len(samples) if self.batched and type(samples) is list else samples_in(samples)
        batch = self.collate(samples)
        place = None if self.stream is None else self.stream.place()
        return Counted(batch, count, lost, self.counter.take() if self.counter else None, place)


@dataclass(frozen=True)
class _CountingInit:
    worker_init_fn: Callable[[int], None] | None
    counter: OpenCounter

    def __call__(self, worker: int) -> None:
        if self.worker_init_fn is not None:
            self.worker_init_fn(worker)
        self.counter.start_worker()


@dataclass(frozen=True)
class _CachingInit:
    worker_init_fn: Callable[[int], None] | None
    cache: DiskCache

    def __call__(self, worker: int) -> None:
        current_cache.set(self.cache)
        if self.worker_init_fn is not None:
            self.worker_init_fn(worker)


class Relay:
    """The sampler that torch's iterator sees. Persistent workers keep it from epoch to epoch."""

    def __init__(
        self,
        loader: DataLoader[object],
        traces: bool,
        counts: bool,
        options: Options,
        disk_cache: DiskCache | None,
    ) -> None:
        """Unless it `counts`, the workers are given the user's own functions."""
        self.counts = counts
        self.tracing = None
        if traces:
            self.tracing = TracingCollate(
                loader, options.dtype, options.memory_format, options.trace_arrays, options.exact
            )
        self._counter = OpenCounter() if counts and not traces else None
        self.on_error = options.on_error
        self._disk_cache = disk_cache
        self._settings = _settings_of(traces, counts, options)
        self._order: Order | None = None
        self._indices: Iterator[object] = iter(())

    def serves(
        self, traces: bool, counts: bool, options: Options, disk_cache: DiskCache | None
    ) -> bool:
        has_same_cache = disk_cache == self._disk_cache
        return has_same_cache and self._settings == _settings_of(traces, counts, options)

    def hooked(self) -> contextlib.AbstractContextManager[None]:
        """The context in which a loader without workers runs its dataset."""
        is_plain = self._disk_cache is None and not isinstance(self._indices, Supplier)
        return self._watching() if is_plain else self._watching_with_bytes()

    def end_epoch(self, order: Order) -> None:
        if order is self._order and isinstance(self._indices, Supplier):
            self._indices.close()

    @contextlib.contextmanager
    def _watching_with_bytes(self) -> Iterator[None]:
        with using_cache(self._disk_cache), receiving(), self._watching():
            yield

    def _watching(self) -> contextlib.AbstractContextManager[None]:
        if self.tracing is not None:
            return self.tracing.tracing()
        return self._counter.counting() if self._counter else contextlib.nullcontext()

    def __iter__(self) -> Iterator[object]:
        return self._indices

    def __len__(self) -> int:
        return 0 if self._order is None else len(self._order)

    def start(
        self,
        loader: DataLoader[object],
        order: Order,
        kept: object,
        build: Callable[[DataLoader[object]], object] | None,
        keeps_workers: bool,
    ) -> object:
        """Works on a copy of the loader, so that the user's keeps the user's own objects."""
        inner = copy.copy(loader) if build else _plain_copy(loader)
        changes = {"_iterator": kept, "generator": order.worker_generator}
        # The loader refuses plain assignments to some of these.
        vars(inner).update(self._changes(loader, order, build is None), **changes)
        draws_itself = order.indices is None and order.loaded_streams is None
        if keeps_workers and kept is None and draws_itself and build is None:
            # New workers would draw more seeds than those of the unbroken run do in this epoch.
            inner.generator = torch.Generator()
            start_iterator(inner)
            inner.generator = order.worker_generator
        return start_iterator(inner, build)

    def _changes(
        self, loader: DataLoader[object], order: Order, is_torchs: bool
    ) -> dict[str, object]:
        batched, start_worker = loader._auto_collation, loader.worker_init_fn
        changes: dict[str, object] = {}
        stream = None
        if order.progress.streams is not None and self.counts and is_torchs:
            stream = changes["dataset"] = ResumableDataset(loader, order.loaded_streams)
        if self.counts:
            collate = self.tracing or loader.collate_fn
            changes["collate_fn"] = _CountingCollate(collate, batched, self._counter, stream)
        if self.tracing is not None:
            start_worker = self.tracing.start_worker
        elif self._counter is not None:
            start_worker = _CountingInit(start_worker, self._counter)
        if self._disk_cache is not None:
            start_worker = _CachingInit(start_worker, self._disk_cache)
        if stream is not None:
            start_worker = ShowUsersDataset(start_worker)
        indices = None if isinstance(loader.dataset, IterableDataset) else order.indices
        if self.on_error != "raise":
            drawable = bad_samples.drawable_samples(loader) if self.on_error == "replace" else 0
            changes["dataset"] = ForgivingDataset(loader.dataset, self.on_error, drawable)
            start_worker = ShowUsersDataset(start_worker)
            if self.on_error == "replace" and not drawable and indices is not None:
                indices = bad_samples.requests(indices, order.behind, batched, loader.num_workers)
        if indices is not None and is_torchs and can_supply(loader):
            indices = Supplier(loader, indices, order.progress, self._disk_cache)
        if indices is not None:
            self._order, self._indices = order, indices
            changes["batch_sampler" if batched else "sampler"] = self
        return changes | {"worker_init_fn": start_worker}


def _settings_of(traces: bool, counts: bool, options: Options) -> tuple[object, ...]:
    """What workers take with them as they start."""
    return traces, counts, options.on_error, options.format, options.trace_arrays, options.exact


def _plain_copy(loader: DataLoader[object]) -> DataLoader[object]:
    """Copies it as torch's class, since a subclass's `__del__` would close what is in use."""
    inner: DataLoader[object] = object.__new__(DataLoader)
    vars(inner).update(vars(loader), **{name: getattr(loader, name) for name in _READ_BY_TORCH})
    return inner
