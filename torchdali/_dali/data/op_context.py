"""The threads, device and random state of the operator that is running on this thread."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from torchdali._dali.data.batch import CPU as CPU
from torchdali._dali.data.video_threads import VideoThreads
from torchdali._engine.engine import Engine
from torchdali._io.blocking_pool import BlockingPool
from torchdali._runtime.streams import pipeline_stream

MOST_LABEL_ELEMENTS = 4096  # In each sample. The caller's thread computes no more in a fused graph.


class OpContext:
    """Each iteration that is under way has its own."""

    only_plans = False

    def __init__(
        self,
        pool: BlockingPool,
        threads: int,
        gpu: torch.device | None,
        number: int,
        turn: Any = None,
        videos: VideoThreads | None = None,
    ) -> None:
        self.pool, self.videos = pool, videos or VideoThreads(threads)
        # Iterations take turns in Python. Fighting for the GIL at each numpy call is far slower.
        self.turn = turn or threading.Lock()
        self.use_gpu(gpu, number)
        self._threads = threads
        self._engines: dict[torch.device, Engine] = {}
        self._random = np.random.Generator(np.random.Philox(key=0))
        self._fresh_state = self._random.bit_generator.state
        self._generators: dict[torch.device, torch.Generator] = {}
        self.zero: dict[torch.device, torch.Tensor] = {}  # The usual fill value, of any type.
        # These describe the running operator.
        self.count = 0
        self.device = CPU
        self.random_key = (0, 0)  # Its seed, and the iteration.

    def use_gpu(self, gpu: torch.device | None, number: int) -> None:
        self.gpu = gpu
        self.stream = pipeline_stream(gpu, number) if gpu and gpu.type == "cuda" else None
        self.uses_cuda = self.stream is not None

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Lets other iterations run Python during a long native call."""
        self.turn.release()
        try:
            yield
        finally:
            self.turn.acquire()

    def engine(self, device: torch.device) -> Engine:
        if device not in self._engines:
            lane = self.stream if device.type == "cuda" else None
            self._engines[device] = Engine(device, self._threads, lane)
        return self._engines[device]

    def note_data(self, elements: int, samples: int) -> None:
        """Is told the size of the data that an operator has made."""

    def random(self) -> np.random.Generator:
        """Restarts at each call. Setting a key costs a tenth of what seeding a generator does."""
        self._fresh_state["state"]["key"][:] = self.random_key
        self._random.bit_generator.state = self._fresh_state
        return self._random

    def native_key(self) -> int:
        """The seed and the iteration as one number, for the draws of a program."""
        seed, iteration = self.random_key
        return (seed * 0x9E3779B97F4A7C15 % 2**64 // 2**11 + iteration) % 2**53

    def generator(self) -> torch.Generator:
        """A torch generator on the operator's device. It too restarts at each call."""
        seed = np.random.SeedSequence(self.random_key).generate_state(1, np.uint64)[0]
        if self.device not in self._generators:
            self._generators[self.device] = torch.Generator(self.device)
        return self._generators[self.device].manual_seed(int(seed))


class PlanningContext(OpContext):
    """For iterations that only write a recipe. They compute parameters and labels, on the host."""

    only_plans = True

    def __init__(self, pool: BlockingPool, threads: int, gpu: torch.device | None) -> None:
        # No lock, as one that Ctrl-C left held would hang the caller.
        super().__init__(pool, threads, None, 0, contextlib.nullcontext())
        self.uses_cuda = gpu is not None and gpu.type == "cuda"
        self.has_much_data = False  # Whether an operator has done more than that.

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        yield

    def note_data(self, elements: int, samples: int) -> None:
        if elements > MOST_LABEL_ELEMENTS * samples:
            self.has_much_data = True

    def engine(self, device: torch.device) -> Engine:
        """For labels that turn out to be images."""
        self.has_much_data = True
        return Engine(device, self._threads)


class _Current(threading.local):
    context: OpContext


current = _Current()


def op_context() -> OpContext:
    return current.context
