"""Processes for Pillow or PyAV, once it has so much to do that threads would wait for the GIL.

Some of Pillow's decoders hold the GIL throughout, and it parses every header in Python. PyAV hands
the GIL over about nine times for each packet that it lists or decodes. The processes are forked, so
they have the user's plugins and patches, as the stock loader's workers do.
"""

import contextlib
import gc
import os
import pickle
import queue
import signal
import socket
import struct
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import NoReturn, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from torchdali._io.sources import Source
from torchdali._runtime.finalizers import when_dropped
from torchdali._runtime.memory import keep_heap

HasRoom = Callable[[int], bool]
Pixels = NDArray[np.uint8]
_Result = TypeVar("_Result")

# Forking stalls the caller, so it waits until the work has used this much CPU time, at this rate.
_LEAST_SECONDS = 0.5
_LEAST_CORES = 0.25
_ASKS_FOR_ROOM, _DONE, _FAILED = range(3)
_REPLY = struct.Struct("4q")  # One of those, and a number of pixels or a shape.

_put_off: "queue.SimpleQueue[weakref.ref[DecodingProcesses]]" = queue.SimpleQueue()


class _ThisThread(threading.local):
    may_fork = True


_this_thread = _ThisThread()


@contextlib.contextmanager
def forks_put_off() -> Iterator[None]:
    """For a background thread. Its forks wait for `start_put_off_processes`."""
    _this_thread.may_fork = False
    try:
        yield
    finally:
        _this_thread.may_fork = True


def start_put_off_processes() -> None:
    """Call it now and then, in the user's thread."""
    with contextlib.suppress(queue.Empty):
        while _this_thread.may_fork and not _put_off.empty():
            if (processes := _put_off.get_nowait()()) is not None:
                processes._start()


class DecodingProcesses:
    """A thread takes an idle one, and waits for it. They end when this is dropped."""

    def __init__(self, count: int, library: str, patience: float = 0) -> None:
        """A thread waits so many seconds for an idle process, and then does the work itself."""
        self._count, self._library, self._patience = count, library, patience
        self._created = time.monotonic()
        self._seconds = 0.0
        self._children: list[tuple[int, socket.socket]] = []
        self._idle: queue.SimpleQueue[socket.socket] = queue.SimpleQueue()
        self._has_started = False
        self._owner = os.getpid()
        when_dropped(self, _end, self._children, at_exit=True)

    def start_if_needed(self) -> None:
        """Only the user's thread forks.

        A fork can hang a BLAS call that another thread is making, and while it lasts, filelock
        makes any other fork fail.
        """
        least = max(_LEAST_SECONDS, _LEAST_CORES * (time.monotonic() - self._created))
        if self._has_started or self._count == 1 or self._seconds < least:
            return
        self._has_started = True
        if _this_thread.may_fork:
            self._start()
        else:
            _put_off.put(weakref.ref(self))

    def _start(self) -> None:
        if os.getpid() != self._owner:  # A forked child has inherited the request.
            return
        try:
            for _ in range(self._count):
                self._fork()
        except (OSError, RuntimeError) as error:
            warnings.warn(
                f"torchdali could not start its processes for {self._library} ({error}), so that "
                "goes on in threads, which may be slower",
                stacklevel=1,
            )

    def _fork(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            for end in ours, theirs:
                end.setblocking(True)  # Whatever the default timeout.
            if (pid := os.fork()) == 0:
                _run_child(theirs)
            on_failure.pop_all()
        self._children.append((pid, ours))
        self._idle.put(ours)

    def run(
        self, decode: Callable[..., Pixels], source: object, *how: object, has_room: HasRoom
    ) -> Pixels:
        """Gives `decode(source, *how, has_room)`.

        A file that fails in a process is decoded again here, for the very error.
        """
        settings = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
        # Before a process is taken, since pickling may read the source, and fail.
        request = pickle.dumps((settings, decode, (source, *how))) if self._children else b""
        try:
            channel = self._idle.get(timeout=self._patience) if request else None
        except queue.Empty:
            channel = None
        if channel is None:
            return self._run_here(decode, source, *how, has_room)
        answers: list[bool] = []

        def claim_once(pixels: int) -> bool:
            answers[:] = answers or [has_room(pixels)]
            return answers[0]

        try:
            pixels = _ask(channel, request, claim_once)
        except (EOFError, ConnectionError):
            raise OSError(f"cannot decode {source}: the process that decoded it died") from None
        self._idle.put(channel)
        return decode(source, *how, claim_once) if pixels is None else pixels

    def call(self, function: Callable[..., _Result], source: Source, *how: object) -> _Result:
        """Gives `function(source, *how)`, which may be anything that can be pickled."""
        pickled = self.run(_pickled, source, function, how, has_room=bool)
        return cast(_Result, pickle.loads(pickled.data))

    def _run_here(self, decode: Callable[..., Pixels], *arguments: object) -> Pixels:
        start = time.thread_time()
        pixels = decode(*arguments)
        self._seconds += time.thread_time() - start
        return pixels


def _pickled(
    source: Source, function: Callable[..., object], how: tuple[object, ...], _: HasRoom
) -> Pixels:
    return np.frombuffer(pickle.dumps(function(source, *how)), np.uint8).reshape(1, 1, -1)


def _ask(channel: socket.socket, request: bytes, has_room: HasRoom) -> Pixels | None:
    reply = bytearray(_REPLY.size)
    while True:
        channel.sendall(request, socket.MSG_NOSIGNAL)
        _receive(channel, memoryview(reply))
        kind, *numbers = _REPLY.unpack(reply)
        if kind != _ASKS_FOR_ROOM:
            break
        request = pickle.dumps(has_room(numbers[0]))
    if kind == _FAILED:
        return None
    pixels = np.empty(numbers, np.uint8)
    _receive(channel, pixels.reshape(-1).data)
    return pixels


def _receive(channel: socket.socket, room: memoryview) -> None:
    while room:
        if not (count := channel.recv_into(room, 0, socket.MSG_WAITALL)):
            raise EOFError
        room = room[count:]


def _run_child(channel: socket.socket) -> NoReturn:
    try:
        gc.freeze()  # The parent's garbage may hold tensors on the GPU, and descriptors.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # They are the parent's.
        # With no copy of the parent's end, this one closes when the parent dies.
        os.closerange(3, channel.fileno())
        os.closerange(channel.fileno() + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        keep_heap()
        # A new thread has none of the caller's modes.
        thread = threading.Thread(target=_serve, args=(channel,))
        thread.start()
        thread.join()
    finally:
        os._exit(0)


def _serve(channel: socket.socket) -> None:
    def has_room(pixels: int) -> bool:
        channel.sendall(_REPLY.pack(_ASKS_FOR_ROOM, pixels, 0, 0))
        return bool(pickle.load(requests))

    with contextlib.suppress(EOFError, ConnectionError), channel.makefile("rb") as requests:
        while True:
            settings, decode, arguments = pickle.load(requests)
            Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = settings
            try:
                pixels = decode(*arguments, has_room)
            except Exception:
                channel.sendall(_REPLY.pack(_FAILED, 0, 0, 0))
            else:
                channel.sendall(_REPLY.pack(_DONE, *pixels.shape))
                channel.sendall(pixels.reshape(-1).data)


def _end(children: list[tuple[int, socket.socket]]) -> None:
    for pid, _ in children:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    for pid, channel in children:
        with contextlib.suppress(ChildProcessError):  # The program may ignore SIGCHLD.
            os.waitpid(pid, 0)
        channel.close()
