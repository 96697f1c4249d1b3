"""Files that live in memory and have no path."""

import ctypes
import os

_CLOSE_ON_EXEC = 1

# conda's Python is built for an old glibc, and so lacks os.memfd_create.
_memfd_create = ctypes.CDLL(None, use_errno=True).memfd_create
_memfd_create.argtypes = [ctypes.c_char_p, ctypes.c_uint]


def create_memory_file(name: str) -> int:
    """Returns the descriptor of a new file in memory. The name only shows in /proc."""
    descriptor: int = _memfd_create(name.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot create a file in memory: {os.strerror(code)}")
    return descriptor
