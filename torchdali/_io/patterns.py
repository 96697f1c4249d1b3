"""Finds the files that a path, a URL, a glob or a brace pattern names."""

import errno
import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator

from torchdali._io.stores.objects import Object, expand, stat_all
from torchdali._io.stores.urls import is_url, redact

MOST_FILES = 1_000_000
# The first pair of braces that holds a range or a list, and no other braces.
_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")
_WILDCARD = re.compile(r"[*?[]")


def find_files(patterns: Iterable[str]) -> list[Object]:
    """The files that the patterns name, in the order given, with each glob's matches sorted."""
    found = _find(patterns)
    for path in found:
        if isinstance(path, str) and not is_url(path) and not stat.S_ISREG(os.stat(path).st_mode):
            hint = f"; name its files, as in {path}/*.tar" if os.path.isdir(path) else ""
            raise ValueError(f"{path} is not a regular file{hint}")
    looked_up = iter(stat_all([item for item in found if isinstance(item, str)]))
    return [next(looked_up) if isinstance(item, str) else item for item in found]


def expand_names(patterns: Iterable[str]) -> list[str]:
    """As `find_files`, but gives only names, so one that is no glob need not exist."""
    return [item if isinstance(item, str) else item.url for item in _find(patterns)]


def _find(patterns: Iterable[str]) -> list[str | Object]:
    return [item for name in expand_braces(patterns) for item in _matches(name)]


def expand_braces(patterns: Iterable[str]) -> Iterator[str]:
    """As a shell does: `a-{08..10}.{x,y}` gives six names. A file's own name stays as it is."""
    for pattern in patterns:
        is_literal = not _BRACES.search(pattern) or os.path.lexists(pattern)
        yield from [pattern] if is_literal else _expanded(pattern)


def _expanded(pattern: str) -> list[str]:
    names, rest = [""], pattern
    while braces := _BRACES.search(rest):
        first, last, listed = braces.groups()
        count = listed.count(",") + 1 if listed else abs(int(last) - int(first)) + 1
        if len(names) * count > MOST_FILES:
            raise ValueError(f"{redact(pattern)} names more than {MOST_FILES:,} files")
        words = listed.split(",") if listed else _numbers(first, last)
        names = [name + rest[: braces.start()] + word for name in names for word in words]
        rest = rest[braces.end() :]
    return [name + rest for name in names]


def _numbers(first: str, last: str) -> list[str]:
    is_padded = any(len(end) > 1 and end.startswith("0") for end in (first, last))
    width, step = is_padded * max(len(first), len(last)), 1 if int(first) <= int(last) else -1
    return [str(number).zfill(width) for number in range(int(first), int(last) + step, step)]


def _matches(name: str) -> Iterable[str | Object]:
    if name.startswith("pipe:") and not os.path.lexists(name):
        raise ValueError("a pipe: command cannot be read at an offset; give the URL that it reads")
    if not _WILDCARD.search(redact(name)):
        return [name]
    if is_url(name):
        return expand(name)
    if os.path.lexists(name):
        return [name]
    if files := sorted(filter(os.path.isfile, glob.glob(name, recursive=True))):
        return files
    raise FileNotFoundError(errno.ENOENT, "no file matches the pattern", name)
