"""Keeps a few iterations under way. Readers and sources draw on the caller's thread, in order."""

import dataclasses
import os
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch

from torchdali._compat import torch_names
from torchdali._dali.data.batch import Batch
from torchdali._dali.execution.fitting import GraphFit
from torchdali._dali.execution.fusing import Fuser, Turn
from torchdali._dali.execution.launching import Launch, Launcher
from torchdali._dali.execution.plan import Plan, Work
from torchdali._dali.execution.report import PipelineReport
from torchdali._dali.execution.workers import Workers
from torchdali._dali.graph.errors import blame
from torchdali._dali.graph.nodes import Op
from torchdali._dali.ops.producers import Drawn, Producer, Setup
from torchdali._engine.engine import without_frames
from torchdali._runtime.threads import Task, finished

# With a GPU, one iteration reads files while the next uploads and the third computes.
_MOST_AT_ONCE = 3
# On a shared stream, more cost little memory, and they keep both Python and the readers busy.
_MORE_ON_ONE_STREAM = 2

_Queued = Task[list[Batch]] | Turn | Launch


class Place(NamedTuple):
    """Where a pipeline stands between two iterations."""

    iteration: int
    states: list[list[int] | None]


def start_producer(op: Op, setup: Setup) -> Producer:
    try:
        producer: Producer = op.declaration.call([], op.arguments, 0)
        producer.start(setup)
    except Exception as error:
        blame(error, op.declaration.name, op.where)
        raise
    return producer


def draw_from(op: Op, producer: Producer) -> Drawn:
    try:
        if producer.is_starved():
            raise RuntimeError("it has no data; call feed_input before running the pipeline")
        return producer.draw()
    except StopIteration:
        raise
    except Exception as error:
        blame(error, op.name or op.declaration.name, op.where)
        raise


