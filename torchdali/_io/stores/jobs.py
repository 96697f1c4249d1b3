"""Starts this process's fetcher, and gives it jobs. No thread runs here on their behalf."""

import contextlib
import errno
import functools
import importlib.util
import os
import pickle
import select
import signal
import socket
import sys
import threading
import time
import warnings
import weakref
from pathlib import Path

from torchdali._io.read_errors import with_status
from torchdali._io.stores.memory import MemoryFile
from torchdali._io.stores.messages import (
    HEARTBEAT,
    INSTALL,
    REPLY,
    Failure,
    List,
    ReadRanges,
    Reply,
    Request,
)
from torchdali._io.stores.settings import read_settings
from torchdali._io.stores.urls import is_url
from torchdali._program.types import ReadStatus
from torchdali._runtime.processes import FORKED
from torchdali._runtime.threads import note_caller

# The package's own __init__ would import torch.
_PROGRAM = """import sys
package = sys.modules["torchdali"] = type(sys)("torchdali")
package.__path__, sys.path[:] = sys.argv[1:2], sys.argv[2:]
from torchdali._io.stores.fetcher.serving import main
main()"""
# A fetcher serves for as long as these variables stay as they were at its start.
_PREFIXES = "AWS_", "GOOGLE_", "GCE_", "AZURE_", "IDENTITY_", "SSL_CERT_", "TORCHDALI_STORE_"
_SUFFIXES = "_PROXY", "_proxy"
# Terminals and schedulers send these to all of a job's processes, and the trainer may go on.
_SIGNALS_FOR_THE_PARENT = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2
_WATCH_SECONDS = 0.25
_MOST_CLIENT_THREADS = 8


class _Fetcher:
    """The fetcher's process. It ends when this is dropped, or when this process ends."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.variables, self.settings = variables, read_settings()
        self.control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        threads = min(len(os.sched_getaffinity(0)), _MOST_CLIENT_THREADS)
        # With a heap for each thread, glibc keeps each one's peak, and their sum creeps up.
        defaults = {"TOKIO_WORKER_THREADS": str(threads), "MALLOC_ARENA_MAX": "1"}
        paths = [str(Path(__file__).parents[2]), *map(str, sys.path)]
        with theirs:
            theirs.setblocking(True)  # Whatever socket.setdefaulttimeout says.
            # subprocess would wait on a pipe, which another thread's fork can keep open.
            self._pid = os.posix_spawn(
                sys.executable,
                [sys.executable, "-S", "-c", _PROGRAM, *paths],
                {**defaults, **os.environ},
                file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)],
                setsigmask=_SIGNALS_FOR_THE_PARENT,
            )
        self.control.settimeout(self.settings.longest_request)
        self.end = weakref.finalize(self, _end, self._pid, self.control, os.getpid())

    @property
    def is_alive(self) -> bool:
        return self.end.alive and _is_running(self._pid)


def _is_running(pid: int) -> bool:
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except ChildProcessError:
        return False


def _end(pid: int, control: socket.socket, owner: int) -> None:
    control.close()
    if os.getpid() != owner:
        return
    if _is_running(pid):
        os.kill(pid, signal.SIGKILL)
    deadline = time.monotonic() + 1  # One that waits for a dead mount does not die.
    with contextlib.suppress(ChildProcessError):
        while not os.waitpid(pid, os.WNOHANG)[0] and time.monotonic() < deadline:
            time.sleep(0.001)


_fetchers: dict[int, _Fetcher] = {}
_lock = threading.Lock()


def drop_fetchers() -> None:
    """Ends this process's fetchers or, in a forked child, leaves them to the parent."""
    global _lock
    _lock = threading.Lock()
    while _fetchers:
        _fetchers.popitem()[1].end()


os.register_at_fork(after_in_child=drop_fetchers)


def _fetcher(number: int) -> _Fetcher:
    names = (name for name in os.environ if name.startswith(_PREFIXES) or name.endswith(_SUFFIXES))
    variables = {name: os.environ[name] for name in names}
    with _lock:
        fetcher = _fetchers.get(number)
        if fetcher is None or fetcher.variables != variables or not fetcher.is_alive:
            fetcher = _fetchers[number] = _Fetcher(variables)
        return fetcher


