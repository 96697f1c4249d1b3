"""The native engine, and all that its threads may be using."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from torchdali._engine.memory import Lane, StagingBuffers
from torchdali._engine.native import ops, require_kernels
from torchdali._engine.streams import LANES, streams_on

_PATIENCE_MILLISECONDS = 2000
# Contexts with a thread that is stuck in a read, and may yet write to their buffers.
_stuck: list["Context"] = []


class Context:
    # Tests set this to run the GPU's decoding algorithm on the host.
    decode_like_gpu = False

    def __init__(self, device: torch.device, threads: int, lane: torch.cuda.Stream | None) -> None:
        on_gpu = device.type == "cuda"
        if on_gpu:
            require_kernels(device)
        _retry_stuck()
        self.device = device
        self.owner = os.getpid()
        self.streams = streams_on(device) if on_gpu else None
        lanes = [lane] if lane else self.streams.lanes if self.streams else []
        self.idle_lanes = [Lane(stream) for stream in lanes]
        self.most_running = len(lanes) or LANES
        self.staging = StagingBuffers(pinned=on_gpu)
        self.pillow = ThreadPoolExecutor(threads, "torchdali-pillow")  # Starts threads on demand.
        self.jobs: set[Any] = set()  # Those that the native engine knows.
        index = device.index if on_gpu else -1
        self.engine: int = ops().create_engine(threads, index, len(lanes), self.decode_like_gpu)

    def close(self, patience: int = _PATIENCE_MILLISECONDS) -> None:
        # A forked child has a copy of this object, but none of its threads, and no use of CUDA.
        if os.getpid() != self.owner or not ops().destroy_engine(self.engine, patience):
            _stuck.append(self)
            return
        for job in self.jobs:
            job.cancel_decodes()
        # An error's traceback may outlive this, and must not hold the memory or the threads.
        vars(self).clear()


def _retry_stuck() -> None:
    for _ in range(len(_stuck)):
        _stuck.pop(0).close(patience=0)
