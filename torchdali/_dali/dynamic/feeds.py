"""A reader's batches: drawn ahead, read in the background, and handed to the loop as calls."""

import functools
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence

import torch

from torchdali._dali.data.batch import Batch
from torchdali._dali.data.op_context import CPU, OpContext, PlanningContext, op_context
from torchdali._dali.dynamic.calls import Call, Origin, call_of
from torchdali._dali.dynamic.lookahead import Lookahead
from torchdali._dali.execution.executor import start_producer
from torchdali._dali.execution.iteration import use_context, use_context_and_stream
from torchdali._dali.graph.errors import blame
from torchdali._dali.graph.nodes import DataNode, Op
from torchdali._dali.ops.producers import Drawn, RandomKey, Setup
from torchdali._dali.ops.readers.reading import Reader
from torchdali._engine.processes import forks_put_off, start_put_off_processes
from torchdali._io.blocking_pool import BlockingPool
from torchdali._runtime.streams import adopt_thread
from torchdali._runtime.threads import Task, Threads

_READS_AHEAD = 2
_STREAM = 4  # After that of the calls.


def _load(drawn: Drawn, context: OpContext, op: Op, key: RandomKey) -> tuple[Batch, ...]:
    context.count, context.random_key = drawn.samples, key
    context.device = CPU if op.device == "cpu" or context.gpu is None else context.gpu
    outputs: Batch | tuple[Batch, ...] = drawn.load()
    return outputs if isinstance(outputs, tuple) else (outputs,)


def _load_in_background(
    drawn: Drawn, context: OpContext, op: Op, key: RandomKey
) -> tuple[Batch, ...]:
    if context.stream:
        adopt_thread(context.stream.device)
    with use_context_and_stream(context), forks_put_off():
        return _load(drawn, context, op, key)


def _raise(error: Exception) -> None:
    raise error


class _Draw:
    """One batch of a reader. The loop and the threads of its guesses may all wait for it."""

    def __init__(self, drawn: Drawn, state_after: list[int]) -> None:
        self.drawn, self.state_after = drawn, state_after
        self.reading: Task[tuple[Batch, ...]] | None = None
        self._lock = threading.Lock()

    def wait(self) -> None:
        assert self.reading is not None
        with self._lock:
            self.reading.wait()

    def outputs(self) -> tuple[Batch, ...]:
        assert self.reading is not None
        self.wait()
        return self.reading.result()

    def outputs_for_operator(self) -> tuple[Batch, ...]:
        """As `outputs`, within an operator's context. It loads them if nobody has begun to."""
        if self.reading is None:
            return self.drawn.load()  # type: ignore[no-any-return]
        with op_context().waiting():
            self.wait()
        if self.reading.exception() is not None:  # Each caller gets an error of its own to blame.
            return self.drawn.load()  # type: ignore[no-any-return]
        return self.reading.result()


class _Draws:
    """The batches that have been drawn and not yet delivered."""

    def __init__(self, op: Op, reader: Reader, seed: int, batch_size: int, threads: int) -> None:
        self._op, self._reader, self._seed, self._batch_size = op, reader, seed, batch_size
        self._waiting: deque[_Draw] = deque()
        self._thread = Threads(1, "torchdali-reader")
        self.pool, self._threads = BlockingPool(threads), threads
        self._context: OpContext | None = None
        self.gpu: torch.device | None = None  # With one, files are read into pinned memory.
        self.were_files_read = False  # By a call, as no guess had foreseen it.
        self.delivered = 0

    def _at(self, number: int) -> _Draw:
        assert number >= self.delivered
        while len(self._waiting) <= number - self.delivered:
            try:
                drawn = self._reader.draw()
            except Exception as error:  # It is raised at its batch's turn.
                drawn = Drawn(self._batch_size, functools.partial(_raise, error))
            self._waiting.append(_Draw(drawn, self._reader.state()))
        return self._waiting[number - self.delivered]

    def start_reading(self, number: int) -> _Draw:
        if (draw := self._at(number)).reading is None:
            if self._context is None or self._context.gpu != self.gpu:
                self._context = OpContext(self.pool, self._threads, self.gpu, _STREAM)
            start_put_off_processes()
            how = draw.drawn, self._context, self._op, (self._seed, number)
            draw.reading = self._thread.submit(_load_in_background, *how)
        return draw

    def peek(self, number: int) -> Drawn:
        """A later batch, for a guess. The engine reads whole files itself."""
        if self._op.declaration.gives_files:
            return self._at(number).drawn
        draw = self.start_reading(number)
        load = draw.outputs_for_operator
        return Drawn(draw.drawn.samples, load, lambda: (draw.wait, load))

    def pop(self) -> _Draw:
        self._at(self.delivered)
        self.delivered += 1
        return self._waiting.popleft()