class Job:
    """A request on a connection of its own, for one thread at a time. Dropping it cancels it.

    `memory` is where reads go. A job that reads ahead names one of several fetchers, and does not
    hold up the jobs that someone waits for.
    """

    def __init__(
        self, request: Request, memory: MemoryFile | None = None, ahead_in: int | None = None
    ) -> None:
        self._request, self._memory, self._ahead_in = request, memory, ahead_in
        self._owner = os.getpid()
        self._reply: Reply | None = None
        self._has_restarted = False
        self._watched_at = 0.0
        if any(map(is_url, self._urls())):
            _require_obstore()
        self._send()

    @property
    def has_failed(self) -> bool:
        return self._reply is not None and self._reply.failure is not None

    def done(self) -> bool:
        """Whether the reply has come. It does in the end, even if the fetcher is dead or stuck."""
        while self._reply is None and self._receive(0):
            pass
        if self._reply is None:
            self._watch()
        return self._reply is not None

    def result(self, deadline: float | None = None) -> list[object]:
        """The deadline is in `time.monotonic`. After that TimeoutError, the job goes on."""
        while not self.done():
            note_caller()
            if deadline is not None and time.monotonic() >= deadline:
                late = Failure(errno.ETIMEDOUT, "timed out waiting for a read", self._urls()[0])
                raise error_of(late)
            self._receive(_WATCH_SECONDS)
        assert self._reply is not None
        while self._reply.warnings:
            warnings.warn(self._reply.warnings.pop(), stacklevel=1)
        if self._reply.failure is not None:
            raise error_of(self._reply.failure)
        return self._reply.results

    def _watch(self) -> None:
        if (now := time.monotonic()) < self._watched_at + _WATCH_SECONDS:
            return
        # In steps, since the clock also runs while both processes are suspended.
        self._silence += min(now - self._watched_at, 4 * _WATCH_SECONDS)
        self._watched_at = now
        if not self._fetcher.is_alive:
            self._restart()
        elif self._silence > self._fetcher.settings.longest_request * 1.1:
            self._fetcher.end()
            self._fail(errno.ETIMEDOUT, f"no read has ended for {self._silence:.0f} seconds")

    def _urls(self) -> list[str]:
        request = self._request
        if isinstance(request, ReadRanges):
            return [found.url for found in request.objects.values()]
        return [request.url] if isinstance(request, List) else request.urls

    def _send(self) -> None:
        self._fetcher = _fetcher(self._ahead_in or 0)
        self._received = bytearray()
        self._silence, self._watched_at = 0.0, time.monotonic()
        self._connection, theirs = socket.socketpair()
        self._hang_up = weakref.finalize(self, _hang_up, self._connection, self._owner)
        self._connection.settimeout(self._fetcher.settings.longest_request)
        descriptors = [theirs.fileno()] + ([self._memory.descriptor] if self._memory else [])
        with contextlib.suppress(ConnectionError):  # Receiving shows that it has died.
            with theirs:
                socket.send_fds(self._fetcher.control, [b"job"], descriptors)
            self._connection.sendall(pickle.dumps((self._request, self._ahead_in is not None)))

    def _receive(self, seconds: float) -> bool:
        """Returns whether anything came."""
        if os.getpid() != self._owner:
            raise RuntimeError(FORKED)
        poller = select.poll()
        poller.register(self._connection, select.POLLIN)
        if not poller.poll(seconds * 1000):
            return False
        try:
            data = self._connection.recv(1 << 16)
        except ConnectionError:
            data = b""
        self._silence = 0.0
        self._received += data if self._received else data.lstrip(HEARTBEAT)
        if not data:
            try:
                self._reply = pickle.loads(self._received.removeprefix(REPLY))
                self._hang_up()
            except (EOFError, pickle.UnpicklingError):
                self._restart()
        return True

    def _restart(self) -> None:
        self._fetcher.end()
        self._hang_up()
        if self._has_restarted:
            self._fail(errno.EIO, "the process that reads from stores has died twice")
        else:
            self._has_restarted = True
            self._send()

    def _fail(self, number: int, text: str) -> None:
        self._reply = Reply([], Failure(number, text, self._urls()[0]), [])
        self._hang_up()


def _hang_up(connection: socket.socket, owner: int) -> None:
    if os.getpid() == owner:
        connection.shutdown(socket.SHUT_RDWR)  # A forked child may hold it open.
    connection.close()


@functools.cache
def _require_obstore() -> None:
    if importlib.util.find_spec("obstore") is None:
        raise ModuleNotFoundError(f"reading from a URL needs obstore: {INSTALL}", name="obstore")


def error_of(failure: Failure) -> OSError:
    error = OSError(failure.number, failure.text, failure.name)  # It picks the subclass.
    return with_status(error, ReadStatus.MISSING if failure.of_one_file else ReadStatus.TRANSIENT)
