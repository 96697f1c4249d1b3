"""The compiled route: an epoch runs on the engine, with no worker processes."""

import functools
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader

from torchdali._compat.modes import default_device, default_dtype, default_modes
from torchdali._engine.devices import default_threads
from torchdali._engine.engine import INTERRUPTED, Engine
from torchdali._engine.job import Result
from torchdali._loader.compile.compiling import compile_loader
from torchdali._loader.epoch import SHUT_DOWN, Turn
from torchdali._loader.report import LoaderStats
from torchdali._loader.routes.reading import MOST_SAMPLES_AHEAD, Wanted
from torchdali._loader.routes.recipes import RecipeWriter
from torchdali._loader.state.sampling import Order
from torchdali._loader.warning import warn

_SAMPLED_WITHOUT_WORKERS = 16  # As many batches as torch samples ahead for eight workers.
# So many read no faster than two batches at a time are decoded.
_MOST_THREADS_FOR_LEAN = 8
_BATCHES_PER_REVIEW = 32
_POLLING_SECONDS = 5e-4
_ENOUGH_FILES_TO_JUDGE = 64


class CompiledEpoch:
    iterator = None

    def __init__(
        self,
        loader: DataLoader[object],
        order: Order,
        writer: RecipeWriter,
        device: torch.device,
        stats: LoaderStats,
    ) -> None:
        self.order = order
        self.samples_early = loader.num_workers == 0
        self._index_batches: Iterator[Any] | None = order.indices
        self._writer = writer
        self._on_gpu = device.type == "cuda"
        self._stats = stats
        self._stopped: str | None = None  # Why it cannot go on.
        self._timeout = loader.timeout or None
        threads = loader.num_workers or default_threads(device)
        self._new_engine = functools.partial(Engine, device, threads, None, stats.scratch_sizes)
        self._engine = self._new_engine()
        # The batches that the engine has, each with the writer's place before it.
        self._fed: deque[tuple[Wanted | Exception, tuple[int, Sequence[int]]]] = deque()
        # torch's workers would keep the default dtype that they start with.
        self._dtype = torch.get_default_dtype()
        self._loader_without_workers = None if loader.num_workers else loader
        self._may_widen = threads > _MOST_THREADS_FOR_LEAN or writer.reads_from_device
        self._last_review = time.perf_counter(), stats.wait_seconds
        # The sampler runs as far ahead as the stock loader's would, in case it shares a generator
        # with the training loop. The engine needs only the nearest of those batches.
        self._sampled: deque[Wanted | Exception] = deque()
        self._short_batches = 0  # In a row.
        self._batch_size = 1  # Of the latest batch.
        self._least_ahead = (loader.prefetch_factor or 0) * loader.num_workers
        self._least_ahead = self._least_ahead or _SAMPLED_WITHOUT_WORKERS
        self._sample()
        self._feed()

    def take(self) -> Turn:
        if self._stopped is not None:
            raise RuntimeError(self._stopped)
        if self._is_over:
            self.order.progress.finished = True
            raise StopIteration
        try:
            self._wait_for_bytes()
            if self._dtype != torch.get_default_dtype():
                self._follow_default_dtype()
            result = self._take_turn()
        except KeyboardInterrupt:
            self._stopped = INTERRUPTED  # It may have lost a batch.
            raise
        batch = self._writer.arrange(result.images, result.labels)
        return Turn(batch, result.count, result.skipped)  # type: ignore[arg-type]

    @property
    def _is_over(self) -> bool:
        return len(self._engine) == 0 and not self._sampled

    def close(self) -> None:
        if not self._is_over:
            self._stopped = SHUT_DOWN
        self._engine.close()
        self._writer.readers.close()
        self._sampled.clear()
        self._fed.clear()

    def _wait_for_bytes(self) -> None:
        """The engine gets a batch only once its bytes have arrived."""
        if not self._writer.readers.reads_ahead:
            return
        deadline = time.monotonic() + (self._timeout or math.inf)
        self._feed()
        while len(self._engine) == 0:
            if time.monotonic() >= deadline:
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
            time.sleep(_POLLING_SECONDS)
            self._feed()

    def _follow_default_dtype(self) -> None:
        """Makes the queued batches again."""
        if self._loader_without_workers is None:
            return
        with default_modes():
            self._writer.rewind(self._fed[0][1], compile_loader(self._loader_without_workers))
        self._dtype = torch.get_default_dtype()
        self._engine.close()
        self._engine = self._new_engine()
        while self._fed:
            self._sampled.appendleft(self._fed.pop()[0])
        self._feed()

    def _take_turn(self) -> Result:
        queued = len(self._engine)
        try:
            result = self._engine.take(self._timeout)
            self._stats.images += result.count
            self._stats.accelerated += result.count - result.pillow_decoded
            self._stats.pillow_decoded += result.pillow_decoded
            if result.pillow_decoded:
                self._note_slow_files()
            if result.clip_decoders:
                self._note_clips(result)
            for name in self._writer.inexact:
                self._stats.inexact[name] += result.count
            if self._on_gpu and result.count:
                self._stats.recent_batches.append(result)
            return result
        finally:
            if len(self._engine) < queued:
                self._fed.popleft()
                self.order.progress.delivered += 1
                if self._may_widen and self.order.progress.delivered % _BATCHES_PER_REVIEW == 0:
                    self._review_pace()
                self._sample()
                self._feed()

    def _note_slow_files(self) -> None:
        stats = self._stats
        is_most = stats.pillow_decoded > max(stats.accelerated, _ENOUGH_FILES_TO_JUDGE)
        if is_most and not stats.has_warned:
            stats.has_warned = True
            warn(
                "torchdali leaves most of these files to Pillow, which gains little and can be "
                "slower than the stock loader; save them as JPEG, PNG or WebP, or compare with "
                "route='stock'"
            )

    def _note_clips(self, result: Result) -> None:
        stats = self._stats
        stats.clip_decoders.update(result.clip_decoders)
        self._short_batches = (self._short_batches + 1) * result.has_only_short_clips
        if self._short_batches >= _BATCHES_PER_REVIEW and not stats.has_warned:
            stats.has_warned = True
            warn(
                "torchdali's compiled route can be slower than the stock loader on clips as short "
                "as these; compare with route='traced' and several workers"
            )

    def _review_pace(self) -> None:
        """Speed is worth GPU memory only to a caller that spends most of its time on us."""
        then, waited_then = self._last_review
        now, waited = self._last_review = time.perf_counter(), self._stats.wait_seconds
        if waited - waited_then > (now - then) / 2:
            self._engine.widen()

    def _sample(self) -> None:
        readers = self._writer.readers
        while self._index_batches is not None and (
            (ahead := len(self._sampled) + len(self._fed)) < self._least_ahead
            or (readers.wants_more and ahead * self._batch_size < MOST_SAMPLES_AHEAD)
        ):
            try:
                indices = list(next(self._index_batches))  # Some samplers refill one list.
            except StopIteration:
                self._index_batches = None
                readers.finish()
            except Exception as error:
                self._sampled.append(error)
                if ahead >= self._least_ahead:
                    return
            else:
                self._batch_size = max(len(indices), 1)
                self._sampled.append(readers.want(indices))

    def _feed(self) -> None:
        engine, sampled = self._engine, self._sampled
        engine.run_ahead()
        while sampled and len(engine) < engine.depth:
            if isinstance(sampled[0], Wanted) and not sampled[0].done():
                break
            wanted = sampled.popleft()
            self._fed.append((wanted, self._writer.place))
            try:
                if isinstance(wanted, Exception):
                    raise wanted
                # Labels may be made on the default device only if they go there anyway.
                keeps_device = self._on_gpu and getattr(default_device(), "type", "") == "cuda"
                with default_modes(keeps_device=keeps_device), default_dtype(self._dtype):
                    recipe = self._writer.write(wanted)
                    if len(recipe.rows):
                        engine.add(recipe)
                    else:
                        engine.add_empty(recipe.skipped)
            except Exception as error:
                engine.add_failure(error)
        if self._is_over:
            self.order.progress.finished = True
            engine.close()
            self._writer.readers.close()
