"""Finds where each value of a Parquet column of bytes lies, so that it can be read alone.

pyarrow reads the footer, but says nothing about the inside of a column chunk.
"""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchdali._io.formats.record_files import Failure, unpack_snappy
from torchdali._io.formats.thrift import Cursor
from torchdali._program.types import Framing

MAGIC = b"PAR1"
_LENGTH_BYTES = 4
_LONGEST_SNAPPY_TAG = 5
_MOST_SNAPPY_GROWTH = 22  # Three bytes give at most 64.
_HEADER_BYTES = 1 << 10, 1 << 14, 1 << 24  # It may hold two values, as statistics.
# Parquet's own numbers.
_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8
_Numbers = NDArray[np.int64]


class Chunk(NamedTuple):
    """What the footer says of one column in one row group."""

    offset: int
    size: int
    rows: int
    compression: str
    most_definition: int  # The level of a value that is not null.


class NotInPlace(Exception):
    """The chunk is sound, but its values cannot be read one at a time."""


class Damaged(Exception):
    pass


def locate_values(stream: BinaryIO, chunk: Chunk) -> _Numbers:
    """For each row, the framing, offset, size, start and length of a Piece. A null has zeros."""
    if chunk.compression not in ("UNCOMPRESSED", "SNAPPY"):
        raise NotInPlace(f"compressed with {chunk.compression}")
    try:
        found = np.concatenate([_no_values(0), *_pages(stream, chunk)])
    except (Failure, IndexError, KeyError, ValueError) as error:
        raise Damaged(f"a page is malformed ({error})") from None
    if len(found) != chunk.rows:
        raise Damaged(f"the pages have {len(found)} rows, not {chunk.rows}")
    return found


def _no_values(count: int) -> _Numbers:
    return np.zeros((count, 5), np.int64)


def _pages(stream: BinaryIO, chunk: Chunk) -> Iterator[_Numbers]:
    dictionary, at, rows = _no_values(0), chunk.offset, 0
    while rows < chunk.rows and at < chunk.offset + chunk.size:
        header, at = _header_at(stream, at)
        kind, size, packed_size = header[1,], header[2,], header[3,]
        if not 0 <= packed_size <= chunk.offset + chunk.size - at:
            raise ValueError("it ends beyond its column")
        is_packed = chunk.compression == "SNAPPY"
        body = _Body(stream, at, packed_size)
        at += packed_size
        if kind == _DICTIONARY_PAGE:
            dictionary = (body.unpacked(size) if is_packed else body).plain_values(header[7, 1])
        if kind not in (_DATA_PAGE, _DATA_PAGE_V2):
            continue
        if kind == _DATA_PAGE:
            count, encoding = header[5, 1], header[5, 2]
            if chunk.most_definition and header[5, 3] != _RLE:
                raise NotInPlace("in an early encoding")
            body = body.unpacked(size) if is_packed else body
            levels = body.take(body.take_length()) if chunk.most_definition else b""
        else:
            count, encoding = header[8, 1], header[8, 4]
            levels = body.take(header[8, 6] + header[8, 5])[header[8, 6] :]
            if is_packed and header.get((8, 7), True) and body.at < body.size:
                body = body.unpacked(size - body.at)
        if (rows := rows + count) > chunk.rows:
            raise ValueError("it has too many rows")
        width = chunk.most_definition.bit_length()
        is_defined = _hybrid(levels, width, count) == chunk.most_definition
        page = _no_values(count)
        page[is_defined] = _values(body, encoding, int(is_defined.sum()), dictionary)
        yield page


def _values(body: "_Body", encoding: int, count: int, dictionary: _Numbers) -> _Numbers:
    if encoding == _PLAIN or count == 0:
        return body.plain_values(count)
    if encoding not in (_PLAIN_DICTIONARY, _RLE_DICTIONARY):
        raise NotInPlace("in a delta encoding")
    (width,) = body.take(1)
    return dictionary[_hybrid(body.take(body.size - body.at), width, count)]


def _header_at(stream: BinaryIO, offset: int) -> tuple[dict[tuple[int, ...], int], int]:
    for size in _HEADER_BYTES:
        stream.seek(offset)
        cursor = Cursor(stream.read(size))
        try:
            return cursor.struct(), offset + cursor.at
        except IndexError:
            continue
    raise ValueError("its header does not end")


