"""The traced route's side of torch's workers: it starts the tracing, and ends each batch."""

import contextlib
import gc
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from torchdali._compat.modes import default_modes
from torchdali._runtime.memory import keep_heap
from torchdali._tracing.arrays.stand_in import living
from torchdali._tracing.arrays.tracing import ArrayTracing
from torchdali._tracing.clients import (
    decoding,
    processor_steps,
    processors,
    ultralytics,
    validation,
)
from torchdali._tracing.hooks import patching
from torchdali._tracing.hooks.pillow import bands, combining_hooks, drawing, image_hooks, opening
from torchdali._tracing.hooks.timm import augmix, mixup, timm_params
from torchdali._tracing.hooks.torchvision import (
    decoders,
    fast_params,
    policies,
    resized_crop,
    tensor_hooks,
)
from torchdali._tracing.opencv import hooks as opencv_hooks
from torchdali._tracing.probe import distrusted_steps
from torchdali._tracing.proxies import carried, keeping, recording
from torchdali._tracing.proxies.survivors import Survivors
from torchdali._tracing.proxies.tensors import made
from torchdali._tracing.reasons import FIRST_IMAGES
from torchdali._tracing.tracer import Tally, Tracer, state
from torchdali._tracing.transport.batches import Manifest, RenderRequest, TracedBatch
from torchdali._tracing.transport.packing import Packer
from torchdali._tracing.transport.slabs import SlabPool
from torchdali._tracing.transport.waiting import HeldBatch, PickledBatch, with_real_arrays
from torchdali._tracing.video import clip_hooks, decord_hooks, torchcodec_hooks
from torchdali._tracing.vision import augmix as vision_augmix
from torchdali._tracing.vision import kernels as vision_kernels

# Importing them registers them.
_HOOKS = (
    augmix,
    bands,
    clip_hooks,
    combining_hooks,
    decoders,
    decoding,
    decord_hooks,
    drawing,
    fast_params,
    image_hooks,
    mixup,
    opencv_hooks,
    opening,
    policies,
    processor_steps,
    processors,
    resized_crop,
    tensor_hooks,
    timm_params,
    torchcodec_hooks,
    vision_augmix,
    vision_kernels,
    ultralytics,
    validation,
)


# After this many batches without any image, only the hooks that count images stay on.
_IMAGELESS_BATCHES = 8


