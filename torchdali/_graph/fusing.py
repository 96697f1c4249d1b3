"""Runs a graph that is one recipe and some labels as the drop-in loader would run it.

The caller's thread writes the recipe, and native threads do the rest. Threads that take turns in
Python cost several times as much for each batch, and take the GIL from the training loop.

No analysis says which graphs qualify. The operators run in a context without data, and if one
asks for any, the workers take over. They also run again each iteration that fails here, and so give
its error: an iteration is a function of its Work alone.
"""

import contextlib
import dataclasses
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch

from torchdali._batches.batch import Batch
from torchdali._batches.images import OutputImages, SymbolicImages
from torchdali._batches.op_context import CPU, NeedsData, PlanningContext
from torchdali._engine.engine import MOST_IN_FLIGHT, Engine
from torchdali._engine.threads import Task, finished
from torchdali._graph.iteration import use_context
from torchdali._graph.nodes import Op
from torchdali._graph.plan import Plan, Work, separate
from torchdali._graph.workers import Workers
from torchdali._operators.producers import Drawn

# Readers of records come before the engine's stages, and need a start on them.
_READS_AHEAD = 2


def may_fuse(plan: Plan) -> bool:
    """Whether to try. All operators then run on the host, where only random ones would differ."""
    decoders = [op for op in plan.ops if op.declaration.name.startswith("decoders.image")]
    return (
        len(decoders) == 1
        and (decoders[0].device != "cpu") == plan.uses_gpu
        and not any(
            op.declaration.calls_python
            or (op.declaration.name.startswith("random.") and op.device != "cpu")
            for op in plan.ops
        )
    )


@dataclasses.dataclass(eq=False)
class Turn:
    """An iteration: first its reads of records, and then its outputs before the engine's part."""

    work: Work
    reads: list[Task[None]] = dataclasses.field(default_factory=list)
    drawn: dict[Op, Drawn] = dataclasses.field(default_factory=dict)
    outputs: list[Batch] | None = None
    outcome: Task[list[Batch]] | None = None  # The workers', or the finished batches.

    def is_read(self) -> bool:
        return all(read.done() for read in self.reads)


class Fuser:
    def __init__(
        self, plan: Plan, workers: Workers, threads: int, gpu: torch.device | None
    ) -> None:
        self._plan = plan
        self._workers = workers
        self._device, self._threads = gpu or CPU, threads
        self._context = PlanningContext(workers.crew, gpu)
        self._context.turn = contextlib.nullcontext()  # A lock that Ctrl-C left held would hang us.
        self._engine: Engine | None = None
        self._loading: deque[Turn] = deque()
        self._rendering: deque[Turn] = deque()
        self.applies = True
        self.depth = MOST_IN_FLIGHT

    def start(self, work: Work) -> Turn:
        turn = Turn(work)
        with self._or_else_the_workers(turn):
            turn.drawn = {op: self._read_ahead(drawn, turn) for op, drawn in work.drawn.items()}
            self._loading.append(turn)
        self._advance()
        return turn

    def finish(self, turn: Turn) -> Task[list[Batch]]:
        """For the oldest turn."""
        while turn in self._loading:
            for read in self._loading[0].reads:
                read.wait()
            self._advance()
        if turn.outcome is None:
            with self._or_else_the_workers(turn):
                turn.outcome = finished(self._take(turn))
            self._advance()
        assert turn.outcome is not None
        return turn.outcome

    @contextlib.contextmanager
    def _or_else_the_workers(self, turn: Turn) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.applies &= not isinstance(error, NeedsData)
            error.__traceback__ = None  # A load's error would tie itself, and us, into a cycle.
            turn.drawn, turn.outcome = {}, self._workers.start(turn.work)

    def _read_ahead(self, drawn: Drawn, turn: Turn) -> Drawn:
        if drawn.prepare is None:
            return drawn
        with use_context(self._context):
            read, finish = drawn.prepare()
        turn.reads.append(self._workers.in_background(read))
        self.depth = MOST_IN_FLIGHT + _READS_AHEAD
        return Drawn(drawn.samples, finish)

    def _advance(self) -> None:
        while self._loading and self._loading[0].is_read():
            with self._or_else_the_workers(turn := self._loading.popleft()):
                self._write_recipe(turn)
        if self._engine is not None and self._rendering:
            self._engine.run_ahead()
        elif not self.applies:
            self._engine = None

    def _write_recipe(self, turn: Turn) -> None:
        drawn, turn.drawn = turn.drawn, {}
        while turn.reads:
            turn.reads.pop().result()
        with use_context(self._context):
            batches = self._plan.evaluate(self._context, turn.work._replace(drawn=drawn))
            batches = [b.rendering() if isinstance(b, SymbolicImages) else b for b in batches]
            places = [k for k, batch in enumerate(batches) if isinstance(batch, OutputImages)]
            if len(places) != 1 or self._moves(places[0]) != self._plan.uses_gpu:
                raise NeedsData
            rendering: Any = batches.pop(places[0])
            batches = separate(batches)
        batches.insert(places[0], rendering)
        labels = [batch.data for k, batch in enumerate(batches) if self._is_label(k, batch)]
        if self._engine is None:
            self._engine = Engine(self._device, self._threads)
        self._engine.add(rendering.recipe(labels))
        turn.outputs = batches
        self._rendering.append(turn)

    def _moves(self, place: int) -> bool:
        return self._plan.outputs[place].device != "cpu"

    def _is_label(self, place: int, batch: Batch) -> bool:
        return self._moves(place) and not isinstance(batch, OutputImages)

    def _take(self, turn: Turn) -> list[Batch]:
        if turn not in self._rendering:
            raise InterruptedError
        assert self._engine is not None and turn.outputs is not None
        # Ctrl-C may have left a recipe without its turn, or a turn that nobody will take.
        if self._rendering[0] is not turn or len(self._engine) != len(self._rendering):
            self._rendering.clear()
            self._engine = None
            raise InterruptedError
        self._rendering.popleft()
        result = self._engine.take(hands_over=False)  # The pipeline does that.
        labels, batches = iter(result.labels), []
        for place, batch in enumerate(turn.outputs):
            if isinstance(batch, OutputImages):
                batches.append(batch.holding(result.images))
            else:
                batches.append(batch.holding(next(labels)) if self._moves(place) else batch)
        return batches
