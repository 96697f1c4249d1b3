"""The limits that a container or a job scheduler sets through control groups, v1 or v2."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

_ROOT = "/sys/fs/cgroup"
_OWN_GROUPS = "/proc/self/cgroup"


def cpu_quotas() -> Iterator[int]:
    """Yields the CPU quotas that apply to this process, in cores, rounded up."""
    for folder, is_v2 in _folders("cpu"):
        with contextlib.suppress(OSError, ValueError):  # No such limit, or one of "max".
            if is_v2:
                quota, period = map(int, Path(folder, "cpu.max").read_text().split())
            else:
                quota = int(Path(folder, "cpu.cfs_quota_us").read_text())
                period = int(Path(folder, "cpu.cfs_period_us").read_text()) if quota > 0 else 0
            if quota > 0 and period > 0:
                yield math.ceil(quota / period)


def memory_limits() -> Iterator[int]:
    """Yields the memory limits that apply to this process, in bytes."""
    for folder, is_v2 in _folders("memory"):
        with contextlib.suppress(OSError, ValueError):
            yield int(Path(folder, "memory.max" if is_v2 else "memory.limit_in_bytes").read_text())


def _folders(controller: str) -> Iterator[tuple[str, bool]]:
    """Yields the folders of this process's cgroup and its parents, and whether each is of v2.

    A container may see its own group at the root, under a name that it cannot find.
    """
    try:
        lines = Path(_OWN_GROUPS).read_text(errors="surrogateescape").splitlines()
    except OSError:
        lines = ["0::/", f"1:{controller}:/"]
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        # Controllers that share a hierarchy are mounted under all their names, or linked to it.
        mounts = {controllers, controller} if controllers else {""}
        parts = [part for part in group.split("/") if part]
        for mount in mounts:
            for depth in range(len(parts) + 1):
                yield "/".join([_ROOT, mount, *parts[:depth]]), not controllers
