"""Finds the objects in a mask: elements of one class that touch at their faces."""

import functools
import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.int64]  # [objects, 2, rank]: starts and ends.


def ndimage() -> Any:
    try:
        import scipy.ndimage
    except ImportError as error:
        raise ImportError(
            "finding objects in masks needs scipy: pip install 'torchdali[volumes]'"
        ) from error
    return scipy.ndimage


@functools.lru_cache(1 << 16)
def _findings(digest: bytes, shape: tuple[int, ...], dtype: Any) -> dict[Any, Any]:
    """What is known about the mask with this content."""
    return {}


class Mask:
    """Each question is answered once, and with `remembers` once for all equal masks."""

    def __init__(self, values: Any, remembers: bool) -> None:
        self._values = values
        self._known = {}
        if remembers:
            self._known = _findings(hashlib.sha256(values).digest(), values.shape, values.dtype)

    def classes(self, background: int) -> list[int]:
        key = "classes", background
        if key not in self._known:
            others = self._values[self._values != background]
            self._known[key] = list(map(int, np.unique(others)))
        return self._known[key]  # type: ignore[no-any-return]

    def boxes(self, label: int) -> Boxes:
        """In the order of the objects' first elements."""
        if label not in self._known:
            self._known[label] = _boxes_of(self._values == label)
        return self._known[label]  # type: ignore[no-any-return]


def _boxes_of(chosen: Any) -> Boxes:
    rank, corner = chosen.ndim, []
    # Labelling is slow, and objects are mostly small, so the empty margins go first.
    for axis in range(rank):
        used = np.flatnonzero(chosen.any(tuple(k for k in range(rank) if k != axis)))
        if not len(used):
            return np.empty((0, 2, rank), np.int64)
        chosen = chosen[(slice(None),) * axis + (slice(used[0], used[-1] + 1),)]
        corner.append(used[0])
    labels, count = ndimage().label(np.atleast_1d(chosen.squeeze()))
    found = ndimage().find_objects(labels.reshape(chosen.shape), count)
    edges = np.array([[(span.start, span.stop) for span in spans] for spans in found], np.int64)
    edges += np.array(corner)[:, None]
    return edges.transpose(0, 2, 1)