class TracingCollate:
    """Stands in for the loader's collate_fn, and with `start_worker` for its worker_init_fn."""

    def __init__(
        self,
        loader: DataLoader[object],
        dtype: torch.dtype | None,
        memory_format: torch.memory_format | None,
        trace_arrays: bool = False,
        exact: bool = False,
    ) -> None:
        self._collate: Callable[[Any], object] = loader.collate_fn
        self._init_worker: Callable[[int], None] | None = loader.worker_init_fn
        self._dtype = dtype
        self._memory_format = memory_format
        self._has_workers = loader.num_workers > 0
        # Such a dataset may hold samples for later batches.
        self._is_iterable = isinstance(loader.dataset, IterableDataset)
        self._distrusted = distrusted_steps()
        if not patching.is_tracing():
            living()  # It adds the latest arrays to what is settled.
            keeping.settle_leftovers()
        self._tracer = Tracer(trace_arrays, exact)
        self.arrays = ArrayTracing(self._tracer, self._has_workers)
        self._slabs = SlabPool()
        self._survivors = Survivors()
        self._latest: TracedBatch | None = None  # Without workers, until `tracing` ends.
        self._unclaimed_opens = 0
        self._batches_until_idle: float = _IMAGELESS_BATCHES
        # The batches that each worker has made, so that the main process need not wait to find out.
        self.made = torch.zeros(max(loader.num_workers, 1), dtype=torch.int64, device="cpu")
        if self._has_workers:
            self.made.share_memory_()

    def start_worker(self, worker: int) -> None:
        state.tracer = None
        if self._init_worker is not None:
            self._init_worker(worker)
        keep_heap()
        self._start()
        # A batch's stand-ins live long enough to cause full collections, which skip what is frozen.
        gc.freeze()

    def tracing(self) -> contextlib.AbstractContextManager[None]:
        """The context in which a loader without workers makes a batch.

        It ends once torch has let go of the batch's samples.
        """
        return self._recording() if self._batches_until_idle else self._tracer.counting()

    @contextlib.contextmanager
    def _recording(self) -> Iterator[None]:
        outer = state.tracer, made.stand_ins
        self._start()
        try:
            yield
            if self._latest is not None and not self._is_iterable:
                self._realise_survivors(self._latest)
        except StopIteration:
            self.arrays.end_epoch()
            self._survivors.realise_all(self._tracer.tally)
            raise
        finally:
            self._latest = None
            state.tracer, made.stand_ins = outer
            patching.uninstall()
            self.arrays.stop()

    def _start(self) -> None:
        recording.distrusted.update(self._distrusted)
        patching.install()
        self.arrays.start()
        state.tracer, made.stand_ins = self._tracer, self._survivors.recent

    def _realise_survivors(self, traced: TracedBatch) -> None:
        """Makes kept tensors real, and counts them with the batch that they come from."""
        waiting = traced.batch.stand_ins if traced.manifest.work else ()
        next_tally, self._tracer.tally = self._tracer.tally, traced.manifest.tally
        try:
            self._survivors.realise_all(self._tracer.tally, but=waiting)
        finally:
            self._tracer.tally = next_tally

    def _after_delivery(self) -> None:
        """The batch may have been a copy, of one whose stand-ins the dataset keeps."""
        if not self._is_iterable:
            self._survivors.realise_all(self._tracer.tally)

    def __call__(self, samples: object) -> object:
        """Gives a TracedBatch or, while the dataset has no images, the batch alone."""
        patching.patch_new_modules()
        if self._batches_until_idle:
            traced = self._traced(self._collate, samples)
            self._note_images(traced.manifest.tally.images)
            return traced
        batch = self._collate(samples)
        if not (images := self._tracer.tally.images):
            # Small tensors then travel without a descriptor each, which repays our own overhead.
            return PickledBatch(batch, lambda tensor: None) if self._has_workers else batch
        self._tracer.tally.undeferred[FIRST_IMAGES] += images
        traced = self._traced(lambda collated: collated, batch)
        self._latest, self._batches_until_idle = None, math.inf
        if self._has_workers:
            self._tracer.stop()
            self._start()
        return traced

    def _note_images(self, count: int) -> None:
        self._batches_until_idle = math.inf if count else self._batches_until_idle - 1
        if self._has_workers and not self._batches_until_idle:
            state.tracer = None
            patching.uninstall()
            self.arrays.stop()
            self._tracer.start()

    def _traced(self, collate: Callable[[object], object], samples: object) -> TracedBatch:
        tracer, work = self._tracer, None
        try:
            batch = collate(samples)
            self.arrays.end_batch(batch, self._survivors)
            if tracer.has_deferred or self._survivors or not self._has_workers or living():
                batch, work = self._pack(batch)
            tally = tracer.tally
        finally:
            tracer.begin_batch()
        info = get_worker_info()
        worker = info.id if info is not None and self._has_workers else 0
        counts = self.made.numpy()
        counts[worker] += 1
        accelerated = self._count_accelerated(work, tally)
        traced = TracedBatch(batch, Manifest(work, tally, worker, int(counts[worker]), accelerated))
        self._latest = None if self._has_workers else traced
        return traced

    def _pack(self, batch: object) -> tuple[object, RenderRequest | None]:
        packer = Packer(self._dtype, self._memory_format)
        waiting: PickledBatch | HeldBatch
        with default_modes():
            if self._has_workers:
                waiting = PickledBatch(batch, packer.slot_for)
            else:
                batch = with_real_arrays(batch)
                waiting = HeldBatch(batch, packer.slot_for, self._after_delivery)
            work = packer.work(self._slabs)
        self._survivors.end_batch(packer.files, self._tracer.tally)
        return waiting if work or self._has_workers else batch, work

    def _count_accelerated(self, work: RenderRequest | None, tally: Tally) -> int:
        """A dataset may open an image for a later batch, or use one in many batches."""
        self._unclaimed_opens += tally.deferred
        files = len(work.names) - work.names.count(carried.NAME) + work.frame_count if work else 0
        count = min(files, self._unclaimed_opens)
        self._unclaimed_opens -= count
        return count
