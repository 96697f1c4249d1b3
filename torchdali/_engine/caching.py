"""Encoded files that stay in memory between epochs: csrc/io/file_cache.h."""

import os
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from torchdali._engine.native import ops
from torchdali._engine.sources import InMemory, Source, pack_paths


class CacheUse(NamedTuple):
    files: int = 0
    bytes: int = 0
    was_full: bool = False


class FileCache:
    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._owner = os.getpid()
        try:
            self.handle: int = ops().create_cache(budget)
        except RuntimeError as error:
            raise MemoryError(f"cannot reserve cache_bytes={budget:,}: {error}") from None
        # Not at the exit, when an engine's threads may still be at work.
        weakref.finalize(self, _destroy, self.handle, self._owner).atexit = False

    @property
    def is_usable(self) -> bool:
        """A forked child has this object, but not the memory."""
        return os.getpid() == self._owner

    def use(self) -> CacheUse:
        return CacheUse(*ops().cache_use(self.handle)) if self.is_usable else CacheUse()

    def decode(
        self, decode: Callable[..., torch.Tensor], source: Source, *how: Any
    ) -> torch.Tensor:
        """From the kept contents. A file that fails is let go, so that it can be mended."""
        if not isinstance(source, str):
            return decode(source, *how)
        path = pack_paths([source])
        kept = ops().cached_file(self.handle, path).numpy()
        try:
            return decode(InMemory(kept, source) if kept.size else source, *how)
        except Exception:
            ops().forget_file(self.handle, path)
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts empty."""
        return FileCache, (self.budget,)


def _destroy(handle: int, owner: int) -> None:
    if os.getpid() == owner:
        ops().destroy_cache(handle)
