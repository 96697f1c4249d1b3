"""The iterator that the loader hands out, whatever the route."""

import time
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from torchdali._compat.frameworks import lightning
from torchdali._loader.errors.bad_samples import BadSample
from torchdali._loader.errors.losses import Losses
from torchdali._loader.state.distributed import sharding
from torchdali._loader.state.samplers import Samplers, length_of
from torchdali._loader.state.sampling import Order

if TYPE_CHECKING:
    from torchdali._loader.dataloader import DataLoader

SHUT_DOWN = "this iterator's workers were shut down; call iter() again"


class Turn(NamedTuple):
    batch: object  # Meaningless if every sample was lost.
    samples: int
    lost: Sequence[BadSample] = ()


class Run(Protocol):
    """An epoch on one route."""

    order: Order
    samples_early: bool  # Whether it runs the sampler at iter(), where torch's would not.

    @property
    def iterator(self) -> object:
        """torch's iterator, if the route has one."""

    def take(self) -> Turn: ...

    def close(self) -> None: ...


class Origin(NamedTuple):
    """How an epoch was asked for."""

    by_iter: bool  # Otherwise by `_get_iterator`, whose caller keeps any persistent workers.
    # A subclass's way to build torch's iterator.
    build: Callable[[Any], object] | None = None
    keeps_state: bool = False  # Whether that iterator stores its own progress, as torchdata's does.


class Epoch:
    """The loader's iterator. It has the private methods of torch's that libraries call."""

    def __init__(self, loader: "DataLoader[object]", origin: Origin) -> None:
        self._origin = origin
        self._begin(loader, previous=None)

    def _begin(self, loader: "DataLoader[object]", previous: Run | None) -> None:
        options = loader._options
        self._run = loader._start_run(self._origin, previous)
        self._stats, self._sampling = loader._stats, loader._sampling
        self._losses = Losses(self._stats, options.on_error, options.max_consecutive_errors)
        self._losses.has_samples = self._run.order.first_position > 0
        self._loader = weakref.ref(loader)
        self._is_sharded = options.shard is not None
        self._is_unused, self._is_closed = True, False
        self._num_yielded = 0
        may_restart = self._run.samples_early or self._is_sharded or self._sampling.is_loaded
        # Only until the first batch, as a loader may hold its iterator.
        self._restartable = loader if may_restart else None
        self._sampling.started(Samplers.of(loader))

    def __iter__(self) -> "Epoch":
        return self

    def __len__(self) -> int:
        return len(self._run.order)

    def __next__(self) -> Any:
        started = time.perf_counter()
        try:
            if self._is_unused:
                self._settle()
            batch = self._next_batch()
        finally:
            self._stats.wait_seconds += time.perf_counter() - started
        self._num_yielded += 1
        return batch

    def _settle(self) -> None:
        """Starts over if the sampler was edited after we had run it."""
        loader = self._restartable
        if self._sampling.latest is self._run.order.progress:
            if loader is not None and not self._is_closed:
                samplers = Samplers.of(loader)
                if self._sampling.is_stale(samplers):
                    self._sampling.rewind(samplers)
                    self._begin(loader, self._run)
                if self._is_sharded:
                    sharding.watch_set_epoch(samplers)
            self._sampling.commit()
        self._is_unused, self._restartable = False, None

    def _next_batch(self) -> object:
        order = self._run.order
        if self._is_closed:
            if order.progress.finished:
                raise StopIteration
            raise RuntimeError(SHUT_DOWN)
        check = order.rank_check if self._sampling.latest is order.progress else None
        while True:
            if check is not None:
                check.step()
            try:
                turn = self._run.take()
            except StopIteration:
                self._sampling.has_stopped |= self._sampling.latest is order.progress
                if check is not None:
                    check.end()
                self._losses.end()
                raise
            self._losses.note(turn.samples, turn.lost)
            if turn.samples or not turn.lost:
                self._stats.samples += turn.samples
                return turn.batch
            if lightning.counts_training_batches(self._loader()):
                if order.progress.delivered == length_of(order):
                    self._losses.end()
                return None

    def _reset(self, loader: "DataLoader[object]", first_iter: bool = False) -> None:
        loader._on_epoch()
        self._begin(loader, self._run)

    def _shutdown_workers(self) -> None:
        self._is_closed = True
        self._run.close()

    def __getattr__(self, name: str) -> Any:
        iterator = self._run.iterator if "_run" in vars(self) else None
        if name == "_workers" and iterator is None:
            return ()
        if name.startswith("__") or not hasattr(iterator, name):
            raise AttributeError(f"the loader's iterator has no attribute {name!r} on this route")
        return getattr(iterator, name)

    def __getstate__(self) -> object:
        raise NotImplementedError("a DataLoader's iterator cannot be pickled")


class NoWorkers:
    """Stands for persistent workers on the compiled route, for scripts that shut them down."""

    _workers = ()

    def __init__(self, run: Run | None = None) -> None:
        self._run = None if run is None else weakref.ref(run)

    def _shutdown_workers(self) -> None:
        if self._run is not None and (run := self._run()) is not None:
            run.close()

    def __reduce__(self) -> tuple[type["NoWorkers"], tuple[()]]:
        return NoWorkers, ()
