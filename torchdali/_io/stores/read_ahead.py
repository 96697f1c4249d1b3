"""Reads an epoch's batches far ahead, within a budget of memory."""

import collections
import itertools
import os
import threading
import time
import weakref
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from torchdali._io.read_errors import raise_copy
from torchdali._io.stores.jobs import Job
from torchdali._io.stores.memory import Fetched, Pool
from torchdali._io.stores.merging import Column, Ranges, merge
from torchdali._io.stores.messages import READ_BYTES, DiskCache, Object
from torchdali._io.stores.reading import FilesRead, request_for

MEMORY_BUDGET = 2 << 30
_PLANS_PER_HORIZON = 8
_MOST_LOAD_BYTES = 4 * READ_BYTES
_MOST_READS_IN_A_LOAD = 256
# The limit on running loads grows with each that ends. So on a slow link the first batch does not
# share the line with a whole budget, and a look at one batch downloads little.
_FIRST_RUNNING, _MOST_RUNNING = 4, 64
_MOST_FILE_BATCHES = 16
_FIRST_GUESS_OF_FILE_BYTES = 128 << 10
# One fetcher's Python code handles a few thousand files a second.
_CORES_PER_FETCHER, _MOST_FETCHERS = 4, 4


class _Load:
    """Reads that share a job and a slot. The tickets and batches that need them keep it alive."""

    def __init__(self, reads: Ranges) -> None:
        self.reads, self.size = reads, int(reads.sizes.sum())
        self.start = 0
        self.job: Job | None = None
        self.error: Exception | None = None  # Why it could not start.


class Ticket:
    """A batch that was added to a ReadAhead."""

    def __init__(self, owner: "ReadAhead", sizes: Column, end: int) -> None:
        self._owner, self._sizes = owner, sizes
        self.end = end  # The bytes that were added up to here.
        self.unplanned = len(sizes)
        self.loads: list[_Load] = []
        # For each range: the number of its load among those, and its place within that.
        self.holders, self.places = np.zeros((2, len(sizes)), np.int64)

    def done(self) -> bool:
        return self._owner._is_done(self)

    def result(self, timeout: float | None = None) -> Fetched:
        """Gives the bytes once. After a timeout, it may be called again."""
        pool = self._owner._wait(self, _deadline(timeout))
        loads, self.loads = self.loads, []
        starts = np.array([load.start for load in loads], np.int64)[self.holders] + self.places
        return Fetched(pool.view(*loads), np.stack([starts, self._sizes], 1), {})


