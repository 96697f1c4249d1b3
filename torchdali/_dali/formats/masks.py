"""COCO's segmentations as pixels. A run is (label, start, end), over an image column by column."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from torchdali._dali.data.algorithms.rows import ranges
from torchdali._dali.data.array_types import BoolArray, FloatArray, IntArray

_FINENESS = 5  # COCO defines a polygon's pixels by its outline on a grid this much finer.

_MOST_CROSSINGS = 1 << 23  # Each takes about 100 bytes while a mask is drawn.


class _RunLengths(TypedDict):
    counts: str | list[int]
    size: list[int]  # The height and the width.


def _unpack(text: str) -> IntArray:
    """Lengths are signed, with five bits to a letter. From the fourth on they are differences."""
    letters = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - ord("0")
    if not len(letters) or (letters >> 6).any() or letters[-1] & 32:
        raise ValueError("its run lengths are damaged")
    ends = np.flatnonzero(letters & 32 == 0)
    sizes = np.diff(ends, prepend=-1)
    lengths = np.add.reduceat((letters & 31) << 5 * ranges(0, sizes), ends + 1 - sizes)
    lengths -= (letters[ends] >> 4) << 5 * sizes
    for first in (1, 2):
        lengths[first::2] = lengths[first::2].cumsum()
    return lengths


def runs_of_lengths(encoded: _RunLengths, label: int, height: int, width: int) -> IntArray:
    counts = encoded["counts"]
    lengths = _unpack(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    if list(encoded["size"]) != [height, width]:
        raise ValueError(f"its mask has the size {encoded['size']}, not {[height, width]}")
    if ((lengths < 0) | (lengths > height * width)).any() or lengths.sum() != height * width:
        raise ValueError(f"its run lengths do not add up to {height} x {width} pixels")
    edges = lengths.cumsum()[: len(lengths) // 2 * 2].reshape(-1, 2)
    return np.insert(edges, 0, label, axis=1)


def runs_of_polygons(
    vertices: FloatArray, sizes: IntArray, labels: IntArray, height: int, width: int
) -> IntArray:
    """Finds where each edge crosses the middle of each column. Crossings pair up into runs."""
    fine = np.trunc(vertices.astype(np.float64) * _FINENESS + 0.5)
    following = np.arange(1, len(fine) + 1)
    following[sizes.cumsum() - 1] -= sizes
    spans = np.abs(fine[following] - fine)
    is_steep = spans[:, 0] < spans[:, 1]
    # An edge is walked along its longer axis, from the lower end.
    falls = fine > fine[following]
    is_reversed = np.where(is_steep, falls[:, 1], falls[:, 0])[:, None]
    start = np.where(is_reversed, fine[following], fine)
    end = np.where(is_reversed, fine, fine[following])

    middle = _FINENESS // 2  # A column's middle lies between this fine column and the next.
    first, last = (
        np.ceil((x - middle) / _FINENESS).clip(0, width).astype(np.int64)
        for x in np.sort([start[:, 0], end[:, 0]], axis=0)
    )
    if (last - first).sum() > _MOST_CROSSINGS:
        raise ValueError(f"its outlines cross columns more than {_MOST_CROSSINGS} times")
    edges, columns = np.arange(len(fine)).repeat(last - first), ranges(first, last - first)
    (x, y), (dx, dy) = start[edges].T, (end - start)[edges].T
    before = columns * _FINENESS + middle
    slope = dy / dx
    tops = np.trunc(y + slope * (before - x + (slope < 0)) + 0.5)
    steep = np.flatnonzero(is_steep[edges])
    tops[steep] = y[steep] + _steps_before(x[steep], dx[steep] / dy[steep], before[steep])
    rows = np.ceil(((tops + 0.5) / _FINENESS - 0.5).clip(0, height)).astype(np.int64)

    polygons, places = np.arange(len(sizes)).repeat(sizes)[edges], columns * height + rows
    order = np.lexsort([places, polygons])
    runs: IntArray = places[order].reshape(-1, 2)
    return np.insert(runs, 0, labels[polygons[order][::2]], axis=1)


def _steps_before(x: FloatArray, slope: FloatArray, before: IntArray) -> FloatArray:
    """The last step of a steep edge on its own side of a middle, with the walk's rounding."""
    nearest: FloatArray = np.rint((before + 0.5 - x) / slope)
    has_crossed: BoolArray = (np.trunc(x + slope * nearest + 0.5) > before) == (slope > 0)
    return nearest - has_crossed


def paint(runs: IntArray, height: int, width: int) -> NDArray[np.int32]:
    """Where runs overlap, the highest label shows."""
    cuts = np.unique(np.append(runs[:, 1:], [0, height * width]))
    first, last = cuts.searchsorted(runs[:, 1:].T)
    labels = np.zeros(len(cuts) - 1, np.int32)
    covering = runs[:, 0].astype(np.int32).repeat(last - first)
    np.maximum.at(labels, ranges(first, last - first), covering)
    return labels.repeat(np.diff(cuts)).reshape(width, height).T
