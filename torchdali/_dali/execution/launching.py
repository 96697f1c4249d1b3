"""Runs a graph whose data is on the GPU already, on the caller's thread.

Such an iteration only launches kernels, which takes less time than handing it to a thread. A launch
does not wait for the stream. That is safe since all iterations, the workers' too, share one stream.
"""

import contextlib
import dataclasses
from collections.abc import Iterator

import torch

from torchdali._compat.modes import default_modes
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.op_context import OpContext
from torchdali._dali.execution.iteration import use_context
from torchdali._dali.execution.plan import Plan, Work
from torchdali._dali.execution.workers import Workers
from torchdali._dali.graph.nodes import Op
from torchdali._engine.engine import without_frames
from torchdali._runtime.streams import on_stream
from torchdali._runtime.threads import Task, finished


@dataclasses.dataclass(eq=False)
class Launch:
    """One iteration. It has no outcome until it is launched, or if Ctrl-C has struck meanwhile."""

    work: Work
    outcome: Task[list[Batch]] | None = None
    done: torch.cuda.Event | None = None


class _CallersContext(OpContext):
    has_waited = False

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        self.has_waited = True
        yield


class Launcher:
    def __init__(
        self, plan: Plan, workers: Workers, threads: int, gpu: torch.device | None
    ) -> None:
        self._plan, self._workers = plan, workers
        # It is dropped for good when the workers get an iteration, so the two never overlap.
        self._context: _CallersContext | None = None
        if gpu is not None and plan.shares_a_stream and all(map(_only_launches, plan.ops)):
            # No lock, as one that Ctrl-C left held would hang the caller.
            turn = contextlib.nullcontext()
            self._context = _CallersContext(workers.pool, threads, gpu, 0, turn, workers.videos)

    def takes(self, work: Work) -> bool:
        if not (work.drawn and all(drawn.is_on_gpu for drawn in work.drawn.values())):
            self._context = None
        return self._context is not None

    def launch(self, launch: Launch) -> None:
        context, self._context = self._context, None  # Ctrl-C may leave it in disorder.
        assert context is not None and context.stream is not None
        with default_modes(), on_stream(context.stream), torch.no_grad(), use_context(context):
            try:
                outcome = finished(self._plan.evaluate(context, launch.work))
            except Exception as error:
                outcome = finished(None, without_frames(error))
        launch.done = context.stream.record_event()
        launch.outcome = outcome
        # An operator that waits for its results would hold up the training loop.
        self._context = None if context.has_waited else context

    def finish(self, launch: Launch) -> Task[list[Batch]]:
        """Waits until the outputs are complete."""
        if launch.outcome is None:
            self._context, launch.outcome = None, self._workers.start(launch.work)
        if launch.done is not None:
            launch.done.synchronize()
        return launch.outcome


def _only_launches(op: Op) -> bool:
    """False if it calls the user's code, or brings data from the GPU to the host."""
    if op.declaration.is_producer:
        return True
    if op.declaration.calls_python or op.declaration.is_heavy:
        return False
    on_host = op.needs() if op.device == "cpu" else op.needs()[len(op.inputs) :]
    shapes = [node for place, node in enumerate(op.inputs) if place in op.declaration.shape_inputs]
    return all(node.device == "cpu" or any(node is own for own in shapes) for node in on_host)
