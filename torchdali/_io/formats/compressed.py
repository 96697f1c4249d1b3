"""Compressed files of records. They cannot be read at an offset, so each is unpacked once into
the cache."""

import bz2
import gzip
import hashlib
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO

from filelock import FileLock
from tqdm import tqdm

from torchdali._io.cache_folder import subfolder
from torchdali._io.stores.objects import Object, stat
from torchdali._io.stores.reading import open_object
from torchdali._io.stores.urls import identity
from torchdali._io.writing import replacing

_STEP_BYTES = 1 << 20
_MAGICS = {
    "gzip": (b"\x1f\x8b\x08",),
    "zlib": (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"),
    "bzip2": (b"BZh",),
    "xz": (b"\xfd7zXZ\0",),
    "zstd": (b"\x28\xb5\x2f\xfd",),
}
_OPENERS: dict[str, Callable[..., BinaryIO]] = {
    "gzip": gzip.open,  # type: ignore[dict-item]
    "bzip2": bz2.open,  # type: ignore[dict-item]
    "xz": lzma.open,  # type: ignore[dict-item]
}


def compression_of(start: bytes) -> str | None:
    """The compression that a file's first bytes suggest, if any.

    Ask only after the file has failed to parse, as a plain one may start with the same bytes.
    """
    return next((name for name, magics in _MAGICS.items() if start.startswith(magics)), None)


def unpacked_copy(file: Object, compression: str) -> Object:
    """The file's unpacked copy in the cache. A new one replaces that of an earlier version."""
    if compression == "zstd":
        raise ValueError(f"{file} is compressed with zstd; decompress it first")
    folder = subfolder("unpacked")
    stem = hashlib.sha256(identity(file.url).encode(errors="surrogateescape")).hexdigest()[:32]
    copy = folder / f"{stem}-{file.key}"
    with FileLock(folder / f"{stem}.lock"):
        if not copy.exists():
            for stale in folder.glob(f"{stem}-*"):
                stale.unlink()
            _unpack(file, compression, str(copy))
    return stat(str(copy))


def _unpack(file: Object, compression: str, path: str) -> None:
    bar = tqdm(None, f"Unpacking {file}", file.size, False, unit="B", unit_scale=True, delay=2)
    with bar, open_object(file) as packed, replacing(path) as copy:
        try:
            for step in _steps(packed, compression):
                copy.write(step)
                bar.update(packed.tell() - bar.n)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):
                raise
            raise ValueError(f"{file} cannot be unpacked with {compression}: {error}") from error


def _steps(packed: BinaryIO, compression: str) -> Iterator[bytes]:
    if compression != "zlib":
        with _OPENERS[compression](packed) as stream:
            yield from iter(lambda: stream.read(_STEP_BYTES), b"")
        return
    inflater = zlib.decompressobj()
    while not inflater.eof:
        given = inflater.unconsumed_tail or packed.read(_STEP_BYTES)
        yield (step := inflater.decompress(given, _STEP_BYTES))
        if not (given or step):
            raise EOFError("the file is cut off")
    if inflater.unused_data or packed.read(1):
        raise zlib.error("more data follows the stream")
