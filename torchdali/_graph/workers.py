"""Threads that each run a whole iteration, on a CUDA stream of their own."""

import os
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from torchdali._batches.batch import Batch
from torchdali._batches.workbench import CPU, Workbench
from torchdali._engine.crew import Crew
from torchdali._graph.iteration import seated_at
from torchdali._graph.plan import Plan, Work


class Workers:
    def __init__(self, plan: Plan, count: int, threads: int, gpu: torch.device | None) -> None:
        self._plan = plan
        self.crew, turn = Crew(threads), threading.Lock()
        self._benches: queue.SimpleQueue[Workbench] = queue.SimpleQueue()
        for number in range(count):
            self._benches.put(Workbench(self.crew, threads, gpu, number, turn))
        self._pool = ThreadPoolExecutor(count, "torchdali-pipeline")
        weakref.finalize(self, _shut_down, self._pool, os.getpid())

    def start(self, work: Work) -> Future[list[Batch]]:
        return self._pool.submit(_at_a_bench, self._benches, self._plan.run, work)

    def run_here(self, work: Work) -> list[Batch]:
        return _at_a_bench(self._benches, self._plan.run, work)  # type: ignore[no-any-return]

    def start_load(self, load: Callable[[], Any]) -> Future[Any]:
        """Runs a reader alone, with its outputs on the host."""
        return self._pool.submit(_at_a_bench, self._benches, _load, load)


def finished(result: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(result)
    return future


def _load(bench: Workbench, load: Callable[[], Any]) -> Any:
    bench.device = CPU
    with seated_at(bench):
        return load()


def _at_a_bench(benches: Any, function: Callable[[Workbench, Any], Any], argument: Any) -> Any:
    bench = benches.get()
    try:
        return function(bench, argument)
    finally:
        benches.put(bench)


def _shut_down(pool: ThreadPoolExecutor, owner: int) -> None:
    if os.getpid() == owner:
        pool.shutdown(wait=False, cancel_futures=True)
