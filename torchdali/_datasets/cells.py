"""An index has a row for each sample, and in it a cell for the image and for each field."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from torchdali._datasets.fields import FieldKind

# The numbers of a cell. A record's size is kept as its excess over the length, which seldom varies.
KIND, IS_COPY, FRAMING, VALUE, EXCESS, START, LENGTH = range(WIDTH := 7)
OFFSET = VALUE  # For bytes.
Cells = NDArray[np.int64]


def located(
    kind: ArrayLike,
    framing: ArrayLike,
    offsets: ArrayLike,
    sizes: ArrayLike,
    starts: ArrayLike,
    lengths: ArrayLike,
    is_copy: bool = False,
) -> Cells:
    """The bytes lie in the shard or, with `is_copy`, in a file beside its index."""
    columns = kind, is_copy, framing, offsets, np.subtract(sizes, lengths), starts, lengths
    return np.stack(np.broadcast_arrays(*columns), -1).astype(np.int64)


def numbers(kind: FieldKind, values: ArrayLike) -> Cells:
    given = np.asarray(values, np.float64 if kind == FieldKind.FLOAT else np.int64)
    cells = np.zeros((*given.shape, WIDTH), np.int64)
    cells[..., KIND], cells[..., VALUE] = kind, given.view(np.int64)
    return cells