def _files_of(draws: "weakref.ref[_Draws]", draw: _Draw) -> Batch:
    if (alive := draws()) is not None:
        alive.were_files_read = True
    outputs = draw.outputs_for_operator()
    return outputs[0] if isinstance(outputs, tuple) else outputs


class Feed:
    def __init__(
        self, op: Op, seed: int, batch_size: int, threads: int, gpu: torch.device | None
    ) -> None:
        reader = start_producer(op, Setup(batch_size, seed, deque(), 0, "fork", None))
        assert isinstance(reader, Reader)
        self.op, self.batch_size, self.reader = op, batch_size, reader
        self._seed, self._gpu, self._owner = seed, gpu, os.getpid()
        self.draws = _Draws(op, reader, seed, batch_size, threads)
        self.draws.gpu = gpu
        self._planning = PlanningContext(self.draws.pool, threads, None)
        self.lookahead = Lookahead()
        self._lock = threading.Lock()  # One thread may fetch batches while another works on them.
        self.state = reader.state()  # After the last batch that was delivered.

    @property
    def delivered(self) -> int:
        return self.draws.delivered

    def restore(self, state: list[int], delivered: int) -> None:
        self.reader.restore(state)
        self.state, self.draws.delivered = state, delivered

    def foreseen(
        self, ops: Sequence[Op], origin: Origin, threads: int, may_guess: bool
    ) -> tuple[Batch, ...] | None:
        """The results of the last of some calls on one of its batches, if they were made ahead."""
        if os.getpid() != self._owner:
            return None
        with self._lock:
            self.draws.gpu = self._gpu or call_of(ops[-1]).gpu or self.draws.gpu
            return self.lookahead.take(ops, origin, self, threads, may_guess)

    def next(self) -> list[DataNode]:
        if os.getpid() != self._owner:
            raise RuntimeError("this reader was started by the process that forked; make it anew")
        with self._lock:
            return self._next()

    def _next(self) -> list[DataNode]:
        op, draws, number = self.op, self.draws, self.delivered
        # A loop may fetch one batch before it works on the last.
        self.lookahead.forget_before(number - 1)
        gives_files = op.declaration.gives_files
        if not gives_files or (draws.were_files_read and not self.lookahead.is_at_work):
            for later in range(number, number + 1 + _READS_AHEAD):
                draws.start_reading(later)
        draws.were_files_read = False
        draw = draws.pop()
        self.state = draw.state_after
        try:
            outputs = self._labels(draw, number) if gives_files else draw.outputs()
        except Exception as error:
            blame(error, op.declaration.name, op.where)
            raise
        calls = [self._call(number, place, batch) for place, batch in enumerate(outputs)]
        if gives_files:  # They stay unread until a call needs them.
            load: Callable[[], Batch] = functools.partial(_files_of, weakref.ref(draws), draw)
            calls[0].results, calls[0].drawn = None, Drawn(self.batch_size, load)
        return [
            DataNode(Op(op.declaration, [], {}, op.device, op.where, call=call), 0)
            for call in calls
        ]

    def _labels(self, draw: _Draw, number: int) -> tuple[Batch, ...]:
        with use_context(self._planning):
            return _load(draw.drawn, self._planning, self.op, (self._seed, number))

    def _call(self, number: int, place: int, batch: Batch) -> Call:
        origin = Origin(weakref.ref(self), number, place)
        key = self._seed, number
        return Call(self.batch_size, key, self._gpu, origin=origin, results=(batch,))
