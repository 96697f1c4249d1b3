"""The loader's `cache` and `cache_bytes`."""

import contextlib
import os
from pathlib import Path
from typing import Any, Literal

import numpy as np

from torchdali._engine.caching import FileCache

CacheMode = Literal["ram"]
_CONTROL_GROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")


def check_caching(mode: Any, budget: Any) -> None:
    if mode not in (None, "ram"):
        raise ValueError(f"cache must be None or 'ram', got {mode!r}")
    if budget is None:
        return
    if mode is None:
        raise ValueError(f"cache_bytes={budget!r} needs cache='ram'")
    is_number = isinstance(budget, (int, float, np.integer)) and not isinstance(budget, bool)
    if not (is_number and 1 <= budget < 2**63):
        raise ValueError(f"cache_bytes must be a positive number of bytes, got {budget!r}")


def cache_for_epoch(
    mode: CacheMode | None, budget: float | None, last: FileCache | None
) -> FileCache | None:
    if mode is None:
        return None
    size = _default_budget() if budget is None else int(budget)
    return last if last and last.is_usable and last.budget == size else FileCache(size)


def _default_budget() -> int:
    """A rank's training and validation caches together leave it half of its memory."""
    return _usable_memory() // 4 // int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _usable_memory() -> int:
    """The machine's, or the least that a container or a job scheduler allows."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # No such limit, or one of "max".
                limits.append(int((_CONTROL_GROUPS / controllers / folder / name).read_text()))
    return min(limits)
