"""A column is what one operator adds to a recipe: steps for each image of a batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchdali._batches.remembering import remembering
from torchdali._engine import steps

_WIDTH = steps.STEP_BYTES // 8


class Choice(NamedTuple):
    """Steps with data, or of unequal lengths: a few programs, and each image's pick."""

    programs: Sequence[bytes]
    picks: NDArray[np.int64]


Column = NDArray[np.float64] | Choice


def pick(column: Column, rows: NDArray[np.int64]) -> Column:
    if isinstance(column, Choice):
        return Choice(column.programs, column.picks[rows])
    return column[rows]


def spread(column: Column, rows: Any, count: int) -> Column:
    """Over `count` images, of which all but `rows` are left alone."""
    if isinstance(column, Choice):
        picks = np.full(count, len(column.programs))
        picks[rows] = column.picks
        return Choice([*column.programs, b""], picks)
    whole = steps.column(count, steps.Kind.NOTHING)
    whole[rows] = column
    return whole


def join(columns: Sequence[Column], count: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Each image's steps end to end, and a recipe's rows for them."""
    if not any(isinstance(column, Choice) for column in columns):
        packed = np.concatenate(columns, 1) if columns else np.empty((0, _WIDTH))  # type: ignore[arg-type]
        return packed, _equal_rows(count, len(columns))
    pools, firsts, lengths, used = [], [], [], 0
    for column in columns:
        if isinstance(column, Choice):
            pool = np.frombuffer(b"".join(column.programs)).reshape(-1, _WIDTH)
            own = np.array(list(map(len, column.programs))) // steps.STEP_BYTES
            first, length = (own.cumsum() - own)[column.picks], own[column.picks]
        else:
            pool, first, length = column, np.arange(count), np.ones(count, np.int64)
        pools.append(pool)
        firsts.append(first + used)
        lengths.append(length)
        used += len(pool)
    starts, runs = np.stack(firsts, 1).ravel(), np.stack(lengths, 1).ravel()
    chosen = np.repeat(starts - (runs.cumsum() - runs), runs) + np.arange(runs.sum())
    return np.concatenate(pools)[chosen], _rows(runs.reshape(count, -1).sum(1))


def _rows(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    rows = np.zeros((len(lengths), 4), np.int64)
    rows[:, 0], rows[:, 1], rows[:, 2] = np.arange(len(rows)), lengths.cumsum() - lengths, lengths
    return rows


@remembering
def _equal_rows(count: int, length: int) -> NDArray[np.int64]:
    return _rows(np.full(count, length))