def _hybrid(data: bytes, width: int, count: int) -> _Numbers:
    """Numbers of `width` bits, as runs that repeat one or pack several."""
    if width > 32:
        raise ValueError("its numbers are too wide")
    numbers, cursor, filled = np.zeros(count, np.int64), Cursor(data), 0
    while width and filled < count:
        length, is_packed = divmod(cursor.varint(), 2)
        room = numbers[filled : filled + (8 * length if is_packed else length)]
        if is_packed:
            packed = np.frombuffer(cursor.take(-(-len(room) * width // 8)), np.uint8)
            bits = np.unpackbits(packed, count=len(room) * width, bitorder="little")
            room[:] = bits.reshape(-1, width) @ (1 << np.arange(width))
        else:
            room[:] = int.from_bytes(cursor.take(-(-width // 8)), "little")
        filled += len(room)
    return numbers


class _Body:
    """A page's contents as they lie in the file. Only the values' lengths are read."""

    def __init__(self, stream: BinaryIO, offset: int, size: int) -> None:
        self._stream, self._offset = stream, offset
        self.at, self.size = 0, size

    def take(self, size: int) -> bytes:
        self._skip(size)
        return self._read(self.at - size, size)

    def take_length(self) -> int:
        return int.from_bytes(self.take(_LENGTH_BYTES), "little")

    def plain_values(self, count: int) -> _Numbers:
        places = []
        for _ in range(count):
            length = self.take_length()
            places.append((self.at, length))
            self._skip(length)
        return self._pieces(*np.array(places, np.int64).reshape(-1, 2).T)

    def unpacked(self, size: int) -> "_Body":
        """The rest, as one Snappy stream."""
        return _SnappyBody(self._offset + self.at, self.take(self.size - self.at), size)

    def _skip(self, size: int) -> None:
        if not 0 <= size <= self.size - self.at:
            raise ValueError("a value ends beyond it")
        self.at += size

    def _read(self, at: int, size: int) -> bytes:
        self._stream.seek(self._offset + at)
        return self._stream.read(size)

    def _pieces(self, starts: _Numbers, lengths: _Numbers) -> _Numbers:
        offsets, sizes = self._offset + starts - _LENGTH_BYTES, lengths + _LENGTH_BYTES
        columns = Framing.LENGTH, offsets, sizes, _LENGTH_BYTES, lengths
        return np.stack(np.broadcast_arrays(*columns), 1)


class _SnappyBody(_Body):
    """Snappy's writers refer back only within blocks of 64 KiB, so a value needs little more of the
    stream than its own part."""

    def __init__(self, offset: int, packed: bytes, size: int) -> None:
        if not 0 <= size <= _MOST_SNAPPY_GROWTH * len(packed):
            raise ValueError("its size is impossible")
        self._offset, self._packed_size = offset, len(packed)
        self.at, self.size = 0, size
        stream = np.frombuffer(bytearray(packed), np.uint8)
        self._bytes, self._elements = unpack_snappy(stream, size)

    def _read(self, at: int, size: int) -> bytes:
        return self._bytes[at : at + size].tobytes()

    def _pieces(self, starts: _Numbers, lengths: _Numbers) -> _Numbers:
        packed, unpacked, needed = self._elements.T
        restarts = np.flatnonzero(np.minimum.accumulate(needed[::-1])[::-1] >= unpacked)
        # From the value's length on, so that an empty value has an element too.
        first = restarts[unpacked[restarts].searchsorted(starts - 1, "right") - 1]
        last = unpacked.searchsorted(starts + lengths - 1, "right") - 1
        enough = packed[last] + _LONGEST_SNAPPY_TAG + starts + lengths - unpacked[last]
        ends = np.minimum(np.append(packed, self._packed_size)[last + 1], enough)
        offsets, sizes = self._offset + packed[first], ends - packed[first]
        columns = Framing.SNAPPY, offsets, sizes, starts - unpacked[first], lengths
        return np.stack(np.broadcast_arrays(*columns), 1)
