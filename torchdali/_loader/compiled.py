"""The compiled route: an epoch runs on the engine, with no worker processes."""

import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader

from torchdali._engine.devices import default_threads
from torchdali._engine.engine import INTERRUPTED, Engine
from torchdali._engine.job import Result
from torchdali._loader.recipes import RecipeWriter
from torchdali._loader.report import Ledger
from torchdali._loader.sampling import Order

_SAMPLED_WITHOUT_WORKERS = 16  # As with eight.
# So many read no faster than two batches at a time are decoded.
_MOST_THREADS_FOR_LEAN = 8
_BATCHES_PER_REVIEW = 32


class CompiledEpoch:
    def __init__(
        self,
        loader: DataLoader[Any],
        order: Order,
        writer: RecipeWriter,
        device: torch.device,
        ledger: Ledger,
    ) -> None:
        self._order = order
        self._index_batches: Iterator[Any] | None = order.indices
        self._writer = writer
        self._on_gpu = device.type == "cuda"
        self._ledger = ledger
        self._interrupted = False
        self._timeout = loader.timeout or None
        threads = loader.num_workers or default_threads(device)
        self._engine = Engine(device, threads, scratch_sizes=ledger.scratch_sizes)
        self._may_widen = threads > _MOST_THREADS_FOR_LEAN or writer.reads_from_device
        self._last_review = time.perf_counter(), ledger.wait_seconds
        # The sampler runs as far ahead as the stock loader's would, in case it shares a generator
        # with the training loop. The engine needs only the nearest of those batches.
        self._sampled: deque[Any] = deque()
        for _ in range(
            (loader.prefetch_factor or 0) * loader.num_workers or _SAMPLED_WITHOUT_WORKERS
        ):
            self._sample()
        self._feed()

    def __iter__(self) -> "CompiledEpoch":
        return self

    def __len__(self) -> int:
        return len(self._order)

    def __next__(self) -> list[Any]:
        if self._interrupted:  # It may have lost a batch.
            raise RuntimeError(INTERRUPTED)
        started = time.perf_counter()
        try:
            while len(self._engine):
                result = self._take_turn()
                if result.count:  # Otherwise all its files were skipped.
                    return [result.images, result.labels]
        except KeyboardInterrupt:
            self._interrupted = True
            raise
        finally:
            self._ledger.wait_seconds += time.perf_counter() - started
        raise StopIteration

    def _take_turn(self) -> Result:
        queued = len(self._engine)
        try:
            result = self._engine.take(self._timeout)
            self._ledger.count(result.count, result.skipped, result.pillow_decoded)
            if self._on_gpu and result.count:
                self._ledger.recent_batches.append(result)
            return result
        finally:
            if len(self._engine) < queued:
                self._order.progress.delivered += 1
                if self._may_widen and self._order.progress.delivered % _BATCHES_PER_REVIEW == 0:
                    self._review_pace()
                self._sample()
                self._feed()

    def _review_pace(self) -> None:
        """Speed is worth GPU memory only to a caller that spends most of its time on us."""
        then, waited_then = self._last_review
        now, waited = self._last_review = time.perf_counter(), self._ledger.wait_seconds
        if waited - waited_then > (now - then) / 2:
            self._engine.widen()

    def _sample(self) -> None:
        if self._index_batches is None:
            return
        try:
            # A copy, as some samplers refill one list.
            self._sampled.append(list(next(self._index_batches)))
        except StopIteration:
            self._index_batches = None
        except Exception as error:
            self._sampled.append(error)

    def _feed(self) -> None:
        engine = self._engine
        engine.run_ahead()
        while self._sampled and len(engine) < engine.depth:
            indices = self._sampled.popleft()
            try:
                if isinstance(indices, Exception):
                    raise indices
                engine.add(self._writer.write(indices))
            except Exception as error:
                engine.add_failure(error)
        if len(engine) == 0:
            self._order.progress.finished = True
            engine.close()
