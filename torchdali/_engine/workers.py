"""The threads and buffers that an engine's jobs share."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor

import torch

from torchdali._engine.backends import CpuBackend, GpuBackend
from torchdali._engine.native import create_pool
from torchdali._engine.streams import LANES

MOST_IN_FLIGHT = 4
_FIRST_GUESS_OF_FILE_BYTES = 128 << 10


class StagingBuffers:
    """Host memory for a batch's files, whose sizes are unknown until they are opened."""

    def __init__(self, pinned: bool) -> None:
        self._pinned = pinned
        self._idle: deque[torch.Tensor] = deque()
        self._file_bytes = _FIRST_GUESS_OF_FILE_BYTES

    def take(self, files: int, at_least: int = 1) -> torch.Tensor:
        size = max(at_least, files * self._file_bytes * 5 // 4)
        try:
            buffer = self._idle.pop()
            if size <= buffer.numel():
                return buffer
        except IndexError:
            pass
        # torch rounds pinned blocks up to a power of two anyway.
        size = 1 << (size - 1).bit_length()
        return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=self._pinned)

    def note_use(self, files: int, size: int) -> None:
        self._file_bytes = size // files

    def give_back(self, buffer: torch.Tensor) -> None:
        self._idle.append(buffer)


class Workers:
    """All threads end once nothing refers to this object."""

    def __init__(self, device: torch.device, threads: int) -> None:
        on_gpu = device.type == "cuda"
        gpu = GpuBackend(device) if on_gpu else None  # First, as it checks that the GPU is usable.
        self.device = device
        self.pool = create_pool(threads, device)
        self.backend = gpu or CpuBackend(self.pool)
        self.staging = StagingBuffers(pinned=on_gpu)
        # These two only steer: they spend their time asleep in native calls.
        enter = self.backend.enter_thread
        self.preparers = ThreadPoolExecutor(MOST_IN_FLIGHT, "torchdali-read", enter, (device,))
        self.runners = ThreadPoolExecutor(LANES, "torchdali-run", enter, (device,))
        self.pillow = ThreadPoolExecutor(threads, "torchdali-pillow")

    def join(self) -> None:
        for executor in (self.preparers, self.runners, self.pillow):
            executor.shutdown()
