"""The settings under which calls run: when, on which GPU and stream, and on how many threads."""

import contextlib
import enum
import functools
import os
import threading
import weakref
from collections.abc import Iterator

import torch

from torchdali._dali.dynamic import devices
from torchdali._dali.dynamic.calls import call_of
from torchdali._dali.dynamic.checkpoints import Checkpoint
from torchdali._dali.dynamic.devices import Device, Stack, Stream
from torchdali._dali.dynamic.evaluating import evaluate
from torchdali._dali.graph.nodes import DataNode, Op
from torchdali._engine.devices import usable_cores


class EvalMode(enum.Enum):
    """When calls run, within ``with``.

    Under ``deferred`` and ``eager``, a call runs when its result is needed. Under ``sync_cpu`` and
    ``sync_full`` it has run, on the GPU too, by the time it returns.
    """

    deferred = 1
    eager = 2
    sync_cpu = 3
    sync_full = 4
    default = 2

    @staticmethod
    def current() -> "EvalMode":
        """The mode of the innermost ``with``."""
        return _thread.modes[-1]

    def __enter__(self) -> "EvalMode":
        _thread.modes.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _thread.modes.pop()


def _positive(threads: object) -> int:
    if not isinstance(threads, int) or isinstance(threads, bool):
        raise TypeError(f"the number of threads must be an integer, got {threads!r}")
    if threads < 1:
        raise ValueError(f"the number of threads must be positive, got {threads}")
    return threads


_chosen_threads: int | None = None


@functools.cache
def _default_threads(process: int) -> int:
    given = os.environ.get("DALI_NUM_THREADS")
    return _positive(int(given)) if given else usable_cores()


def set_num_threads(n: int | None) -> None:
    """Sets the number of threads for contexts that have none of their own. None undoes that."""
    global _chosen_threads
    _chosen_threads = None if n is None else _positive(n)


def get_num_threads() -> int:
    """The number that was set, or else ``DALI_NUM_THREADS``, or else that of the usable cores."""
    return _chosen_threads or _default_threads(os.getpid())


class ThreadPool:
    """A number of threads, for :class:`EvalContext`. Each calling thread gets that many."""

    def __init__(self, num_threads: int | None = None, *, device_id: int | None = -1) -> None:
        self._num_threads = get_num_threads() if num_threads is None else _positive(num_threads)
        self._device_id = device_id

    @property
    def num_threads(self) -> int:
        """The number of threads."""
        return self._num_threads

    @property
    def device_id(self) -> int | None:
        """The GPU that was given, or else the current one."""
        return Device.current().device_id if self._device_id == -1 else self._device_id


class EvalContext:
    """The threads, GPU and stream of the calls within ``with``. Leaving it runs those calls."""

    def __init__(
        self,
        *,
        num_threads: int | None = None,
        device_id: int | None = None,
        cuda_stream: object = None,
        thread_pool: ThreadPool | None = None,
    ) -> None:
        if num_threads is not None and thread_pool is not None:
            raise ValueError("num_threads and thread_pool exclude each other")
        self._pool = thread_pool if num_threads is None else ThreadPool(num_threads)
        self._stream = devices.stream(stream=cuda_stream, device_id=device_id)
        self._device_id = device_id if self._stream is None else self._stream.device_id
        self._calls: weakref.WeakSet[Op] = weakref.WeakSet()
        self._cache: dict[object, object] = {}

    @staticmethod
    def current() -> "EvalContext":
        """The context of the innermost ``with``, or else the default one."""
        return _thread.contexts[-1]

    @staticmethod
    def default() -> "EvalContext":
        """This thread's default context."""
        return _thread.contexts[0]

    @property
    def num_threads(self) -> int:
        """The number of native threads."""
        return get_num_threads() if self._pool is None else self._pool.num_threads

    @property
    def thread_pool(self) -> ThreadPool:
        """The context's :class:`ThreadPool`."""
        return self._pool or ThreadPool(device_id=self.device_id)

    @property
    def device_id(self) -> int | None:
        """The number of its GPU, or None if there is none."""
        return Device.current().device_id if self._device_id is None else self._device_id

    @property
    def cuda_stream(self) -> Stream | None:
        """The stream on which inputs are written and results read. By default it is torch's."""
        if (chosen := self._chosen_stream()) is not None or (number := self.device_id) is None:
            return chosen
        return Stream(stream=torch.cuda.current_stream(number))

    @functools.cached_property
    def checkpoint(self) -> Checkpoint:
        """The checkpoint that ``checkpoint.current()`` gives within this context."""
        return Checkpoint()

    def evaluate_all(self) -> None:
        """Runs the calls whose results are still held, and that no later call has taken."""
        for op in sorted(self._calls, key=lambda op: op.number):
            self._calls.discard(op)
            if not call_of(op).readers:
                evaluate(DataNode(op, 0), self.num_threads)

    def cache_results(self, invocation: object, results: object) -> None:
        """Keeps a value under a key, for as long as the context lives."""
        self._cache[invocation] = results

    def cached_results(self, invocation: object) -> object:
        """The value that was kept under a key, or None."""
        return self._cache.get(invocation)

    def _chosen_stream(self) -> Stream | None:
        return self._stream or devices.get_current_stream()

    def __enter__(self) -> "EvalContext":
        (entry := contextlib.ExitStack()).enter_context(applied(self))
        _thread.entries.append(entry)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with _thread.entries.pop():
            if kind is None:
                self.evaluate_all()


@contextlib.contextmanager
def applied(context: EvalContext | None) -> Iterator[None]:
    """Makes a context the current one."""
    if context is None:
        yield
        return
    with devices.using_gpu(context._device_id), _thread.contexts.holding(context):
        yield


class _Thread(threading.local):
    def __init__(self) -> None:
        self.modes = [EvalMode.default]
        self.contexts = Stack([EvalContext()])
        self.entries: list[contextlib.ExitStack] = []


_thread = _Thread()
