"""The folder in which indexes and copies of data are kept between runs."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("TORCHDALI_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "torchdali"


def subfolder(name: str) -> Path:
    """A folder within the cache's, which is created if need be."""
    folder = cache_folder() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        advice = "set TORCHDALI_CACHE to a folder that can be written"
        raise OSError(error.errno, f"{error.strerror} ({advice})", str(folder)) from None
    return folder
