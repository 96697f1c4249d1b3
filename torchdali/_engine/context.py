"""The native engine, and all that its threads may be using."""

import os
import threading
from typing import TYPE_CHECKING

import torch

from torchdali._engine.lanes import Lanes, ScratchSizes
from torchdali._engine.processes import DecodingProcesses
from torchdali._engine.sharing import Balance, Sharing
from torchdali._engine.video.decoders import ClipDecoders
from torchdali._runtime.memory import StagingBuffers
from torchdali._runtime.native import ops, require_kernels
from torchdali._runtime.streams import streams_on
from torchdali._runtime.threads import Threads

if TYPE_CHECKING:
    from torchdali._engine.job import Job

_PATIENCE_MILLISECONDS = 2000
# Their threads may write to their buffers, also after a close that failed or was interrupted.
_undestroyed: set["Context"] = set()


class Context:
    # Tests set this to run the GPU's decoding algorithm on the host.
    decode_like_gpu = False
    # Tests and benchmarks set this to choose who decodes progressive JPEGs.
    sharing = Sharing()

    def __init__(
        self,
        device: torch.device,
        threads: int,
        lane: torch.cuda.Stream | None,
        sizes: ScratchSizes,
    ) -> None:
        on_gpu = device.type == "cuda"
        if on_gpu:
            require_kernels(device)
        _retry_stuck()
        self.is_closed = False
        self.lock = threading.RLock()  # The exit closes an engine that a daemon thread is using.
        self.device = device
        self.owner = os.getpid()
        self.streams = streams_on(device) if on_gpu else None
        lanes = [lane] if lane else self.streams.lanes if self.streams else []
        self.lanes = Lanes(lanes, sizes)
        self.balance = Balance(self.sharing if on_gpu else Sharing("host"))
        self.depth_for_indexes = 0  # How many batches to queue, once the GPU indexes some.
        self.staging = StagingBuffers(device)
        self.pillow = Threads(threads, "torchdali-pillow")
        self.pillow_processes = DecodingProcesses(threads, "Pillow")
        self.clip_decoders = ClipDecoders(device, threads)
        self.depth_for_clips = 0  # How many batches to queue, once some have clips.
        self.jobs: set[Job] = set()  # Those that are under way.
        index = device.index if on_gpu else -1
        self.engine: int = ops().create_engine(threads, index, len(lanes), self.decode_like_gpu)
        _undestroyed.add(self)

    def close(self, patience: int = _PATIENCE_MILLISECONDS) -> None:
        self.is_closed = True
        # A forked child has a copy of this object, but none of its threads, and no use of CUDA.
        if os.getpid() != self.owner:
            return
        with self.lock:
            engine, self.engine = self.engine, 0  # First: it must not be destroyed twice.
            if not engine or not ops().destroy_engine(engine, patience):
                self.engine = engine
                return
            _undestroyed.remove(self)
            # An error's traceback may outlive this, and must not hold the memory or the threads.
            del self.pillow, self.pillow_processes, self.jobs, self.staging, self.lanes
            del self.clip_decoders


def _retry_stuck() -> None:
    """A thread that was stuck in a read may have come back."""
    for context in list(_undestroyed):
        if context.is_closed:
            context.close(patience=0)
