"""The two ways to run a planned batch. Each `run` returns the sources that it found damaged."""

import functools
import queue
from concurrent.futures import ThreadPoolExecutor

import torch

from torchdali._engine.native import Handle, ops
from torchdali._engine.streams import streams_on

# A batch that wants more scratch memory than this is run in parts.
_MOST_SCRATCH_BYTES = 1536 << 20


class CpuBackend:
    # Tests set this to run the GPU's decoding algorithm on the host.
    decode_like_gpu = False

    def __init__(self, pool: Handle) -> None:
        self._pool = pool

    @staticmethod
    def enter_thread(device: torch.device) -> None:
        """The CPU needs no set-up."""

    def run(self, batch: Handle, destinations: torch.Tensor, tables: torch.Tensor) -> list[int]:
        damaged: list[int] = ops().run_cpu(
            batch.address, destinations, tables, self._pool.address, self.decode_like_gpu
        )
        return damaged


class _Lane:
    """A stream, with the memory that its batches reuse."""

    def __init__(self, stream: torch.cuda.Stream) -> None:
        self.stream = stream
        self.scratch = self.pinned = torch.empty(0, device="cpu")

    def make_room(self, least_scratch: int, full_scratch: int, pinned: int) -> None:
        wanted = min(full_scratch * 9 // 8, _MOST_SCRATCH_BYTES)
        # Running a slightly larger batch in two parts beats leaving a block idle in torch's cache.
        if self.scratch.numel() < max(least_scratch, wanted * 2 // 3):
            self.scratch = torch.empty(0)
            size = max(least_scratch, wanted)
            self.scratch = torch.empty(size, dtype=torch.uint8, device=self.stream.device)
        if self.pinned.numel() < pinned:
            self.pinned = torch.empty(2 * pinned, dtype=torch.uint8, pin_memory=True)


class GpuBackend:
    """See Note [Streams]."""

    def __init__(self, device: torch.device) -> None:
        _require_kernels(device)
        self._streams = streams_on(device)
        self._idle_lanes: queue.SimpleQueue[_Lane] = queue.SimpleQueue()
        for stream in self._streams.lanes:
            self._idle_lanes.put(_Lane(stream))

    @staticmethod
    def enter_thread(device: torch.device) -> None:
        torch.cuda.set_device(device)
        torch.cuda.set_stream(streams_on(device).allocation)
        ops().enter(device.index)

    def run(self, batch: Handle, destinations: torch.Tensor, tables: torch.Tensor) -> list[int]:
        lane = self._idle_lanes.get()
        try:
            lane.make_room(*ops().needs_on_gpu(batch.address, tables.numel()))
            lane.stream.wait_stream(self._streams.allocation)
            damaged: list[int] = ops().run_gpu(
                batch.address,
                destinations,
                tables,
                lane.scratch,
                lane.pinned,
                lane.stream.cuda_stream,
            )
            return damaged
        finally:
            self._idle_lanes.put(lane)


@functools.cache
def _require_kernels(device: torch.device) -> None:
    if ops().has_cuda():
        # The check selects the device, which must not happen to the caller's thread.
        with ThreadPoolExecutor(1) as thread:
            problem = thread.submit(ops().check_device, device.index).result()
    else:
        problem = (
            "torchdali was built without CUDA, but this machine has a GPU. Install the CUDA "
            "toolkit (12.4 or later), put nvcc on PATH or set CUDA_HOME, and reinstall torchdali."
        )
    if problem:
        raise RuntimeError(f"{problem} To load on the CPU, pass device='cpu'.")
