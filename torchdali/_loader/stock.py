"""The stock route: torch's own workers make the batches, and we bring them to the device."""

import contextlib
import copy
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, IterableDataset

from torchdali._engine.nested import map_tensors
from torchdali._engine.streams import hand_over, on_stream, streams_on, wait_for
from torchdali._engine.torch_workers import check_owner, next_batch, start_iterator
from torchdali._loader.bad_samples import (
    Fetched,
    ForgivingDataset,
    OnError,
    ShowUsersDataset,
    drawable_samples,
)
from torchdali._loader.formats import ImageFormat, looks_like_images
from torchdali._loader.report import Ledger
from torchdali._loader.sampling import Order
from torchdali._tracing.collating import TracingCollate


class Counted(NamedTuple):
    batch: Any
    samples: int
    skipped: list[str]


@dataclass(frozen=True)
class _CountingCollate:
    """The number of samples cannot be told from a batch of unknown shape."""

    collate: Callable[[Any], Any]
    batched: bool

    def __call__(self, samples: Any) -> Counted:
        skipped = []
        if isinstance(samples, Fetched):
            if not samples:
                return Counted(None, 0, samples.skipped)
            skipped, samples = samples.skipped, list(samples) if self.batched else samples[0]
        count = len(samples) if self.batched and hasattr(samples, "__len__") else 1
        return Counted(self.collate(samples), count, skipped)


class Relay:
    """The sampler that torch's iterator sees. Persistent workers keep it from epoch to epoch."""

    def __init__(self, settings: Any, tracing: TracingCollate | None) -> None:
        self.indices: Iterator[Any] = iter(())
        self.settings = settings  # The keywords of ours that the workers have been given.
        self.tracing = tracing

    def __iter__(self) -> Iterator[Any]:
        return self.indices


def start_torch_iterator(
    loader: DataLoader[Any], order: Order, relay: Relay, on_error: OnError
) -> Any:
    """Works on a copy of the loader, so that the user's keeps the user's own objects."""
    batched = loader.batch_sampler is not None
    inner = copy.copy(loader)
    changes: dict[str, Any] = {
        "collate_fn": _CountingCollate(relay.tracing or loader.collate_fn, batched),
        "worker_init_fn": relay.tracing.start_worker if relay.tracing else loader.worker_init_fn,
        "generator": order.worker_generator,
    }
    if not isinstance(loader.dataset, IterableDataset):
        relay.indices = order.indices
        changes["batch_sampler" if batched else "sampler"] = relay
    if on_error != "raise":
        changes["dataset"] = ForgivingDataset(loader.dataset, on_error, drawable_samples(loader))
        changes["worker_init_fn"] = ShowUsersDataset(changes["worker_init_fn"])
    vars(inner).update(changes)  # The loader refuses plain assignments to some of these.
    batches = start_iterator(inner)
    loader._iterator = inner._iterator  # Persistent workers.
    return batches


class StockEpoch:
    def __init__(
        self,
        start: Callable[[], Any],
        order: Order,
        format: ImageFormat,
        device: torch.device,
        ledger: Ledger,
    ) -> None:
        self._order = order
        self._format = format
        self._ledger = ledger
        self._unused_format = format.changes_images
        self._use_device(device)
        # torch's pinning thread takes the device that is current here.
        with torch.cuda.device(device) if self._copy_stream else contextlib.nullcontext():
            self._batches = start()

    def _use_device(self, device: torch.device) -> None:
        self._device = device
        self._copy_stream = streams_on(device).copy if device.type == "cuda" else None

    def __iter__(self) -> "StockEpoch":
        return self

    def __len__(self) -> int:
        return len(self._order)

    def __next__(self) -> Any:
        check_owner(self._batches)
        started = time.perf_counter()
        try:
            while (counted := self._take_turn()).samples == 0 and counted.skipped:
                pass
            batch = self._bring(counted.batch)
            self._ledger.samples += counted.samples
        finally:
            self._ledger.wait_seconds += time.perf_counter() - started
        if self._unused_format:
            self._unused_format = False
            warnings.warn(
                "dtype and memory_format have no effect: the batch holds no image tensor of shape "
                "[N, 1, 3 or 4, H, W]",
                stacklevel=2,
            )
        return batch

    def _take_turn(self) -> Counted:
        try:
            counted = self._next_counted()
        except StopIteration:
            self._order.progress.finished = True
            raise
        except Exception as error:
            if not str(error).startswith("DataLoader timed out"):  # That batch is still to come.
                self._order.progress.delivered += 1
            raise
        self._order.progress.delivered += 1
        self._ledger.count(0, counted.skipped)
        return counted

    def _next_counted(self) -> Counted:
        return next_batch(self._batches)  # type: ignore[no-any-return]

    def _bring(self, batch: Any) -> Any:
        if self._copy_stream is None:
            return map_tensors(batch, self._convert) if self._format.changes_images else batch
        batch = map_tensors(batch, self._upload, lambda movable: movable.to(self._device))
        wait_for(self._copy_stream)
        hand_over(self._device, batch)
        self._ledger.recent_batches.append(map_tensors(batch, lambda tensor: tensor))
        return batch

    def _upload(self, tensor: torch.Tensor) -> torch.Tensor:
        # What is on a GPU already may still be in the making on the caller's stream.
        if self._copy_stream is None or tensor.is_cuda or tensor.layout != torch.strided:
            return self._convert(tensor.to(self._device))
        with on_stream(self._copy_stream):
            return self._convert(tensor.to(self._device, non_blocking=True))

    def _convert(self, tensor: torch.Tensor) -> torch.Tensor:
        if not self._format.changes_images or not looks_like_images(tensor):
            return tensor
        self._unused_format = False
        return self._format.apply(tensor)
