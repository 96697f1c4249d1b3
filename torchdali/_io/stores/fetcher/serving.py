"""The fetcher's main loop: a thread for each job, and a pool of threads for the jobs' reads."""

import contextlib
import errno
import os
import pickle
import resource
import select
import socket
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple

from torchdali._io.stores.fetcher.disk_cache import BLOCK_BYTES, CachedStore
from torchdali._io.stores.fetcher.ledger import Ledger
from torchdali._io.stores.fetcher.store import Store
from torchdali._io.stores.messages import (
    HEARTBEAT,
    READ_BYTES,
    REPLY,
    Failure,
    List,
    Object,
    ReadFiles,
    Reply,
    Request,
    Stat,
)
from torchdali._io.stores.settings import read_settings

_WATCH_SECONDS = 0.25


class _Task(NamedTuple):
    url: str
    call: Callable[[], object]


def main() -> None:
    """Serves until the parent hangs up or dies."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    os.closerange(3, min(limit, 1 << 20))  # The parent's libraries leave theirs open.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    control, parent = socket.socket(fileno=os.dup(0)), os.getppid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    control.settimeout(1)
    fetcher = _Fetcher()
    while os.getppid() == parent:
        try:
            message, descriptors, _, _ = socket.recv_fds(control, 16, 2)
        except TimeoutError:
            continue
        if not message:
            break
        threading.Thread(target=_Job(fetcher, *descriptors).run, daemon=True).start()
    os._exit(0)  # Without waiting for reads.


class _Cancelled(Exception):
    """The job has ended."""


class _Fetcher:
    def __init__(self) -> None:
        self.settings = read_settings()
        self.threads = ThreadPoolExecutor(self.settings.connections)
        self.threads_ahead = ThreadPoolExecutor(self.settings.connections)
        self.ledger_of = cache(Ledger)
        self.progress = 0  # Grows with each attempt that ends.

    def note_progress(self) -> None:
        self.progress += 1


class _Job:
    def __init__(self, fetcher: _Fetcher, connection: int, memory: int = -1) -> None:
        self._fetcher, self._descriptor = fetcher, connection
        self._connection = socket.socket(fileno=connection)
        self._connection.setblocking(True)
        self._memory = memory
        if memory >= 0:  # Tasks may outlast the connection.
            weakref.finalize(self, os.close, memory)
        self._used = 0  # The bytes of the memory that whole files have taken.
        self._left = 0  # The tasks that have not ended.
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._failure: Failure | None = None
        self._warnings: set[str] = set()

    def run(self) -> None:
        with self._connection, contextlib.suppress(ConnectionError, EOFError):
            try:
                with self._connection.makefile("rb") as file:
                    request, is_ahead = pickle.load(file)
                threads = self._fetcher.threads_ahead if is_ahead else self._fetcher.threads
                results = self._results_of(list(self._tasks(request)), threads)
                reply = Reply([] if self._failure else results, self._failure, [*self._warnings])
                self._connection.sendall(REPLY + pickle.dumps(reply))
            except pickle.UnpicklingError:  # The parent was interrupted as it sent the request.
                pass
            finally:
                self._ended.set()

    def _results_of(self, tasks: list[_Task], threads: ThreadPoolExecutor) -> list[object]:
        results: list[object] = [None] * len(tasks)
        self._left = len(tasks)
        for number, task in enumerate(tasks):
            threads.submit(self._run_task, task, results, number)
        progress = self._fetcher.progress
        while tasks and not self._ended.wait(_WATCH_SECONDS):
            if self._is_abandoned():
                raise EOFError
            if progress != (progress := self._fetcher.progress):
                with contextlib.suppress(BlockingIOError):
                    self._connection.send(HEARTBEAT, socket.MSG_DONTWAIT)
        return results

    def _is_abandoned(self) -> bool:
        poller = select.poll()
        poller.register(self._descriptor, select.POLLRDHUP)
        return bool(poller.poll(0))

    def _pause(self, seconds: float) -> None:
        if self._ended.wait(seconds) or self._is_abandoned():
            raise _Cancelled

    def _run_task(self, task: _Task, results: list[object], number: int) -> None:
        failure = None
        try:
            self._pause(0)
            results[number] = task.call()
        except _Cancelled:
            failure = Failure(errno.ECANCELED, os.strerror(errno.ECANCELED), "")
        except Failure as error:
            failure = Failure(*error.args)  # Without the frames, which hold this job.
        except BaseException as error:  # Its text might hold credentials.
            code = error.errno if isinstance(error, OSError) and error.errno else errno.EIO
            text = f"{os.strerror(code)} ({type(error).__name__})"
            failure = Failure(code, text, task.url)
        self._fetcher.note_progress()
        with self._lock:
            self._left -= 1
            self._failure = self._failure or failure
            if self._failure or not self._left:
                self._ended.set()

    def _tasks(self, request: Request) -> Iterator[_Task]:
        store = Store(self._fetcher.settings, self._pause, self._fetcher.note_progress)
        if isinstance(request, Stat):
            yield from (_Task(url, partial(store.stat, url)) for url in request.urls)
            return
        if isinstance(request, List):
            yield _Task(request.url, partial(store.list, *request))
            return
        reader: Store | CachedStore = store
        if request.cache is not None:
            ledger = self._fetcher.ledger_of(request.cache.folder)
            reader = CachedStore(store, request.cache, ledger, self._warnings.add)
        if isinstance(request, ReadFiles):
            yield from (_Task(url, partial(self._read_file, url, reader)) for url in request.urls)
            return
        for number, offset, size, place in request.reads:
            found = request.objects[number]
            for start, end in _pieces(offset, size, by_block=request.cache is not None):
                where = start, end - start, place + start - offset
                yield _Task(found.url, partial(self._read_range, found, reader, *where))

    def _read_range(
        self, found: Object, reader: Store | CachedStore, offset: int, size: int, place: int
    ) -> None:
        self._write(reader.read_range(found, offset, size), place)

    def _read_file(self, url: str, reader: Store | CachedStore) -> tuple[int, int] | Failure:
        try:
            data = reader.read_file(url)[0]
        except Failure as failure:
            if not failure.of_one_file:
                raise
            return Failure(*failure.args)
        with self._lock:
            place, self._used = self._used, self._used + len(data)
        self._write(data, place)
        return place, len(data)

    def _write(self, data: memoryview, place: int) -> None:
        while data:
            written = os.pwrite(self._memory, data, place)
            data, place = data[written:], place + written


def _pieces(offset: int, size: int, by_block: bool) -> Iterator[tuple[int, int]]:
    """The start and end of each request for a range."""
    end, step = offset + size, READ_BYTES if size > 2 * READ_BYTES else size
    while offset < end:
        start, offset = offset, offset + (BLOCK_BYTES - offset % BLOCK_BYTES if by_block else step)
        yield start, min(offset, end)
