"""Looks up and lists objects."""

import errno
import fnmatch
import re
from collections.abc import Sequence
from typing import cast

from torchdali._io.stores import local_files
from torchdali._io.stores.jobs import Job
from torchdali._io.stores.messages import List, Stat
from torchdali._io.stores.messages import Object as Object
from torchdali._io.stores.urls import is_url, redact, split, with_path

_WILDCARD = re.compile(r"[*?\[]")


def stat(path: str) -> Object:
    return stat_all([path])[0]


def stat_all(paths: Sequence[str]) -> list[Object]:
    urls = list(filter(is_url, paths))
    remote = iter(cast(list[Object], Job(Stat(urls)).result()) if urls else ())
    return [next(remote) if is_url(path) else local_files.stat(path) for path in paths]


def list_folder(folder: str, recursive: bool) -> dict[str, Object]:
    """The objects by their names within the folder, in sorted order."""
    url = split(folder)
    if url.is_http:
        raise ValueError(f"cannot list {redact(folder)}, as HTTP has no listing; name its files")
    prefix = url.path.rstrip("/") and url.path.rstrip("/") + "/"
    objects = cast(list[Object], Job(List(folder, recursive)).result()[0])
    return dict(sorted((split(found.url).path[len(prefix) :], found) for found in objects))


def expand(pattern: str) -> list[Object]:
    """The objects that match a glob, in sorted order. `**` stands for any number of folders."""
    url = split(pattern)
    if (wildcard := _WILDCARD.search(url.path)) is None or (url.is_http and "*" not in url.path):
        return [stat(pattern)]
    folder = url.path[: url.path.rfind("/", 0, wildcard.start()) + 1]
    parts = url.path[len(folder) :].split("/")
    objects = list_folder(with_path(url, folder), recursive=len(parts) > 1 or "**" in parts)
    matches = [found for name, found in objects.items() if _matches(name.split("/"), parts)]
    if not matches:
        raise FileNotFoundError(errno.ENOENT, "no object matches", redact(pattern))
    return matches


def _matches(names: list[str], patterns: list[str]) -> bool:
    if not names or not patterns:
        return not names and not patterns
    if patterns[0] == "**":
        rest = patterns[1:] or ["*"]
        return any(_matches(names[skipped:], rest) for skipped in range(len(names)))
    # As in a shell, a wildcard passes over hidden files, such as macOS's `._0.tar`.
    if names[0].startswith(".") and not patterns[0].startswith("."):
        return False
    return fnmatch.fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])
