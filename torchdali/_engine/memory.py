"""The buffers that an engine reuses from batch to batch. All come from torch's allocators."""

import torch

from torchdali._engine.native import Event

_FIRST_GUESS_OF_FILE_BYTES = 128 << 10
# A batch that wants more scratch memory than this is run in parts.
_MOST_SCRATCH_BYTES = 1536 << 20
NOTHING = torch.empty(0, dtype=torch.uint8, device="cpu")


class StagingBuffers:
    """Host memory for a batch's files, whose sizes are unknown until they are opened."""

    def __init__(self, pinned: bool) -> None:
        self._pinned = pinned
        self._idle: list[torch.Tensor] = []
        self._file_bytes = _FIRST_GUESS_OF_FILE_BYTES

    def take(self, files: int, at_least: int = 1) -> torch.Tensor:
        size = max(at_least, files * self._file_bytes * 5 // 4)
        if self._idle and (buffer := self._idle.pop()).numel() >= size:
            return buffer
        # torch rounds pinned blocks up to a power of two anyway.
        size = 1 << (size - 1).bit_length()
        return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=self._pinned)

    def note_use(self, files: int, size: int) -> None:
        self._file_bytes = size // files

    def give_back(self, buffer: torch.Tensor) -> None:
        self._idle.append(buffer)


class Lane:
    """A CUDA stream, with the scratch memory of the one batch that runs on it."""

    def __init__(self, stream: torch.cuda.Stream) -> None:
        self.stream = stream
        self.scratch = self.pinned = NOTHING

    def make_room(self, planned: Event) -> None:
        wanted = min(planned.full_scratch * 5 // 4, _MOST_SCRATCH_BYTES)
        # Running a slightly larger batch in two parts beats leaving a block idle in torch's cache.
        if self.scratch.numel() < max(planned.least_scratch, wanted * 3 // 5):
            self.scratch = NOTHING
            size = max(planned.least_scratch, wanted)
            self.scratch = torch.empty(size, dtype=torch.uint8, device=self.stream.device)
        if self.pinned.numel() < planned.pinned:
            size = 2 * planned.pinned
            self.pinned = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