class ReadAhead:
    """Ranges of objects, a batch at a time, in the order of their use.

    Neighbours in a file are read together if they are used within half a budget of each other.
    What a batch waits for is read even if the budget is spent.
    """

    def __init__(
        self, objects: Sequence[Object], budget: int = MEMORY_BUDGET, cache: DiskCache | None = None
    ) -> None:
        self._objects, self._budget, self._cache = objects, budget, cache
        self._horizon = budget // 2
        self._step = self._horizon // _PLANS_PER_HORIZON + 1
        self._added = self._planned = self._taken = 0  # Positions in the bytes of all batches.
        self._is_finished = False
        self._tickets = weakref.WeakValueDictionary[int, Ticket]()
        self._ticket_numbers = itertools.count()
        # Tables whose rows are: object, offset, size, position, ticket, row within the ticket.
        self._unplanned: list[Column] = []
        self._waiting: collections.deque[weakref.ref[_Load]] = collections.deque()
        self._running: collections.deque[tuple[_Load, weakref.finalize[..., object]]]
        self._running = collections.deque()
        self._most_running = _FIRST_RUNNING
        self._pool: Pool | None = Pool(budget)
        self._lock = threading.Lock()

    @property
    def path(self) -> str:
        """The memory of its results, as a file that other processes can read."""
        assert self._pool is not None
        return f"/proc/{os.getpid()}/fd/{self._pool.file.descriptor}"

    @property
    def wants_more(self) -> bool:
        ahead = self._budget + self._horizon + self._step
        return not self._is_finished and self._added - self._taken < ahead

    def add(self, numbers: ArrayLike, offsets: ArrayLike, sizes: ArrayLike) -> Ticket:
        table = np.empty((6, np.size(sizes)), np.int64)
        table[0], table[1], table[2] = numbers, offsets, sizes
        with self._lock:
            number = next(self._ticket_numbers)
            table[3], table[4] = self._added + table[2].cumsum() - table[2], number
            table[5] = np.arange(table.shape[1])
            self._added += int(table[2].sum())
            self._tickets[number] = ticket = Ticket(self, table[2], self._added)
            self._unplanned.append(table)
            if self._added - self._horizon >= self._planned + self._step:
                self._plan(self._added - self._horizon)
                self._advance()
        return ticket

    def finish(self) -> None:
        """Says that no batch will follow."""
        with self._lock:
            self._is_finished = True
            while self._pool is not None and self._unplanned:
                self._plan(self._planned + self._horizon + 1)
            self._advance()

    def close(self) -> None:
        """Batches that were given stay valid."""
        self._is_finished, self._pool = True, None
        self._unplanned, self._waiting, self._running = [], collections.deque(), collections.deque()
        for ticket in list(self._tickets.values()):
            ticket.loads = []

    def _is_done(self, ticket: Ticket) -> bool:
        with self._lock:
            self._demand(ticket)
            self._advance()
            return all(load.job is None or load.job.done() for load in ticket.loads)

    def _wait(self, ticket: Ticket, deadline: float | None) -> Pool:
        with self._lock:
            pool = self._demand(ticket)
            self._taken = max(self._taken, ticket.end)
            self._advance()
            for load in ticket.loads:
                if load.job is None:
                    assert load.error is not None
                    raise_copy(load.error)
                load.job.result(deadline)
        return pool

    def _demand(self, ticket: Ticket) -> Pool:
        if self._pool is None:
            raise RuntimeError("the reader has been closed")
        if ticket.unplanned:
            self._plan(ticket.end + 1)
        for load in ticket.loads:
            self._start(load)
        return self._pool

    def _plan(self, position: int) -> None:
        """Makes loads of all reads that are first used before this position."""
        table, self._planned = np.concatenate(self._unplanned, 1), max(self._planned, position)
        near = table[3] < position + self._horizon
        far, table = table[:, ~near], table[:, near]
        if table.size:
            reads, holders = merge(Ranges(*table[:3]), min(READ_BYTES, self._step))
            first_uses = np.full(len(reads.sizes), position)
            np.minimum.at(first_uses, holders, table[3])
            due = np.argsort(first_uses, kind="stable")[: np.count_nonzero(first_uses < position)]
            renumbered = np.full(len(reads.sizes), -1)
            renumbered[due] = np.arange(len(due))
            holders = renumbered[holders]
            if len(due):
                self._make_loads(reads.take(due), table[:, holders >= 0], holders[holders >= 0])
            table = table[:, holders < 0]
        self._unplanned = [rest for rest in (table, far) if rest.size]

    def _make_loads(self, reads: Ranges, table: Column, holders: Column) -> None:
        places = reads.sizes.cumsum() - reads.sizes
        groups = places // min(_MOST_LOAD_BYTES, self._step)
        groups += np.arange(len(places)) // _MOST_READS_IN_A_LOAD
        opens_load = np.diff(groups, prepend=-1) != 0
        firsts, load_of_read = np.flatnonzero(opens_load), opens_load.cumsum() - 1
        edges = itertools.pairwise([*firsts.tolist(), None])
        loads = [_Load(reads.take(slice(*edge))) for edge in edges]
        self._waiting.extend(map(weakref.ref, loads))
        starts = (places - places[firsts][load_of_read] - reads.offsets)[holders] + table[1]
        firsts = np.flatnonzero(np.diff(table[4], prepend=-1))
        for first, end in itertools.pairwise([*firsts.tolist(), table.shape[1]]):
            if (ticket := self._tickets.get(int(table[4, first]))) is None:
                continue
            used, within = np.unique(load_of_read[holders[first:end]], return_inverse=True)
            rows = table[5, first:end]
            ticket.holders[rows] = within + len(ticket.loads)
            ticket.places[rows] = starts[first:end]
            ticket.loads += map(loads.__getitem__, used.tolist())
            ticket.unplanned -= end - first

    def _advance(self) -> None:
        """Lets go of the loads that have ended, and starts those that there is room for."""
        while self._running and (job := self._running[0][0].job) and job.done():
            release = self._running.popleft()[1]
            if job.has_failed:
                release.detach()  # Its other reads may still write to the slot.
            self._most_running = min(self._most_running + 1, _MOST_RUNNING)
        while self._pool and self._waiting and len(self._running) < self._most_running:
            if (load := self._waiting[0]()) is not None:
                if load.job is None and self._pool.used + load.size > self._budget:
                    break
                self._start(load)
            self._waiting.popleft()

    def _start(self, load: _Load) -> None:
        if load.job is not None or load.error is not None or self._pool is None:
            return
        load.start, release = self._pool.lend(max(load.size, 1), load)
        places = load.start + load.reads.sizes.cumsum() - load.reads.sizes
        try:
            request = request_for(self._objects, load.reads, places, self._cache)
        except ValueError as error:  # It belongs to the batch that needs it.
            load.error = error.with_traceback(None)
            return
        load.job = Job(request, self._pool.file, ahead_in=0)
        self._running.append((load, release))


