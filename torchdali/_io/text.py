"""Reads text files, however an editor has saved them."""

import codecs
import re
from collections.abc import Iterator

from torchdali._io.stores.reading import open_path
from torchdali._io.stores.urls import redact


def read_as_utf8(path: str) -> bytes:
    with open_path(path) as file:
        content = file.read()
    if not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.removeprefix(codecs.BOM_UTF8)
    try:
        return content.decode("utf-16").encode()
    except UnicodeDecodeError as error:
        place = f"{redact(path)}, offset {error.start}"
        raise ValueError(f"{place}: bad UTF-16 ({error.reason})") from None


def lines_of(path: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    text = read_as_utf8(path).decode(errors="surrogateescape")
    numbered = enumerate(map(str.strip, re.split("\r\n|\n|\r", text)), 1)
    return ((number, line) for number, line in numbered if line)
