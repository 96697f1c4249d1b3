"""Calls an external source for its batches, here or in worker processes."""

import functools
import inspect
import pickle
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torchdali._dali.ops.producers import Setup
from torchdali._runtime.processes import Processes
from torchdali._runtime.threads import Task


@dataclass(frozen=True)
class SampleInfo:
    """What a per-sample external source is called with."""

    idx_in_epoch: int
    idx_in_batch: int
    iteration: int
    epoch_idx: int


@dataclass(frozen=True)
class BatchInfo:
    """What an external source with ``batch_info=True`` is called with."""

    iteration: int
    epoch_idx: int


def is_iterated(source: object) -> bool:
    return (
        inspect.isgeneratorfunction(source) or not callable(source) or hasattr(source, "__next__")
    )


class Callback:
    """Gives a batch or, if the source makes samples, a list of them."""

    def __init__(self, source: Any, batched: bool, batch_info: bool, cycle: str, size: int) -> None:
        self._source = source
        self._cycle = cycle
        self._batch_info = batch_info
        self._iterator: Iterator[object] | None = None
        self.batched = batched
        self.size = size
        self.is_indexed = not is_iterated(source) and _takes_an_argument(source)

    def __call__(self, epoch: int, iteration: int, rows: range | None = None) -> Any:
        if not self.is_indexed:
            give = self._next if is_iterated(self._source) else self._source
            return give() if self.batched else [give() for _ in range(self.size)]
        if self.batched:
            return self._source(BatchInfo(iteration, epoch) if self._batch_info else iteration)
        first = iteration * self.size
        rows = range(self.size) if rows is None else rows
        return [self._source(SampleInfo(first + row, row, iteration, epoch)) for row in rows]

    def _next(self) -> object:
        is_fresh = self._iterator is None
        if self._iterator is None:
            source = self._source
            self._iterator = iter(source() if inspect.isgeneratorfunction(source) else source)
        try:
            return next(self._iterator)
        except StopIteration:
            if self._cycle != "no":
                self._iterator = None
            if self._cycle != "quiet" or is_fresh:
                raise
        return self._next()


def _takes_an_argument(source: Callable[..., object]) -> bool:
    try:
        parameters = inspect.signature(source).parameters.values()
    except ValueError:  # A built-in.
        return False
    return any(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters)


class _InWorker:
    def __init__(self, callback: Any, loads: Callable[[bytes], Callback] | None) -> None:
        self._callback = callback if loads is None else loads(callback)
        self._ended: int | None = None

    def __call__(self, epoch: int, iteration: int, rows: range | None) -> list[object]:
        """A list with the result, or an empty one at the end of the epoch."""
        # Calls that were queued ahead must not take the next epoch's data from an iterator.
        if self._ended == epoch and not self._callback.is_indexed:
            return []
        try:
            return [self._callback(epoch, iteration, rows)]
        except StopIteration:
            self._ended = epoch
            return []


def _pickled(callback: Callback, given: Any) -> tuple[bytes, Callable[[bytes], Callback]]:
    """Returns the pickle and its loader. A pickler may bring keywords for `dumps` and `loads`."""
    parts = given if isinstance(given, (list, tuple)) else [given]
    pickler, dumping, loading = (*parts, None, None)[:3]
    if pickler is None:
        import cloudpickle  # Sources are often lambdas and local functions.

        return cloudpickle.dumps(callback), pickle.loads
    loads = functools.partial(pickler.loads, **loading or {})
    return pickler.dumps(callback, **dumping or {}), loads


class ParallelCallback:
    """Keeps `depth` batches in the making. A source with a state of its own gets one process."""

    def __init__(self, callback: Callback, depth: int, setup: Setup) -> None:
        self._callback = callback
        self._depth = depth
        workers = setup.py_num_workers if callback.is_indexed else 1
        self._ahead: deque[tuple[tuple[int, int], list[Task[Any]]]] = deque()
        arguments: tuple[Callback | bytes, Callable[[bytes], Callback] | None] = callback, None
        if setup.py_start_method != "fork":
            arguments = _pickled(callback, setup.py_callback_pickler)
        self._processes = Processes(workers, setup.py_start_method, _InWorker, *arguments)

    def __call__(self, epoch: int, iteration: int) -> object:
        if self._ahead and self._ahead[0][0] != (epoch, iteration):
            self._drop_ahead()
        while len(self._ahead) <= self._depth:
            place = epoch, iteration + len(self._ahead)
            self._ahead.append((place, self._submit(*place)))
        for part in self._ahead[0][1]:
            part.wait()  # Ctrl-C here loses no batch.
        del part
        results = list(map(Task.result, self._ahead.popleft()[1]))
        if not all(results):
            self._drop_ahead()
            raise StopIteration
        return results[0][0] if self._callback.batched else [s for (part,) in results for s in part]

    def _submit(self, epoch: int, iteration: int) -> list[Task[object]]:
        submit, workers = self._processes.submit, len(self._processes)
        if self._callback.batched:
            return [submit(iteration % workers, epoch, iteration, None)]
        size, count = self._callback.size, min(workers, self._callback.size)
        shares = (range(size * k // count, size * (k + 1) // count) for k in range(count))
        return [
            submit(worker % workers, epoch, iteration, rows)
            for worker, rows in enumerate(shares, iteration * count)
        ]

    def _drop_ahead(self) -> None:
        while self._ahead:
            for part in self._ahead.pop()[1]:
                part.cancel()
