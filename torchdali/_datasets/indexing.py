"""Builds the index of some shards, or finds it in the cache.

Each shard has an index of its own, so the processes that share a cache also share the work, and a
shard that changes is the only one to be read again. Those are then joined into one file.
"""

import contextlib
import functools
import hashlib
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from torchdali._datasets import cells
from torchdali._datasets.cells import Cells
from torchdali._datasets.index_file import MAGIC, IndexFile, bounds_of, write_index_file
from torchdali._datasets.scanning.records import scan_recordio, scan_tfrecord
from torchdali._datasets.scanning.scan import Columns, Scan
from torchdali._datasets.scanning.tar import scan_tar
from torchdali._io.cache_folder import subfolder
from torchdali._io.formats import parquet
from torchdali._io.formats.walking import RecordFile, UnknownFormat, head_of
from torchdali._io.stores.objects import Object
from torchdali._io.stores.urls import identity, is_url
from torchdali._io.writing import replacing
from torchdali._program.types import RecordFormat
from torchdali._runtime.threads import Threads

_THREADS = 16  # They mostly wait for storage.
_ROWS_AT_ONCE = 1 << 18
_GAP_BYTES = 4096  # Read-ahead bridges a gap of this much more than a sample.
_SCANNERS = {
    RecordFormat.WEBDATASET: scan_tar,
    RecordFormat.TFRECORD: scan_tfrecord,
    RecordFormat.RECORDIO: scan_recordio,
}


def index_file_of(shards: Sequence[Object], columns: Columns) -> IndexFile:
    """Opens the index of these shards, and builds it first if it is missing or stale.

    Its header has "shards", with what `_index_shard` notes of each.
    """
    path = path_of(shards, columns, "index")
    version = f"{path.stem}-{_version_of(shards)}"
    if index_file := _current(path, version):
        return index_file
    _index_all(list(dict.fromkeys(shards)), columns)
    with FileLock(path.with_suffix(".lock")):
        if not _current(path, version):
            _join([path_of([shard], columns, "part") for shard in shards], path, version)
        return IndexFile(path)


def _digest(items: Iterable[object]) -> str:
    return hashlib.sha256(json.dumps(list(items)).encode()).hexdigest()[:32]


def path_of(shards: Sequence[Object], columns: Columns, kind: str) -> Path:
    """A new version of a shard takes the old one's place."""
    name = _digest([MAGIC.hex(), kind, *columns, *(identity(shard.url) for shard in shards)])
    return subfolder("indexes") / f"{name}.{kind}"


def _version_of(shards: Sequence[Object]) -> str:
    return _digest((shard.size, shard.version) for shard in shards)


