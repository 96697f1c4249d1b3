"""Makes the iterators of torch's DataLoader survive forks, dead workers and errors."""

import contextlib
import itertools
import os
import traceback
import weakref
from collections.abc import Callable, Iterator
from multiprocessing import connection
from typing import Any, Protocol, TypeVar

from torch.utils.data import DataLoader

from torchdali._runtime.processes import FORKED, disown

_DYING_SECONDS = 0.5
_Batch = TypeVar("_Batch")
# Iterators that have workers, and the process that started them.
_owners: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()


class _WithWorkers(Protocol):
    """The private parts of an iterator that hands out batches of indices to workers."""

    _try_put_index: Callable[[], None]
    _task_info: dict[int, tuple[object, ...]]


def start_iterator(
    loader: DataLoader[object], build: Callable[[DataLoader[object]], Any] | None = None
) -> Any:
    """Replaces persistent workers of which one has died, as all do at Ctrl-C in a terminal.

    `build` stands in for the loader's `_get_iterator`.
    """
    batches = None if has_lost_workers(loader._iterator) else loader._iterator
    if batches is not None:
        try:
            batches._reset(loader)
        except RuntimeError:
            if not has_lost_workers(batches):
                raise
            batches = None  # They were still dying.
    if batches is None:
        loader._iterator = None
        batches = (build or type(loader)._get_iterator)(loader)
    if loader.num_workers and hasattr(batches, "_workers"):
        _owners[batches] = os.getpid()
        loader._iterator = batches if loader.persistent_workers else None
    return batches


@contextlib.contextmanager
def sampler_held(batches: _WithWorkers, owed: list[Callable[[], None]]) -> Iterator[None]:
    """Keeps the iterator from drawing a new batch for each that it gives. `owed` gets the draws."""
    draw = batches._try_put_index
    batches._try_put_index = lambda: owed.append(draw)
    try:
        yield
    finally:
        del batches._try_put_index


def has_pending(batches: _WithWorkers) -> bool:
    """Asked for a batch without any, an iterator would take its epoch for over."""
    return bool(batches._task_info)


def next_batch(batches: Iterator[_Batch]) -> _Batch:
    check_owner(batches)
    try:
        return next(batches)
    except Exception as error:
        # torch ties a worker's error into a cycle with the iterator. The workers would live until
        # the next collection, which would then wait five seconds for each.
        if batches in _owners:
            traceback.clear_frames(error.__traceback__)
            if isinstance(error, (EOFError, ConnectionError)):
                _name_a_dying_worker(batches)
        raise


def _name_a_dying_worker(batches: Any) -> None:
    """Reports a dying worker, for which torch would only give the error of its closed socket."""
    working = itertools.compress(batches._workers, batches._workers_status)
    workers = {worker.sentinel: worker for worker in working}
    for sentinel in connection.wait(list(workers), _DYING_SECONDS):
        workers[sentinel].join(_DYING_SECONDS)
        raise RuntimeError(f"DataLoader worker (pid {workers[sentinel].pid}) exited unexpectedly")


def is_timeout(error: Exception) -> bool:
    """torch raises a plain RuntimeError, so only its text tells."""
    return type(error) is RuntimeError and str(error).startswith("DataLoader timed out")


def check_owner(batches: object) -> None:
    if batches in _owners and _owners[batches] != os.getpid():
        raise RuntimeError(FORKED)


def has_lost_workers(kept: Any) -> bool:
    return kept is not None and (kept._shutdown or not all(w.is_alive() for w in kept._workers))


def _leave_workers_to_the_parent() -> None:
    """A forked child would end them when it drops their iterator, or exits."""
    for batches in _owners:
        batches._shutdown = True
        disown(batches._workers)


os.register_at_fork(after_in_child=_leave_workers_to_the_parent)
