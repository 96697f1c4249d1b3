"""Local files, with the calls of a remote store. Each raises OSError."""

import errno
import os
import stat as modes
from typing import BinaryIO

from torchdali._io.stores.messages import Object, changed
from torchdali._io.whole_files import read_whole


def stat(path: str) -> Object:
    return _described(path, os.stat(path))


def read_range(found: Object, offset: int, size: int) -> bytes:
    with _open(found.url) as file:
        file.seek(offset)
        data = file.read(size)
        if len(data) < size or _described(found.url, os.fstat(file.fileno())) != found:
            raise OSError(errno.ESTALE, changed(found.url).text, found.url)
    return data


def read_file(path: str) -> tuple[bytes, Object]:
    with _open(path) as file:
        found = _described(path, os.fstat(file.fileno()))
        return read_whole(file, found.size), found


def _open(path: str) -> BinaryIO:
    """Without O_NONBLOCK, opening a named pipe would wait for a writer."""
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def _described(path: str, status: os.stat_result) -> Object:
    if modes.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not modes.S_ISREG(status.st_mode):
        raise OSError(errno.ENXIO, "not a regular file", path)
    return Object(path, status.st_size, str(status.st_mtime_ns))
