"""Reads a file so that one that is being rewritten does not come out spliced from two versions."""

import os
from typing import BinaryIO

_TRIES = 4


def read_whole(file: BinaryIO, size: int | None = None) -> bytes:
    """Reads a whole file in one call, bypassing its buffer. Giving `size` saves a stat."""
    descriptor = file.fileno()
    for _ in range(_TRIES):
        size = os.fstat(descriptor).st_size if size is None else size
        if len(data := os.pread(descriptor, size + 1, 0)) == size:
            return data
        size = None
    # Some file systems misstate sizes, and no single call reads 2 GiB.
    file.seek(0)
    return file.read()
