"""Keeps a mistyped command from writing over the user's data."""

import os
from collections.abc import Callable
from pathlib import Path


def check_replaceable(path: str | Path, what: str, is_earlier: Callable[[Path], bool]) -> None:
    """Raises unless the path is new, an empty file, or an earlier output of the same kind."""
    if not os.path.exists(path):
        return
    if not os.path.isfile(path) or (os.path.getsize(path) and not is_earlier(Path(path))):
        raise FileExistsError(
            f"will not overwrite {path}, which is not {what}; give another name, or remove it first"
        )
