"""The loader's `cache` and `cache_bytes`."""

import os
from typing import Any, Literal

import numpy as np
import torch

from torchdali._io.caching import FileCache
from torchdali._runtime.cgroups import memory_limits
from torchdali._runtime.launchers import ranks_on_node

CacheMode = Literal["ram", "gpu"]


def check_caching(mode: Any, budget: Any) -> None:
    if mode not in (None, "ram", "gpu"):
        raise ValueError(f"cache must be None, 'ram' or 'gpu', got {mode!r}")
    if budget is None:
        return
    if mode is None:
        raise ValueError(f"cache_bytes={budget!r} needs cache='ram' or cache='gpu'")
    is_number = isinstance(budget, (int, float, np.integer)) and not isinstance(budget, bool)
    if not (is_number and 1 <= budget < 2**63):
        raise ValueError(f"cache_bytes must be a positive number of bytes, got {budget!r}")


def cache_for_epoch(
    mode: CacheMode | None, budget: float | None, last: FileCache | None, device: torch.device
) -> FileCache | None:
    if mode is None:
        return None
    home = _require_gpu(device) if mode == "gpu" else None
    size = _default_budget(home) if budget is None else int(budget)
    if last and last.is_usable and (last.budget, last.device) == (size, home):
        return last
    return FileCache(size, home)


def _require_gpu(device: torch.device) -> torch.device:
    if device.type != "cuda":
        raise ValueError("cache='gpu' needs a GPU, but the batches go to the CPU; use cache='ram'")
    return device


def _default_budget(home: torch.device | None) -> int:
    """A rank's training and validation caches together leave it half of its memory."""
    if home is not None:
        return int(torch.cuda.get_device_properties(home).total_memory) // 4
    of_machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([of_machine, *memory_limits()]) // 4 // ranks_on_node()
