"""The traced route: torch's workers run the dataset's code, and the engine makes the pixels."""

import contextlib
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import DataLoader, get_worker_info

from torchdali._engine.devices import choose_device, default_threads
from torchdali._engine.engine import INTERRUPTED, MOST_IN_FLIGHT, Engine, without_frames
from torchdali._engine.nested import map_tensors
from torchdali._engine.probe import pillow_pass_order
from torchdali._engine.streams import hand_over, on_stream, wait_for
from torchdali._engine.torch_workers import next_batch
from torchdali._loader.formats import ImageFormat
from torchdali._loader.report import NO_PILLOW, Ledger
from torchdali._loader.sampling import Order
from torchdali._loader.stock import Counted, StockEpoch
from torchdali._tracing.collating import TracingCollate
from torchdali._tracing.parcels import Manifest, Parcel

# With a GPU the engine's threads only copy files, and the workers need the cores.
_MOST_COPYING_THREADS = 4


class TracedEpoch(StockEpoch):
    """Batches that the workers have finished are taken early, so that the engine can work ahead.

    It never waits for more than the batch that is due. Without workers it takes none early, since
    the dataset then shares its random generators with the training loop.
    """

    def __init__(
        self,
        loader: DataLoader[Any],
        collate: TracingCollate,
        start: Callable[[], Any],
        order: Order,
        format: ImageFormat,
        device: torch.device,
        ledger: Ledger,
        *,
        required: bool,
        moves_others: bool,
    ) -> None:
        self._collate = collate
        self._tracing = contextlib.nullcontext if loader.num_workers else collate.tracing
        super().__init__(start, order, format, device, ledger)
        self._required = required
        self._moves_others = moves_others
        self._pin_memory = loader.pin_memory
        self._in_order = loader.in_order
        self._takes_early = loader.num_workers > 0
        self._engine: Engine | None = None
        self._early: deque[Counted | Exception] = deque()
        self._made = collate.made.numpy()
        self._taken = self._made.copy()  # Persistent workers have counted earlier epochs too.
        self._due_worker = 0

    def _next_counted(self) -> Counted:
        if not self._early:
            self._fetch()
        # Before taking more: after a worker's death, the next batch may never come.
        if not isinstance(self._early[0], Exception):
            self._take_early()
        turn = self._early.popleft()
        if isinstance(turn, Exception):
            try:
                raise turn
            finally:
                del turn
        return turn

    def _fetch(self) -> None:
        worker, self._due_worker = self._due_worker, (self._due_worker + 1) % len(self._made)
        try:
            with self._tracing():
                counted: Counted = next_batch(self._batches)
        except StopIteration:
            if self._engine is not None and not self._early:
                self._engine.close()
            raise
        if counted.batch is not None:
            manifest = counted.batch.manifest
            worker = manifest.worker
            self._taken[worker] = manifest.serial
            if manifest.work is not None:
                self._queue(manifest.work)
        self._due_worker = (worker + 1) % len(self._made)
        self._early.append(counted)

    def _queue(self, work: Any) -> None:
        if self._engine is None:
            # An unedited script's loader leaves CUDA alone until it has something to accelerate.
            if not self._moves_others and get_worker_info() is None:
                self._use_device(choose_device(None))
            threads = default_threads(self._device)
            on_gpu = self._device.type == "cuda"
            self._engine = Engine(
                self._device,
                min(threads, _MOST_COPYING_THREADS) if on_gpu else threads,
                scratch_sizes=self._ledger.scratch_sizes,
            )
        pass_order = pillow_pass_order()
        assert pass_order is not None
        pins = self._pin_memory and self._device.type == "cpu" and torch.cuda.is_available()
        self._engine.add(work.recipe(pass_order, pins))

    def _take_early(self) -> None:
        if not self._takes_early or self._engine is None or self._order.draws_as_it_goes():
            return
        while len(self._early) < MOST_IN_FLIGHT:
            waiting = self._made > self._taken
            if not (waiting[self._due_worker] if self._in_order else waiting.any()):
                return
            try:
                self._fetch()
            except StopIteration:
                return
            except Exception as error:
                self._early.append(without_frames(error))
                return

    def _bring(self, parcel: Parcel) -> Any:
        batch, manifest = parcel
        work = manifest.work
        if work is None:
            self._account(parcel)
            return self._bring_others(batch)
        assert self._engine is not None
        # Otherwise images and labels would be out of step.
        if len(self._engine) != 1 + sum(map(_has_work, self._early)):
            raise RuntimeError(INTERRUPTED)
        result = self._engine.take()
        self._account(parcel)
        self._ledger.pillow_decoded += result.pillow_decoded
        stream = self._copy_stream if work.needs_torch else None
        with on_stream(stream) if stream else contextlib.nullcontext():
            batch, gained = work.fill(batch, result.images, self._convert)
        if stream:
            wait_for(stream)
            hand_over(self._device, gained)
        batch = self._bring_others(batch)
        if self._copy_stream and not self._moves_others:
            self._ledger.recent_batches.append(gained)
        self._engine.run_ahead()
        return batch

    def _bring_others(self, batch: Any) -> Any:
        if self._moves_others:
            return super()._bring(batch)
        return map_tensors(batch, self._convert) if self._format.changes_images else batch

    def _account(self, parcel: Parcel) -> None:
        ledger, tally = self._ledger, parcel.manifest.tally
        ledger.images += tally.opened
        ledger.accelerated += parcel.manifest.accelerated
        ledger.pillow_decoded += tally.pillow_decoded
        ledger.forced.update(tally.forced)
        ledger.undeferred.update(tally.undeferred)
        ledger.uses_pillow = bool(ledger.uses_pillow or tally.opened)
        if not ledger.uses_pillow and self._required:
            raise ValueError(f"route='traced' cannot serve this loader: {NO_PILLOW}")
        if not ledger.has_warned and (problem := self._slow_path(parcel.manifest)):
            ledger.has_warned = True
            warnings.warn(f"torchdali {problem}. See the loader's report().", stacklevel=4)

    def _slow_path(self, manifest: Manifest) -> str | None:
        if not self._ledger.uses_pillow:
            return f"cannot accelerate this loader, and uses torch's: {NO_PILLOW}"
        if call := next(iter(manifest.tally.forced), None):
            return f"leaves images to Pillow where their pixels are needed, as by {call}"
        if self._engine is None and (kind := next(iter(+manifest.tally.undeferred), None)):
            return f"leaves {kind} to Pillow, and the first batch has no others"
        return None


def _has_work(turn: Counted | Exception) -> bool:
    return (
        isinstance(turn, Counted)
        and turn.batch is not None
        and turn.batch.manifest.work is not None
    )
