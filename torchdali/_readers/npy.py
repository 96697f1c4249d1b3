"""numpy's .npy files."""

import fnmatch
import io
import math
import os
from typing import Any

from numpy.lib import format as npy

_MOST_HEADER_BYTES = 16 << 10


def list_arrays(root: str, pattern: str) -> list[str]:
    """Names relative to the root: its own files, and then those of its folders."""
    folders = [
        "",
        *sorted(name for name in os.listdir(root) if os.path.isdir(os.path.join(root, name))),
    ]
    names = [
        os.path.join(folder, name)
        for folder in folders
        for name in sorted(fnmatch.filter(os.listdir(os.path.join(root, folder)), pattern))
    ]
    if not names:
        raise FileNotFoundError(f"no file in {root} or its folders matches {pattern!r}")
    return names


def parse_array(content: Any, name: str) -> Any:
    """A view of the file's bytes."""
    stream = io.BytesIO(content[:_MOST_HEADER_BYTES].tobytes())
    try:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(stream)
    except Exception as error:  # numpy's parser lets several kinds through.
        raise ValueError(f"{name} is not a .npy file: {error}") from error
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise ValueError(
            f"{name} holds {dtype}, and only booleans, integers and floats can be read"
        )
    start, size = stream.tell(), math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or start + size > len(content):
        raise ValueError(
            f"{name} ends at offset {len(content)}, before its array of shape {shape} does"
        )
    return (
        content[start : start + size].view(dtype).reshape(shape, order="F" if is_fortran else "C")
    )
