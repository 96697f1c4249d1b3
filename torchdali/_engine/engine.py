"""A queue of recipes that are worked on ahead of their turn."""

import itertools
import os
import traceback
import weakref
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass

import torch

from torchdali._engine.job import Job, Result
from torchdali._engine.recipe import Recipe
from torchdali._engine.streams import LANES, hand_over
from torchdali._engine.workers import Workers


@dataclass
class _Turn:
    prepared: "Future[Job] | None"
    finished: "Future[Result] | None" = None


class Engine:
    """Results come in the order of their recipes, and so do errors.

    Every queued recipe is read at once, but only the next few get device memory. Dropping the
    engine abandons its queue and ends its threads, without waiting for either.
    """

    def __init__(self, device: torch.device, threads: int) -> None:
        self._workers = Workers(device, threads)
        self._turns: deque[_Turn] = deque()
        self._owner = os.getpid()

    def __len__(self) -> int:
        return len(self._turns)

    def add(self, recipe: Recipe) -> None:
        self._check_process()
        prepared = self._workers.preparers.submit(_prepare, recipe, weakref.ref(self._workers))
        self._turns.append(_Turn(prepared))

    def add_failure(self, error: Exception) -> None:
        failed: Future[Result] = Future()
        failed.set_exception(error)
        self._turns.append(_Turn(None, failed))

    def run_ahead(self) -> None:
        """Starts the next few. Call it after letting go of old results, whose memory they reuse."""
        for turn in itertools.islice(self._turns, LANES):
            if turn.prepared is not None:
                workers = weakref.ref(self._workers)
                turn.finished = self._workers.runners.submit(_run, turn.prepared, workers)
                turn.prepared = None

    def take(self, timeout: float | None = None) -> Result:
        """The oldest result, ready on the current stream. After a timeout it keeps its turn."""
        self._check_process()
        self.run_ahead()
        finished = self._turns[0].finished
        assert finished is not None
        error = finished.exception(timeout)
        self._turns.popleft()
        if error is None:
            result = finished.result()
            hand_over((result.images, result.labels), self._workers.device)
            return result
        # Otherwise the error and its frames keep each other, and with them our threads, alive.
        traceback.clear_frames(error.__traceback__)
        try:
            raise error
        finally:
            del error, finished

    def close(self) -> None:
        """Waits for the threads."""
        self._workers.join()

    def _check_process(self) -> None:
        if os.getpid() != self._owner:
            raise RuntimeError(
                "a torchdali iterator cannot continue in a forked process; call iter() again there"
            )


def _alive(reference: "weakref.ref[Workers]") -> Workers:
    workers = reference()
    if workers is None:
        raise RuntimeError("the engine was dropped")
    return workers


def _prepare(recipe: Recipe, workers: "weakref.ref[Workers]") -> Job:
    return Job(recipe, _alive(workers))


def _run(prepared: "Future[Job]", workers: "weakref.ref[Workers]") -> Result:
    try:
        return prepared.result().run(_alive(workers))
    except Exception as error:
        # Nobody takes the errors of an abandoned queue, so their frames must be cleared here too.
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        del prepared
