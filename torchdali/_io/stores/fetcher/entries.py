"""The file of one entry of the disk cache: a header, a checksum for each page, and the bytes.

Each checksum also covers the entry's name, its header and the page's number. So a file that is
unfinished, damaged or being rewritten reads as a miss.
"""

import os
import struct
import zlib
from typing import NamedTuple

_MAGIC = b"TDCACHE1"
_HEADER = struct.Struct("<8sQI")  # The magic, and the sizes of the bytes and of the version.
_PAGE_BYTES = 64 << 10
_MOST_VERSION_BYTES = 1024


class Entry(NamedTuple):
    data: memoryview
    version: str


def size_on_disk(size: int) -> int:
    """The bytes that an entry takes, with its header, its row in the ledger, and rounding."""
    return size + 4 * _pages_in(size) + 4096 + 256


def write(descriptor: int, name: str, entry: Entry) -> None:
    version = entry.version.encode()
    header = _HEADER.pack(_MAGIC, len(entry.data), len(version)) + version
    os.ftruncate(descriptor, 0)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(header + _checksums(name, header, entry.data, 0))
        file.write(entry.data)


def read(path: str, offset: int = 0, size: int | None = None) -> Entry | None:
    """A part of the entry, or all of it."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return _read(descriptor, os.path.basename(path), offset, size)
        finally:
            os.close(descriptor)
    except (OSError, struct.error):
        return None


def _read(descriptor: int, name: str, offset: int, size: int | None) -> Entry | None:
    header = os.pread(descriptor, _HEADER.size + _MOST_VERSION_BYTES, 0)
    magic, total, version_size = _HEADER.unpack_from(header)
    header = header[: _HEADER.size + version_size]
    start, end = len(header) + 4 * _pages_in(total), total if size is None else offset + size
    if magic != _MAGIC or not offset < end <= total == os.fstat(descriptor).st_size - start:
        return None
    first, pages = offset // _PAGE_BYTES, _pages_in(end)
    skipped = first * _PAGE_BYTES
    data = memoryview(os.pread(descriptor, pages * _PAGE_BYTES - skipped, start + skipped))
    stored = os.pread(descriptor, 4 * (pages - first), len(header) + 4 * first)
    if len(data) < end - skipped or stored != _checksums(name, header, data, first):
        return None
    return Entry(data[offset - skipped : end - skipped], header[_HEADER.size :].decode())


def _checksums(name: str, header: bytes, data: memoryview, first_page: int) -> bytes:
    seed = zlib.crc32(name.encode() + header)
    sums = [
        zlib.crc32(data[at : at + _PAGE_BYTES], seed ^ page)
        for page, at in enumerate(range(0, len(data), _PAGE_BYTES), first_page)
    ]
    return struct.pack(f"<{len(sums)}I", *sums)


def _pages_in(size: int) -> int:
    return -(-size // _PAGE_BYTES)
