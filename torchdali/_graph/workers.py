"""Threads that each run a whole iteration, on a CUDA stream of their own."""

import functools
import queue
import threading
from collections.abc import Callable
from typing import Any

import torch

from torchdali._batches.batch import Batch
from torchdali._batches.workbench import Workbench
from torchdali._engine.crew import Crew
from torchdali._engine.streams import adopt_thread
from torchdali._engine.threads import Task, Threads
from torchdali._graph.plan import Plan, Work


class Workers:
    def __init__(self, plan: Plan, count: int, threads: int, gpu: torch.device | None) -> None:
        self._plan = plan
        self.crew, turn = Crew(threads), threading.Lock()
        self._benches: queue.SimpleQueue[Workbench] = queue.SimpleQueue()
        for number in range(count):
            self._benches.put(Workbench(self.crew, threads, gpu, number, turn))
        self._threads = Threads(count, "torchdali-pipeline")
        self._new_bench = functools.partial(Workbench, self.crew, threads, gpu, 0)
        self._callers_bench: Workbench | None = None

    def start(self, work: Work) -> Task[list[Batch]]:
        return self._threads.submit(_at_a_bench, self._benches, self._plan.run, work)

    def run_here(self, work: Work) -> list[Batch]:
        # Only a bench that Ctrl-C has not left in disorder is used again.
        bench, self._callers_bench = self._callers_bench or self._new_bench(), None
        batches = self._plan.run(bench, work)
        self._callers_bench = bench
        return batches

    def in_background(self, call: Callable[[], None]) -> Task[None]:
        return self._threads.submit(call)


def _at_a_bench(benches: Any, function: Callable[[Workbench, Any], Any], argument: Any) -> Any:
    bench = benches.get()
    try:
        if bench.stream:
            adopt_thread(bench.stream.device)
        return function(bench, argument)
    finally:
        benches.put(bench)