class FilesTicket:
    """A batch that was added to a FilesAhead."""

    def __init__(self, owner: "FilesAhead", paths: Sequence[str]) -> None:
        self._owner, self.paths = owner, paths
        self.read: FilesRead | None = None

    def done(self) -> bool:
        return self._owner._start(self).done()

    def result(self, timeout: float | None = None) -> Fetched:
        """Gives the bytes once. After a timeout, it may be called again."""
        fetched = self._owner._start(self).result(_deadline(timeout))
        self.read = None
        self._owner._note_taken(self, fetched)
        return fetched


class FilesAhead:
    """Whole files, a batch at a time, in the order of their use. It is for one thread."""

    def __init__(self, budget: int = MEMORY_BUDGET, cache: DiskCache | None = None) -> None:
        self._budget, self._cache = budget, cache
        self._file_bytes = _FIRST_GUESS_OF_FILE_BYTES
        self._most_batches = 2  # It grows, as ReadAhead's limit does.
        self._tickets = weakref.WeakKeyDictionary[FilesTicket, None]()  # In order.
        self._is_finished = False
        fetchers = min(len(os.sched_getaffinity(0)) // _CORES_PER_FETCHER, _MOST_FETCHERS)
        self._fetchers = itertools.cycle(range(max(fetchers, 1)))

    @property
    def wants_more(self) -> bool:
        return not self._is_finished and len(self._tickets) < _MOST_FILE_BATCHES

    def add(self, paths: Sequence[str]) -> FilesTicket:
        ticket = FilesTicket(self, paths)
        self._tickets[ticket] = None
        self._advance()
        return ticket

    def finish(self) -> None:
        self._is_finished = True

    def close(self) -> None:
        self._is_finished = True
        while self._tickets:
            self._tickets.popitem()[0].read = None

    def _note_taken(self, ticket: FilesTicket, fetched: Fetched) -> None:
        self._tickets.pop(ticket, None)
        self._file_bytes = fetched.memory.size // max(len(ticket.paths), 1)
        self._most_batches = min(self._most_batches + 1, _MOST_FILE_BATCHES)
        self._advance()

    def _advance(self) -> None:
        room = self._budget
        for ticket in list(itertools.islice(self._tickets, self._most_batches)):
            if (room := room - len(ticket.paths) * self._file_bytes) < 0:
                break
            self._start(ticket)

    def _start(self, ticket: FilesTicket) -> FilesRead:
        if ticket.read is None:
            ticket.read = FilesRead(ticket.paths, self._cache, next(self._fetchers))
        return ticket.read


def _deadline(timeout: float | None) -> float | None:
    return None if timeout is None else time.monotonic() + timeout
