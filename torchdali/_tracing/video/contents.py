"""Keeps a video's bytes within reach until its batch is collated."""

import contextlib
import io
import os
import resource
import stat
import weakref
from typing import NamedTuple

import numpy as np

from torchdali._io.sources import InMemory
from torchdali._io.video.files import VideoFile, open_video
from torchdali._tracing.proxies.files import is_at

_MOST_READ_BYTES = 64 << 20
_UNNAMED = "a video in memory"

_open: "weakref.WeakSet[Contents]" = weakref.WeakSet()


class LocalFile(NamedTuple):
    """A path, and the file that it led to when the dataset opened it."""

    name: str
    status: os.stat_result

    def is_at(self, place: str | int) -> bool:
        return is_at(place, self.status)


Origin = LocalFile | InMemory


def local_file(source: object) -> LocalFile | None:
    """The regular file behind a path, or behind an open file that gives its bytes unchanged."""
    if type(source).__name__ == "LocalFileOpener" and not getattr(source, "compression", True):
        source = getattr(source, "f", None)  # That is fsspec's, which LeRobot uses.
    raw = source.raw if type(source) is io.BufferedReader else source
    name = raw.name if type(raw) is io.FileIO else raw
    if not isinstance(name, (str, os.PathLike)):
        return None
    try:
        status = os.fstat(raw.fileno()) if type(raw) is io.FileIO else os.stat(name)
    except (OSError, ValueError):
        return None
    return LocalFile(os.path.abspath(name), status) if stat.S_ISREG(status.st_mode) else None


def in_memory(data: bytes, name: object = None) -> InMemory:
    return InMemory(np.frombuffer(data, np.uint8), name if isinstance(name, str) else _UNNAMED)


class Contents:
    """An open descriptor or, for a file that may be a scratch file, its bytes."""

    def __init__(self, origin: Origin, started_ns: int) -> None:
        """Raises OSError if the file is no longer the one that was opened."""
        self.origin = origin
        if isinstance(origin, InMemory):
            return
        self._handle = handle = open(origin.name, "rb", buffering=0)  # noqa: SIM115
        close = weakref.finalize(self, handle.close)
        self._check(origin)
        has_room = len(_open) < resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4
        is_old = origin.status.st_ctime_ns < started_ns
        if (is_old and has_room) or origin.status.st_size > _MOST_READ_BYTES:
            _open.add(self)
        else:
            self.origin = in_memory(handle.readall(), origin.name)
            close()

    def _check(self, origin: LocalFile) -> None:
        if not origin.is_at(self._handle.fileno()):
            raise OSError(f"{origin.name} was overwritten while frames of it were in use")

    def open(self) -> contextlib.AbstractContextManager[VideoFile]:
        if isinstance(origin := self.origin, InMemory):
            return open_video(origin)
        self._check(origin)
        size, descriptor = origin.status.st_size, self._handle.fileno()
        return contextlib.nullcontext(VideoFile(origin.name, size, descriptor, memoryview(b"")))

    def for_library(self) -> str | bytes:
        """A path that leads to them, even if the file was deleted, or else the bytes."""
        if isinstance(origin := self.origin, InMemory):
            return origin.data.tobytes()
        self._check(origin)
        is_there = origin.is_at(origin.name)
        return origin.name if is_there else f"/proc/self/fd/{self._handle.fileno()}"
