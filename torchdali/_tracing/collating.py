"""The traced route's side of torch's workers: it starts the tracing, and ends each batch."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import get_worker_info

from torchdali._tracing import draws, image_hooks, opening, patching, recording, tensor_hooks
from torchdali._tracing.packing import Packer
from torchdali._tracing.parcels import Manifest, Parcel, Work
from torchdali._tracing.probe import distrusted_steps
from torchdali._tracing.slabs import SlabPool
from torchdali._tracing.tracer import Tally, Tracer, state

_HOOKS = draws, image_hooks, opening, tensor_hooks  # Importing them registers them.


class TracingCollate:
    """Stands in for the loader's collate_fn, and with `start_worker` for its worker_init_fn."""

    def __init__(
        self, loader: Any, dtype: torch.dtype | None, memory_format: torch.memory_format | None
    ) -> None:
        self._collate: Callable[[Any], Any] = loader.collate_fn
        self._init_worker: Callable[[int], None] | None = loader.worker_init_fn
        self._dtype = dtype
        self._channels_last = memory_format == torch.channels_last
        self._has_workers = loader.num_workers > 0
        self._distrusted = distrusted_steps()
        self._tracer = Tracer()
        self._slabs = SlabPool()
        self._unclaimed_opens = 0
        # The batches that each worker has made, so that the main process need not wait to find out.
        self.made = torch.zeros(max(loader.num_workers, 1), dtype=torch.int64, device="cpu")
        if self._has_workers:
            self.made.share_memory_()

    def start_worker(self, worker: int) -> None:
        state.tracer = None
        if self._init_worker is not None:
            self._init_worker(worker)
        _keep_heap()
        self._start()

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        """For a loader without workers."""
        outer = state.tracer
        self._start()
        try:
            yield
        finally:
            state.tracer = outer
            patching.uninstall()

    def _start(self) -> None:
        recording.distrusted.update(self._distrusted)
        patching.install()
        state.tracer = self._tracer

    def __call__(self, samples: Any) -> Parcel:
        tracer, work = self._tracer, None
        patching.patch_new_modules()
        try:
            tracer.collating = True
            batch = self._collate(samples)
            if tracer.has_deferred:
                packer = Packer(tracer.tape, self._dtype, self._channels_last, self._has_workers)
                batch, work = packer.pack(batch, self._slabs)
            tally = tracer.tally
        finally:
            tracer.begin_batch()
        info = get_worker_info()
        worker = info.id if info is not None and self._has_workers else 0
        made = self.made.numpy()
        made[worker] += 1
        accelerated = self._count_accelerated(work, tally)
        return Parcel(batch, Manifest(work, tally, worker, int(made[worker]), accelerated))

    def _count_accelerated(self, work: Work | None, tally: Tally) -> int:
        """A dataset may open an image for a later batch, or use one in many batches."""
        self._unclaimed_opens += tally.opened
        count = min(len(work.names), self._unclaimed_opens) if work else 0
        self._unclaimed_opens -= count
        return count


def _keep_heap() -> None:
    """Freeing a large block makes glibc keep as much, so that each batch reuses the pages."""
    bytes(31 << 20)
