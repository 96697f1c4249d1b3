"""Reads images and fields from within shards, on this thread: csrc/records/pieces.h."""

import errno
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._io.read_errors import with_status
from torchdali._io.sources import pack_paths
from torchdali._program.types import Piece, ReadStatus
from torchdali._runtime.native import ops

# The columns of an array of pieces.
FRAMING, OFFSET, SIZE, START, LENGTH, FILE_SIZE, MODIFIED, ADDRESS = map(
    Piece._fields.index,
    ("framing", "offset", "size", "start", "length", "file_size", "modified", "address"),
)


def read_pieces(
    paths: Sequence[str], pieces: NDArray[np.int64], names: Sequence[str]
) -> tuple[NDArray[np.uint8], dict[int, Exception]]:
    """Their bytes end to end, and by row the errors of those that are damaged.

    What bears on a whole shard is raised.
    """
    starts = np.append(0, pieces[:, LENGTH].cumsum())
    joined = np.empty(starts[-1], np.uint8)
    errors: dict[int, Exception] = {}
    row = 0
    while row < len(pieces):
        rest = map(torch.from_numpy, (pieces[row:], joined[starts[row] :]))
        _, problem, number, place = ops().read_pieces(pack_paths(paths[row:]), *rest)
        if not problem:
            break
        row += place
        if number not in (0, errno.EIO):
            raise _outage(paths[row], number, problem)
        errors[row] = damaged(names[row], problem)
        row += 1
    return joined, errors


def damaged(name: str, problem: str) -> OSError:
    """The error of one bad sample."""
    return with_status(OSError(errno.EBADMSG, problem, name), ReadStatus.DAMAGED)


def _outage(path: str, number: int, problem: str) -> OSError:
    if number == errno.ESTALE:
        problem = "the shard has changed since it was indexed; create the dataset again"
    return with_status(OSError(number, problem, path), ReadStatus.TRANSIENT)
