"""Encoded files that stay in memory between epochs: csrc/engine/caching.h."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._io.sources import InMemory, InShard, Source, pack_paths
from torchdali._runtime.finalizers import when_dropped
from torchdali._runtime.memory import is_torchs
from torchdali._runtime.native import ops
from torchdali._runtime.streams import adopt_thread, on_stream, streams_on


class CacheUse(NamedTuple):
    files: int = 0
    bytes: int = 0
    was_full: bool = False


class FileCache:
    """Keeps encoded files in memory.

    Given a device, it keeps there the files that are decoded there.
    """

    def __init__(self, budget: int, device: torch.device | None = None) -> None:
        self.budget, self.device = budget, device
        self._owner = os.getpid()
        self._blocks: list[torch.Tensor] = []  # On the device: what each batch has added.
        try:
            self.handle: int = ops().create_cache(budget, device is not None)
        except RuntimeError as error:
            raise MemoryError(f"cannot reserve cache_bytes={budget:,}: {error}") from None
        # Not at the exit, when an engine's threads may still be at work.
        when_dropped(self, ops().destroy_cache, self.handle)

    @property
    def is_usable(self) -> bool:
        """A forked child has this object, but not the memory."""
        return os.getpid() == self._owner

    def use(self) -> CacheUse:
        return CacheUse(*ops().cache_use(self.handle)) if self.is_usable else CacheUse()

    def has(self, paths: Sequence[str], pieces: NDArray[np.int64]) -> NDArray[np.bool_]:
        """For each piece of a shard, whether it is kept."""
        found = ops().cached_pieces(self.handle, pack_paths(paths), torch.from_numpy(pieces))
        return np.asarray(found.numpy().view(np.bool_))

    def take_in(self, engine: int, ticket: int, staging: torch.Tensor) -> None:
        """Copies a job's new files to the device. On the allocation stream, which runs wait for."""
        runs = ops().admit_to_cache(engine, ticket)
        if not runs:
            return
        starts, sizes = runs[::2], runs[1::2]
        try:
            block = torch.empty(sum(sizes), dtype=torch.uint8, device=self.device)
        except torch.OutOfMemoryError as error:
            raise torch.OutOfMemoryError(
                f"the GPU has no room for cache_bytes={self.budget:,}; lower it. {error}"
            ) from None
        for part, start, size in zip(block.split(sizes), starts, sizes, strict=True):
            part.copy_(staging[start : start + size], non_blocking=is_torchs(staging))
        self._blocks.append(block)
        ops().place_in_cache(engine, ticket, block)

    def decode(
        self, decode: Callable[..., torch.Tensor], source: Source, *how: object
    ) -> torch.Tensor:
        """Decodes the cached bytes. A file that fails is evicted, so that it can be mended."""
        if isinstance(source, InMemory):
            return decode(source, *how)
        path = _key_of(source)
        kept, address, size = ops().cached_file(self.handle, path)
        if size:
            kept = self._download(address, size)
        try:
            return decode(InMemory(kept.numpy(), str(source)) if kept.numel() else source, *how)
        except Exception:
            ops().forget_file(self.handle, path)
            raise

    def _download(self, address: int, size: int) -> torch.Tensor:
        block = next(b for b in self._blocks if 0 <= address - b.data_ptr() < b.numel())
        start = address - block.data_ptr()
        with contextlib.ExitStack() as stack:
            if block.is_cuda:
                adopt_thread(block.device)
                stack.enter_context(on_stream(streams_on(block.device).allocation))
            return block[start : start + size].cpu()

    def __reduce__(self) -> tuple[object, ...]:
        """A copy starts empty."""
        return FileCache, (self.budget, self.device)


def _key_of(source: str | InShard) -> torch.Tensor:
    if isinstance(source, str):
        return pack_paths([source])
    key = ops().key_of_piece(pack_paths([source.path]), torch.from_numpy(source.piece))
    return pack_paths([os.fsdecode(key.numpy().tobytes())])
