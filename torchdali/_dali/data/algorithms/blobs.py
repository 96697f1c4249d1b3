"""Finds the objects in a mask: elements of one class that touch at their faces."""

import functools
import hashlib
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from torchdali._dali.data.array_types import BoolArray, NumberArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.op_context import op_context
from torchdali._dali.data.stored import Stored

Boxes = NDArray[np.int64]  # [objects, 2, rank]: starts and ends.
_Answer = TypeVar("_Answer")


def ndimage() -> Any:
    try:
        import scipy.ndimage
    except ImportError as error:
        raise ImportError(
            "finding objects in masks needs scipy: pip install 'torchdali[volumes]'"
        ) from error
    return scipy.ndimage


@functools.lru_cache(1 << 16)
def _findings(identity: Hashable) -> dict[Hashable, Any]:
    """What is known about the mask with this content."""
    return {}


class Mask:
    """Each question is answered once, and with `remembers` once for all equal masks.

    A mask that is still in its file is read only for a question that is new.
    """

    def __init__(self, masks: Batch, row: int, remembers: bool) -> None:
        self._masks, self._row = masks, row
        self._known = _findings(self._identity()) if remembers else {}

    def classes(self, background: int) -> list[int]:
        def find(values: NumberArray) -> list[int]:
            return list(map(int, np.unique(values[values != background])))

        return self._answer(("classes", background), find)

    def boxes(self, label: int) -> Boxes:
        """Returns the boxes of a label's objects, in the order of their first elements."""
        return self._answer(label, lambda values: _boxes_of(values == label))

    def _answer(self, question: Hashable, find: Callable[[NumberArray], _Answer]) -> _Answer:
        if question not in self._known:
            self._known[question] = self._examine(find)
        answer: _Answer = self._known[question]
        return answer

    def _identity(self) -> Hashable:
        of_file = self._masks.identity(self._row) if isinstance(self._masks, Stored) else None
        return of_file or self._examine(lambda v: (hashlib.sha256(v).digest(), v.shape, v.dtype))

    def _examine(self, find: Callable[[Any], _Answer]) -> _Answer:
        masks, row = self._masks, self._row
        values = masks.elements()[masks.offsets[row] :][: masks.sizes[row]]
        with op_context().waiting():
            return find(values.reshape(masks.shapes[row]))


def _boxes_of(chosen: BoolArray) -> Boxes:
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
