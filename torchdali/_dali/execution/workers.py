"""Threads that each run a whole iteration."""

import functools
import queue
import threading
from collections.abc import Callable
from typing import TypeVar

import torch

from torchdali._dali.data.batch import Batch
from torchdali._dali.data.op_context import OpContext
from torchdali._dali.data.video_threads import VideoThreads
from torchdali._dali.execution.plan import Plan, Work
from torchdali._engine.processes import forks_put_off, start_put_off_processes
from torchdali._io.blocking_pool import BlockingPool
from torchdali._runtime.streams import adopt_thread
from torchdali._runtime.threads import Task, Threads

_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")


class Workers:
    def __init__(self, plan: Plan, count: int, threads: int, gpu: torch.device | None) -> None:
        self._plan = plan
        self.pool, turn = BlockingPool(threads), threading.Lock()
        self.videos = videos = VideoThreads(threads)
        self._contexts: queue.SimpleQueue[OpContext] = queue.SimpleQueue()
        for number in range(count):
            stream = 0 if plan.shares_a_stream else number
            self._contexts.put(OpContext(self.pool, threads, gpu, stream, turn, videos))
        self._threads = Threads(count, "torchdali-pipeline")
        self._new_context = functools.partial(OpContext, self.pool, threads, gpu, 0, None, videos)
        self._callers_context: OpContext | None = None

    def start(self, work: Work) -> Task[list[Batch]]:
        start_put_off_processes()
        return self._threads.submit(_in_a_context, self._contexts, self._plan.run, work)

    def start_failure(self, work: Work, error: Exception) -> Task[list[Batch]]:
        """A task that always raises, for an iteration that has failed on the fused way.

        If an operator finds fault with a file or its header, it raises that error, which names the
        operator as an unfused graph does. Otherwise it raises the given one.
        """
        fail = functools.partial(_fail, self._plan, [error])
        return self._threads.submit(_in_a_context, self._contexts, fail, work)

    def run_here(self, work: Work) -> list[Batch]:
        # Only a context that Ctrl-C has not left in disorder is used again.
        context, self._callers_context = self._callers_context or self._new_context(), None
        batches = self._plan.run(context, work)
        self._callers_context = context
        return batches

    def in_background(self, call: Callable[[], None]) -> Task[None]:
        return self._threads.submit(call)


def _fail(plan: Plan, errors: list[Exception], context: OpContext, work: Work) -> None:
    plan.check(context, work)
    raise errors.pop()  # A frame that still held the error would form a cycle with it.


def _in_a_context(
    contexts: "queue.SimpleQueue[OpContext]",
    function: Callable[[OpContext, _Argument], _Result],
    argument: _Argument,
) -> _Result:
    context = contexts.get()
    try:
        if context.stream:
            adopt_thread(context.stream.device)
        with forks_put_off():
            return function(context, argument)
    finally:
        contexts.put(context)
