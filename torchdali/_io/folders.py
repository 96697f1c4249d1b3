"""Lists the files under a reader's `file_root`."""

import fnmatch
import os
import re
from collections.abc import Callable, Sequence

_EXTENSIONS = "jpg jpeg png bmp tif tiff pnm ppm pgm pbm jp2 webp flac ogg wav"
DEFAULT_FILTERS = tuple(f"*.{extension}" for extension in _EXTENSIONS.split())


def _matcher(patterns: Sequence[str], case_sensitive: bool) -> Callable[[str], object]:
    either = "|".join(map(fnmatch.translate, patterns))
    return re.compile(either, 0 if case_sensitive else re.IGNORECASE).match


def list_classes(
    root: str, file_filters: Sequence[str], dir_filters: Sequence[str] | None, case_sensitive: bool
) -> tuple[list[str], list[int]]:
    """Names relative to the root. A file's label is its folder's place among the sorted folders."""
    wants_file = _matcher(file_filters, case_sensitive)
    wants_folder = _matcher(dir_filters or ["*"], case_sensitive)
    with os.scandir(root) as entries:
        folders = sorted(e.name for e in entries if e.is_dir() and wants_folder(e.name))
    names: list[str] = []
    labels: list[int] = []
    for label, folder in enumerate(folders):
        with os.scandir(os.path.join(root, folder)) as entries:
            found = sorted(e.name for e in entries if wants_file(e.name) and not e.is_dir())
        names += [f"{folder}/{name}" for name in found]
        labels += [label] * len(found)
    if not names:
        raise FileNotFoundError(f"no folder in {root} has a file that matches {list(file_filters)}")
    return names, labels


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