def _current(path: Path, version: str) -> IndexFile | None:
    """None if it is missing, damaged or stale, or if a copy that it points to is."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        index_file = IndexFile(path)
        copies = (
            file for shard in index_file.header["shards"] for file in shard["files"] if file[0]
        )
        if index_file.header["version"] == version and all(
            _stamp(path.parents[1] / name) == stamp for name, *stamp in copies
        ):
            return index_file
    return None


def _stamp(path: str | Path) -> list[int]:
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns]


def _index_all(shards: Sequence[Object], columns: Columns) -> None:
    """It first takes the shards that no other process has taken, and then waits for those."""
    total, bar_lock = sum(shard.size for shard in shards), threading.Lock()
    title = f"Indexing {len(shards):,} shard{'s' * (len(shards) > 1)}"
    with tqdm(None, title, total, unit="B", unit_scale=True, delay=1) as bar:

        def is_indexed(shard: Object, waits: bool) -> bool:
            path, shown = path_of([shard], columns, "part"), 0

            def advance(part: float) -> None:
                nonlocal shown
                with bar_lock:
                    bar.update(int(part * shard.size) - shown)
                shown = int(part * shard.size)

            try:
                with FileLock(path.with_suffix(".lock"), timeout=-1 if waits else 0):
                    if not _current(path, _version_of([shard])):
                        _index_shard(shard, columns, path, advance)
            except Timeout:
                return False
            advance(1)
            return True

        threads = Threads(_THREADS, "torchdali-indexing")
        done = threads.map(functools.partial(is_indexed, waits=False), shards)
        taken = [shard for shard, is_done in zip(shards, done, strict=True) if not is_done]
        threads.map(functools.partial(is_indexed, waits=True), taken)


def _index_shard(
    shard: Object, columns: Columns, path: Path, advance: Callable[[float], object]
) -> None:
    # A remote shard's stamp only tells its versions apart in a cache of images.
    remote_stamp = [shard.size, int(_version_of([shard])[:15], 16)]
    files: list[list[str | int]] = [
        ["", *(remote_stamp if is_url(shard.url) else _stamp(shard.url))]
    ]
    copies = path.with_suffix(".copies")
    with contextlib.ExitStack() as stack:
        scan = Scan(
            str(shard), columns, lambda: stack.enter_context(replacing(str(copies))), advance
        )
        rows, plain = _scan(shard, scan)
    for number, local in enumerate([plain != shard and plain.url, scan.has_copies and copies]):
        if local:
            files[number:] = [[os.path.relpath(local, path.parents[1]), *_stamp(local)]]
    if not shard.version:
        scan.warnings.append(
            f"the server of {shard} gives no ETag or time of change, so its index is kept for as "
            "long as its size stays the same."
        )
    in_shard = (rows[..., cells.LENGTH] + rows[..., cells.EXCESS]) * (1 - rows[..., cells.IS_COPY])
    wanted = int(in_shard.sum())  # Records in Snappy's pages overlap.
    notes = {
        "count": len(rows),
        "files": files,  # The shard or its unpacked copy, and then the copies of fields.
        "flaws": list(scan.flaws),
        "warnings": scan.warnings,
        # About what it takes to read all its samples in blocks.
        "bytes": max(wanted, min(plain.size, 2 * wanted + _GAP_BYTES * len(rows))),
    }
    flat = rows.reshape(len(rows), rows.shape[1] * cells.WIDTH)
    header = {"version": _version_of([shard]), "shards": [notes]}
    write_index_file(path, header, len(flat), bounds_of(flat), [flat])


def _scan(shard: Object, scan: Scan) -> tuple[Cells, Object]:
    """The rows, and the file that they point into."""
    if scan.name.endswith(".parquet") or head_of(shard).tobytes().startswith(
        parquet.MAGIC + b"\x15"
    ):
        from torchdali._datasets.scanning.parquet import scan_parquet

        return scan_parquet(shard, scan), shard
    try:
        file = RecordFile(shard)
    except UnknownFormat:
        raise ValueError(
            f"{shard} is not a tar, Parquet, TFRecord or RecordIO file; it starts with "
            f"{head_of(shard)[:24].tobytes()!r}"
        ) from None
    if shard.size == 0:
        scan.warnings.append(f"{shard} is empty.")
    return _SCANNERS[file.format](file, scan), file.plain


def _join(parts: Sequence[Path], path: Path, version: str) -> None:
    """It opens each part twice, since a process may map only so many files."""
    notes, bounds = [], []
    for index_file in map(IndexFile, parts):
        notes += index_file.header["shards"]
        bounds += [index_file.low, index_file.high] if index_file.count else []

    def rows() -> Iterator[Cells]:
        for index_file, noted in zip(map(IndexFile, parts), notes, strict=True):
            if index_file.header["shards"] != [noted]:
                raise OSError("a shard has changed while it was being indexed")
            for start in range(0, index_file.count, _ROWS_AT_ONCE):
                yield index_file.take(slice(start, start + _ROWS_AT_ONCE))

    count, header = sum(shard["count"] for shard in notes), {"version": version, "shards": notes}
    write_index_file(path, header, count, bounds_of(np.array(bounds or [index_file.low])), rows())
