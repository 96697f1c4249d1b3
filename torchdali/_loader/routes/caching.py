"""The loader's `cache`, `cache_bytes` and `cache_dir`."""

import contextlib
import errno
import os
import sqlite3
import time
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from torchdali._io.cache_folder import cache_folder
from torchdali._io.caching import CacheUse, FileCache
from torchdali._io.stores.fetcher.ledger import Ledger
from torchdali._io.stores.messages import DiskCache
from torchdali._io.stores.urls import redact
from torchdali._loader.warning import warn
from torchdali._runtime.cgroups import memory_limits
from torchdali._runtime.launchers import ranks_on_node

CacheMode = Literal["ram", "gpu", "disk"]
CacheFolder = str | os.PathLike[str]
_BLOCKS_FOLDER = "blocks-v1"  # Another format takes another name.
_NETWORK_FILE_SYSTEMS = "nfs", "nfs4", "cifs", "smb3", "lustre", "gpfs", "beegfs", "ceph", "wekafs"
_RUN_START = time.time()


def check_caching(mode: object, budget: float | None, folder: object) -> None:
    if mode not in (None, "ram", "gpu", "disk"):
        raise ValueError(f"cache must be None, 'ram', 'gpu' or 'disk', got {mode!r}")
    if folder is not None:
        if not isinstance(folder, (str, os.PathLike)) or "://" in str(folder) or not str(folder):
            raise ValueError(f"cache_dir must be a local folder, got {redact(str(folder))!r}")
        if mode != "disk":
            raise ValueError(f"cache_dir={folder!r} needs cache='disk'")
    if budget is None:
        return
    if mode is None:
        raise ValueError(f"cache_bytes={budget!r} needs cache='ram', 'gpu' or 'disk'")
    is_number = isinstance(budget, (int, float, np.integer)) and not isinstance(budget, bool)
    if not (is_number and 1 <= budget < 2**63):
        raise ValueError(f"cache_bytes must be a positive number of bytes, got {budget!r}")


def cache_for_epoch(
    mode: CacheMode | None, budget: float | None, last: FileCache | None, device: torch.device
) -> FileCache | None:
    if mode in (None, "disk"):
        return None
    home = _require_gpu(device) if mode == "gpu" else None
    size = _default_budget(home) if budget is None else int(budget)
    if last and last.is_usable and (last.budget, last.device) == (size, home):
        return last
    return FileCache(size, home)


def disk_cache_for_epoch(
    mode: CacheMode | None, budget: float | None, root: CacheFolder | None, last: DiskCache | None
) -> DiskCache | None:
    if mode != "disk":
        return None
    folder = Path(root or cache_folder()).expanduser().absolute() / _BLOCKS_FOLDER
    size = None if budget is None else int(budget)
    if last and (last.folder, last.budget) == (str(folder), size):
        return last
    _check_folder(folder)
    return DiskCache(str(folder), size, keeps_since=_RUN_START, trusts_since=time.time())


def use_of(cache: FileCache | DiskCache | None) -> tuple[CacheUse, list[str]]:
    """What the cache holds, and the report's notes on it."""
    if isinstance(cache, DiskCache):
        return _use_of_disk(cache)
    use = cache.use() if cache else CacheUse()
    return use, [_full(f"cache_bytes={cache.budget:_}")] if cache and use.was_full else []


def _use_of_disk(cache: DiskCache) -> tuple[CacheUse, list[str]]:
    try:
        with contextlib.closing(Ledger(cache.folder)) as ledger:
            files, size, full_at = ledger.totals()
    except (OSError, sqlite3.Error) as error:
        return CacheUse(), [f"the cache in {cache.folder} cannot be used: {error}"]
    use = CacheUse(files, size, was_full=full_at >= cache.trusts_since)
    return use, [_full(f"{size:_} bytes in {cache.folder}")] if use.was_full else []


def _full(size: str) -> str:
    return f"the cache is full at {size}, so some files are read anew"


def _check_folder(folder: Path) -> None:
    """A full disk is no error: it only stops the cache from growing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return
        advice = "give cache_dir a folder that can be written"
        raise OSError(error.errno, f"{error.strerror} ({advice})", str(folder)) from None
    if (kind := _file_system_of(folder)) in _NETWORK_FILE_SYSTEMS:
        warn(f"the cache in {folder} is on {kind}; give cache_dir a folder on this node's own disk")


def _file_system_of(folder: Path) -> str | None:
    device = folder.stat().st_dev
    wanted = f"{os.major(device)}:{os.minor(device)}"
    mounts = map(str.split, Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
    return next((mount[mount.index("-") + 1] for mount in mounts if mount[2] == wanted), None)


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
