"""The file of `torchdali run --report`, to which each process adds its loaders as it exits.

Version 1 is described in docs/run.md. Fields may be added; any other change needs a new version.
"""

import contextlib
import errno
import fcntl
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TextIO

_FORMAT, _VERSION = "torchdali.report", 1
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def is_report(path: Path) -> bool:
    with path.open(errors="replace") as file:
        _lock(file, fcntl.LOCK_SH)  # Another rank may be writing it.
        return f'"format": "{_FORMAT}"' in file.read(100)


def start_report(path: str) -> None:
    with _opened(path) as file:
        _write(file, [])


def add_to_report(path: str, loaders: Sequence[Mapping[str, object]]) -> None:
    with _opened(path) as file:
        text = file.read()
        merged = json.loads(text)["loaders"] if text else []
        merged.extend(loaders)
        _write(file, sorted(merged, key=lambda loader: loader["rank"] or 0))


@contextlib.contextmanager
def _opened(path: str) -> Iterator[TextIO]:
    with open(path, "a+") as file:
        _lock(file, fcntl.LOCK_EX)
        file.seek(0)
        yield file


def _lock(file: TextIO, kind: int) -> None:
    try:
        fcntl.flock(file, kind)
    except OSError as error:
        if error.errno not in _NO_LOCKS:  # Some cluster file systems are mounted without them.
            raise


def _write(file: TextIO, loaders: Sequence[Mapping[str, object]]) -> None:
    text = json.dumps({"format": _FORMAT, "version": _VERSION, "loaders": loaders}, indent=2)
    file.truncate(0)
    file.write(f"{text}\n")
