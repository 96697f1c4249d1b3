"""Lists the files of class folders, and the lines of text files."""

import codecs
import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Sequence

_EXTENSIONS = "jpg jpeg png bmp tif tiff pnm ppm pgm pbm jp2 webp flac ogg wav"
DEFAULT_FILTERS = tuple(f"*.{extension}" for extension in _EXTENSIONS.split())


def _matcher(patterns: Sequence[str], case_sensitive: bool) -> Callable[[str], object]:
    either = "|".join(map(fnmatch.translate, patterns))
    return re.compile(either, 0 if case_sensitive else re.IGNORECASE).match


def list_folder(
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


def read_as_utf8(path: str) -> bytes:
    """A text file's contents, however an editor has saved them."""
    with open(path, "rb") as file:
        content = file.read()
    if not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.removeprefix(codecs.BOM_UTF8)
    try:
        return content.decode("utf-16").encode()
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}, offset {error.start}: bad UTF-16 ({error.reason})") from None


def lines_of(path: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    text = read_as_utf8(path).decode(errors="surrogateescape")
    numbered = enumerate(map(str.strip, re.split("\r\n|\n|\r", text)), 1)
    return ((number, line) for number, line in numbered if line)
