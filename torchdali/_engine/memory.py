"""The host buffers that an engine reuses from batch to batch. All come from torch's allocators."""

import threading

import torch

_FIRST_GUESS_OF_FILE_BYTES = 128 << 10
# torch keeps pinned memory for good, and rounds it up to a power of two.
_MOST_PINNED_BYTES = 1 << 30
_MOST_PILLOW_PIXELS = 1 << 28  # For a batch, at one time.
# Buffers above this are given back when batches have become much smaller.
_ALWAYS_KEPT_BYTES = 512 << 20
NOTHING = torch.empty(0, dtype=torch.uint8, device="cpu")


def host_buffer(size: int, pinned: bool) -> torch.Tensor:
    if size > _MOST_PINNED_BYTES:
        return torch.empty(size, dtype=torch.uint8, device="cpu")
    size = 1 << (size - 1).bit_length()
    return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=pinned)


def is_oversized(buffer: torch.Tensor, wanted: int) -> bool:
    return buffer.numel() > max(_ALWAYS_KEPT_BYTES, 4 * wanted)


class PixelAllowance:
    """Room for the images that Pillow decodes. The first always fits."""

    def __init__(self) -> None:
        self._used = 0
        self._lock = threading.Lock()

    def claim(self, pixels: int) -> bool:
        with self._lock:
            fits = self._used == 0 or self._used + pixels <= _MOST_PILLOW_PIXELS
            self._used += pixels * fits
        return fits


class StagingBuffers:
    """Host memory for a batch's files, whose sizes are unknown until they are opened."""

    def __init__(self, pinned: bool) -> None:
        self._pinned = pinned
        self._idle: list[torch.Tensor] = []
        self._file_bytes = _FIRST_GUESS_OF_FILE_BYTES

    def take(self, files: int, at_least: int = 1) -> torch.Tensor:
        size = max(at_least, files * self._file_bytes * 5 // 4)
        buffer = self._idle.pop() if self._idle else NOTHING
        if buffer.numel() >= size and not is_oversized(buffer, size):
            return buffer
        return host_buffer(size, self._pinned)

    def note_use(self, files: int, size: int) -> None:
        self._file_bytes = size // files

    def give_back(self, buffer: torch.Tensor) -> None:
        self._idle.append(buffer)
