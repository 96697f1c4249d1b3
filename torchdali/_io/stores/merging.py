"""Merges neighbouring ranges into large reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchdali._io.stores.messages import READ_BYTES

Column = NDArray[np.int64]
# A gap is read if it is no larger than the range behind it and a few headers.
_HEADER_BYTES = 4 << 10
_LARGEST_GAP = 1 << 20


class Ranges(NamedTuple):
    numbers: Column  # Of their objects.
    offsets: Column
    sizes: Column

    def take(self, rows: Column | NDArray[np.bool_] | slice) -> "Ranges":
        return Ranges(*(column[rows] for column in self))


def merge(ranges: Ranges, read_bytes: int = READ_BYTES) -> tuple[Ranges, Column]:
    """Returns reads of about that size, and for each range the number of the read that holds it."""
    # The objects are laid end to end, which takes one sort and one running maximum for all.
    stride = int((ranges.offsets + ranges.sizes).max()) + 1
    order = np.argsort(ranges.numbers * stride + ranges.offsets)
    numbers, offsets, sizes = ranges.take(order)
    ends = offsets + sizes
    opens_object = np.diff(numbers, prepend=-1) != 0
    shift = numbers * stride
    gaps = offsets - np.roll(np.maximum.accumulate(ends + shift) - shift, 1)
    opens_run = opens_object | (gaps > np.minimum(sizes + _HEADER_BYTES, _LARGEST_GAP))
    firsts, runs = np.flatnonzero(opens_run), opens_run.cumsum() - 1
    lengths = np.maximum.reduceat(ends, firsts) - offsets[firsts]
    piece_bytes = lengths // np.maximum((lengths + read_bytes // 2) // read_bytes, 1) + 1
    pieces = (offsets - offsets[firsts][runs]) // piece_bytes[runs]
    opens_read = opens_run | (np.diff(pieces, prepend=0) != 0)
    firsts, holders = np.flatnonzero(opens_read), np.empty_like(order)
    holders[order] = opens_read.cumsum() - 1
    lengths = np.maximum.reduceat(ends, firsts) - offsets[firsts]
    return Ranges(numbers[firsts], offsets[firsts], lengths), holders
