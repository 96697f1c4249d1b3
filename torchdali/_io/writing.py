"""Writes files that are there whole or not at all. Half an index would pass for a whole one."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    unfinished = f"{path}.{uuid.uuid4().hex[:12]}.partial"  # All ranks may write at once.
    try:
        with open(unfinished, "wb") as file:
            yield file
        os.replace(unfinished, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(unfinished)