class Executor:
    def __init__(
        self,
        plan: Plan,
        producers: dict[Op, Producer],
        batch_size: int,
        threads: int,
        depth: int,
        gpu: torch.device | None,
    ) -> None:
        self._plan = plan
        self._producers = producers
        self._batch_size = batch_size
        self._owner = os.getpid()
        calls_python = any(op.declaration.calls_python for op in plan.ops)
        # Running further ahead would show in when the user's functions are called.
        more = min(depth, _MORE_ON_ONE_STREAM) if plan.shares_a_stream else 0
        self._depth = depth if gpu is None or calls_python else depth + 1 + more
        in_order = any(
            op.declaration.calls_python and not op.declaration.is_producer for op in plan.ops
        )
        workers = 1 if gpu is None or in_order else min(self._depth, _MOST_AT_ONCE + more)
        self._workers = Workers(plan, workers, threads, gpu)
        self._fit = fit = GraphFit(plan)
        self._fuser = Fuser(plan, fit, self._workers, threads, gpu) if fit.report.fused else None
        self._launcher = Launcher(plan, self._workers, threads, gpu)
        self._queue: deque[tuple[_Queued, Place]] = deque()
        self._number = 0
        self._drawing_from: Place | None = None  # Stays set if Ctrl-C strikes meanwhile.
        self.has_ended = False
        self.delivered = self._place()

    def __len__(self) -> int:
        return len(self._queue)

    def report(self) -> PipelineReport:
        report = (self._fuser or self._fit).report
        return dataclasses.replace(report, video=self._workers.videos.summary())

    def restore(self, place: Place) -> None:
        self._move_to(place)
        self.delivered = place

    def schedule(self, prepare: Callable[[], None], at_least: int = 0) -> None:
        """Fills the queue, as far as the data goes. `prepare` comes before each iteration."""
        self._check_process()
        self._undo_interrupted_draw()
        least = len(self._queue) + at_least
        while not self.has_ended and len(self._queue) < max(least, self._wanted_depth()):
            try:
                prepare()
                if self._is_starved():
                    return
                self._drawing_from = self._place()
                task = self._start(self._draw())
            except StopIteration:
                self.has_ended, self._drawing_from = True, None
                return
            except Exception as error:
                if not self._queue and self._drawing_from is None:
                    raise
                # Its frames refer to us, and so would keep our threads until the next collection.
                task = finished(None, without_frames(error))
            self._number += 1
            self._queue.append((task, self._place()))
            self._drawing_from = None
            if isinstance(task, Launch):  # Only now, so that Ctrl-C loses no batch.
                self._launcher.launch(task)

    def take(self) -> list[Batch]:
        self._check_process()
        self._undo_interrupted_draw()
        if not self._queue:
            raise StopIteration
        task = self._outcome(self._queue[0][0])
        task.wait()  # Ctrl-C here loses no batch.
        self.delivered = self._queue[0][1]
        self._queue.popleft()
        try:
            return task.result()
        finally:
            del task

    def discard(self) -> None:
        self._outcome(self._queue.popleft()[0]).cancel()

    def reset(self) -> None:
        if self.has_ended:
            self.has_ended = False
            for producer in self._producers.values():
                producer.reset()
            if not self._queue:
                self.delivered = self._place()

    def _check_process(self) -> None:
        if os.getpid() != self._owner:
            raise RuntimeError("this pipeline was built by the process that forked; build it anew")

    def _move_to(self, place: Place) -> None:
        for producer, state in zip(self._producers.values(), place.states, strict=True):
            if state is not None:
                producer.restore(state)
        self._number = place.iteration

    def _undo_interrupted_draw(self) -> None:
        if (place := self._drawing_from) is None:
            return
        if not self._queue or self._queue[-1][1].iteration <= place.iteration:
            if None in place.states and len(place.states) > 1:
                raise RuntimeError(
                    "this pipeline was interrupted while it drew from its sources, which may be "
                    "out of step; build it anew"
                )
            self._move_to(place)
        self._drawing_from = None

    def _is_starved(self) -> bool:
        """Whether an external source lacks data. That is an error if no batch is queued."""
        for op, producer in self._producers.items():
            if producer.is_starved():
                if not self._queue:
                    draw_from(op, producer)
                return True
        return False

    def _draw(self) -> dict[Op, Drawn]:
        """Draws from every producer even if one fails, so that they stay in step."""
        drawn: dict[Op, Drawn] = {}
        errors: list[Exception] = []
        try:
            for op, producer in self._producers.items():
                try:
                    drawn[op] = draw_from(op, producer)
                except StopIteration:
                    if not errors:
                        raise
                except Exception as error:
                    errors.append(error)
            if errors:
                raise errors[0]
            return drawn
        finally:
            errors.clear()

    def _wanted_depth(self) -> int:
        if self._fuser is None or not self._fuser.report.fused:
            return self._depth
        return max(self._depth, self._fuser.depth)

    def _outcome(self, queued: _Queued) -> Task[list[Batch]]:
        if isinstance(queued, Task):
            return queued
        if isinstance(queued, Launch):
            return self._launcher.finish(queued)
        assert self._fuser is not None
        return self._fuser.finish(queued)

    def _place(self) -> Place:
        return Place(self._number, [producer.state() for producer in self._producers.values()])

    def _start(self, drawn: dict[Op, Drawn]) -> _Queued:
        counts = {item.samples for item in drawn.values()} or {self._batch_size}
        if len(counts) > 1:
            raise ValueError(
                f"readers and external sources gave batches of the sizes {sorted(counts)}"
            )
        work = Work(self._number, counts.pop(), drawn)
        if self._fuser is not None and self._fuser.report.fused:
            return self._fuser.start(work)
        if self._launcher.takes(work):
            return Launch(work)
        self._workers.videos.start_processes_if_needed()
        if not torch_names.is_profiling():
            return self._workers.start(work)
        # torch's profiler records only the thread that started it.
        for earlier, _ in self._queue:
            self._outcome(earlier).wait()
        return finished(self._workers.run_here(work))
