"""The host buffers that an engine reuses from batch to batch."""

import contextlib
import mmap
import os
import threading
import warnings
import weakref

import numpy as np
import torch

from torchdali._runtime.native import ops

_FIRST_GUESS_OF_FILE_BYTES = 128 << 10
# torch keeps pinned memory for good, and rounds it up to a power of two.
_MOST_PINNED_BYTES = 1 << 30
_MOST_PILLOW_PIXELS = 1 << 28  # For a batch, at one time.
# Buffers above this are given back when batches have become much smaller.
_ALWAYS_KEPT_BYTES = 512 << 20
NOTHING = torch.empty(0, dtype=torch.uint8, device="cpu")


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def empty_in_steps(
    count: int, dtype: torch.dtype, device: torch.device, varies: bool
) -> torch.Tensor:
    """Sizes that vary are rounded up, or torch would cache a block for each new record size."""
    if not varies or device.type == "cpu":
        return torch.empty(count, dtype=dtype, device=device)
    step = 1 << max(count.bit_length() - 3, 0)
    return torch.empty(-(-count // step) * step, dtype=dtype, device=device)[:count]


def host_buffer(size: int, pinned: bool) -> torch.Tensor:
    if size > _MOST_PINNED_BYTES:
        return torch.empty(size, dtype=torch.uint8, device="cpu")
    return torch.empty(power_of_two(size), dtype=torch.uint8, device="cpu", pin_memory=pinned)


def large_pinned_buffer(size: int, device: torch.device) -> torch.Tensor:
    """Unlike torch's pinned memory, it returns to the system when it is dropped."""
    mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    mapping.madvise(mmap.MADV_DONTFORK)  # A fork would copy every pinned page.
    with contextlib.suppress(OSError):  # Not every kernel has them.
        mapping.madvise(mmap.MADV_HUGEPAGE)
    array = np.frombuffer(mapping, np.uint8)
    buffer = torch.from_numpy(array)
    release = weakref.finalize(array, _unpin, device, mapping, buffer.data_ptr(), os.getpid())
    release.atexit = False
    if not ops().pin(device.index, buffer):
        release.detach()
        warnings.warn(
            "torchdali cannot pin a large batch's files, so uploads are slow", stacklevel=1
        )
    return buffer


def _unpin(device: torch.device, mapping: mmap.mmap, address: int, owner: int) -> None:
    """Unpins a buffer. It takes the mapping so that the mapping outlives its pinning."""
    if os.getpid() == owner:
        ops().unpin(device.index, address)


def is_torchs(buffer: torch.Tensor) -> bool:
    """Whether torch keeps a pinned buffer from reuse until its copies have ended."""
    return buffer.numel() <= _MOST_PINNED_BYTES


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

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._idle: list[torch.Tensor] = []
        self._file_bytes = _FIRST_GUESS_OF_FILE_BYTES
        self._last_size = 0

    def take(self, files: int, at_least: int = 1) -> torch.Tensor:
        size = max(at_least, files * self._file_bytes * 5 // 4)
        buffer = self._idle.pop() if self._idle else NOTHING
        if buffer.numel() >= size and not is_oversized(buffer, size):
            return buffer
        on_gpu = self._device.type == "cuda"
        if on_gpu and size > _MOST_PINNED_BYTES:
            return large_pinned_buffer(size * 9 // 8, self._device)  # The next may be larger.
        # Batches on both sides of a power of two would fill torch's cache with both sizes.
        if not size <= self._last_size <= size * 5 // 2:
            self._last_size = power_of_two(size) if size <= _MOST_PINNED_BYTES else 0
        return host_buffer(self._last_size or size, on_gpu)

    def note_use(self, files: int, size: int) -> None:
        if files:
            self._file_bytes = size // files

    def give_back(self, buffer: torch.Tensor) -> None:
        self._idle.append(buffer)


def keep_heap() -> None:
    """Freeing a large block makes glibc keep as much, so that a worker reuses the pages."""
    bytes(31 << 20)
