"""Python threads for work that may hang, and for callers that may be interrupted.

concurrent.futures does for neither: it joins its threads at exit, and Ctrl-C within a method of a
Future can leave its lock held. Here the caller's side takes no lock that a thread needs.
"""

import atexit
import contextlib
import ctypes
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from typing import Any, Generic, NoReturn, TypeVar, overload

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Value_co = TypeVar("_Value_co", covariant=True)
# How long the exit waits for running tasks, and then for them to heed SystemExit.
_PATIENCE_SECONDS = 2.0
_LAST_PATIENCE_SECONDS = 1.0
# How long it waits for a user's daemon thread to call us again. That may be blocked for good.
_CALLER_PATIENCE_SECONDS = 0.5
# How long it waits for such a thread to clean up once dismissed, which is slow on a busy machine.
_CLEAN_UP_SECONDS = 5.0
_threads: "weakref.WeakKeyDictionary[threading.Thread, _Inbox]" = weakref.WeakKeyDictionary()
_daemon_callers: "weakref.WeakSet[threading.Thread]" = weakref.WeakSet()
_dismissed: list[threading.Thread] = []
exiting = threading.Event()


class Task(Generic[_Value_co]):
    """A call's outcome, for one thread to wait for."""

    def __init__(self, function: Callable[..., _Value_co], *arguments: object) -> None:
        self._call: tuple[Callable[..., _Value_co], tuple[object, ...]] | None = function, arguments
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._ended = threading.Lock()
        self._ended.acquire()

    def run(self) -> None:
        call, self._call = self._call, None
        try:
            if call is None:
                raise CancelledError
            self._outcome = call[0](*call[1]), None
        except BaseException as error:
            self._outcome = None, error
        self._ended.release()
        del self, call  # An error refers to this frame.

    def cancel(self) -> None:
        """Has no effect once it has begun."""
        self._call = None

    def done(self) -> bool:
        return self._outcome is not None

    def wait(self, seconds: float = -1) -> None:
        if self._outcome is None:
            self._ended.acquire(timeout=seconds)

    def exception(self) -> BaseException | None:
        self.wait()
        assert self._outcome is not None
        return self._outcome[1]

    def result(self) -> _Value_co:
        self.wait()
        assert self._outcome is not None
        result, error = self._outcome
        if error is None:
            return result  # type: ignore[no-any-return]
        try:
            note_caller()  # The exit cancels tasks, which is no news to a daemon thread.
            raise error
        finally:
            del self, error


@overload
def finished(result: _Result) -> Task[_Result]: ...
@overload
def finished(result: None, error: Exception) -> Task[NoReturn]: ...
def finished(result: object, error: Exception | None = None) -> Task[object]:
    task: Task[object] = Task(int)
    task._outcome = result, error
    return task


class _Inbox:
    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[Task[object] | None] = queue.SimpleQueue()
        self._owner = os.getpid()
        self._is_closed = False

    def serve(self) -> None:
        with contextlib.suppress(SystemExit):
            while (task := self.tasks.get()) is not None:
                if self._is_closed:
                    task.cancel()
                task.run()
                del task
        self.tasks.put(None)  # For the next thread.

    def close(self) -> None:
        if os.getpid() == self._owner:
            self._is_closed = True
            self.tasks.put(None)


class Threads:
    """A pool whose threads start on demand. Dropping it ends them, and cancels waiting tasks."""

    def __init__(self, count: int, name: str) -> None:
        self._unstarted, self._name = count, name
        self._inbox = _Inbox()
        weakref.finalize(self, self._inbox.close)

    def submit(self, function: Callable[..., _Result], *arguments: object) -> Task[_Result]:
        note_caller()
        if exiting.is_set():
            raise exit_error()
        if self._unstarted > 0:
            thread = threading.Thread(target=self._inbox.serve, name=self._name, daemon=True)
            _threads[thread] = self._inbox
            self._unstarted -= 1  # First: one thread alone keeps the order of its tasks.
            try:
                thread.start()
            except BaseException:
                self._unstarted += thread not in threading.enumerate()
                raise
        self._inbox.tasks.put(task := Task(function, *arguments))
        return task

    def map(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        tasks = [self.submit(function, item) for item in items]
        try:
            return list(map(Task.result, tasks))
        finally:
            while tasks:
                tasks.pop().cancel()


def note_caller() -> None:
    """Ends a daemon thread once the exit has begun, and makes the exit wait for that."""
    if (thread := threading.current_thread()).daemon:
        if exiting.is_set():
            raise exit_error()
        _daemon_callers.add(thread)


def exit_error() -> BaseException:
    """For whoever asks for more while the interpreter exits. A daemon thread ends without noise."""
    if threading.current_thread().daemon:
        _dismissed.append(threading.current_thread())
        return SystemExit()
    return RuntimeError("torchdali cannot load data while the interpreter exits")


def _end_threads() -> None:
    """A thread that returns from torch to a dying interpreter aborts it; one that sleeps cannot."""
    exiting.set()
    for inbox in list(_threads.values()):
        inbox.close()
    for thread in _survivors(_threads, _PATIENCE_SECONDS):
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
        )
    _survivors(_threads, _LAST_PATIENCE_SECONDS)
    _survivors(_daemon_callers, _CALLER_PATIENCE_SECONDS)
    _survivors(_dismissed, _CLEAN_UP_SECONDS)


def _survivors(among: Iterable[threading.Thread], seconds: float) -> list[threading.Thread]:
    # Python cannot wait for a thread that it did not start.
    threads = [thread for thread in list(among) if not isinstance(thread, threading._DummyThread)]
    deadline = time.monotonic() + seconds
    for thread in filter(threading.Thread.is_alive, threads):
        thread.join(max(deadline - time.monotonic(), 0))
    return list(filter(threading.Thread.is_alive, threads))


# Exit hooks run last to first, and the first finalizer adds that of all finalizers. So our threads
# end before what they use is closed.
weakref.finalize(exiting, int)
atexit.register(_end_threads)
