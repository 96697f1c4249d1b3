"""Makes the iterators of torch's DataLoader survive forks, dead workers and errors."""

import itertools
import os
import traceback
import weakref
from multiprocessing import connection
from typing import Any

from torch.utils.data import DataLoader

from torchdali._engine.engine import FORKED
from torchdali._engine.processes import disown

_DYING_SECONDS = 0.5
# Iterators that have workers, and the process that started them.
_owners: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()


def start_iterator(loader: DataLoader[Any]) -> Any:
    """Replaces persistent workers of which one has died, as all do at Ctrl-C in a terminal."""
    if _has_lost_workers(loader):
        loader._iterator = None
    was_running = loader._iterator is not None
    try:
        batches = DataLoader.__iter__(loader)
    except RuntimeError:
        if not (was_running and _has_lost_workers(loader)):
            raise
        return start_iterator(loader)  # They were still dying.
    if loader.num_workers:
        _owners[batches] = os.getpid()
    return batches


def next_batch(batches: Any) -> Any:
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
    """Its sockets close before it counts as dead, and torch then gives the socket's error."""
    working = itertools.compress(batches._workers, batches._workers_status)
    workers = {worker.sentinel: worker for worker in working}
    for sentinel in connection.wait(list(workers), _DYING_SECONDS):
        workers[sentinel].join(_DYING_SECONDS)
        raise RuntimeError(f"DataLoader worker (pid {workers[sentinel].pid}) exited unexpectedly")


def check_owner(batches: Any) -> None:
    if batches in _owners and _owners[batches] != os.getpid():
        raise RuntimeError(FORKED)


def _has_lost_workers(loader: DataLoader[Any]) -> bool:
    kept: Any = loader._iterator
    return kept is not None and (kept._shutdown or not all(w.is_alive() for w in kept._workers))


def _leave_workers_to_the_parent() -> None:
    """A forked child would end them when it drops their iterator, or exits."""
    for batches in _owners:
        batches._shutdown = True
        disown(batches._workers)


os.register_at_fork(after_in_child=_leave_workers_to_the_parent)
