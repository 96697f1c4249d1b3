"""The names that samples carry from their reader through the graph."""

import copy
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from torchdali._dali.data.batch import Batch
from torchdali._io.sources import Names

_Batch = TypeVar("_Batch", bound=Batch)


class SourceInfo(str):
    """A sample's name as DALI gives it. Errors use `path`, which says where the file is."""

    path: str


def name_in_errors(batch: Batch, row: int) -> str:
    name = batch.source_info[row] if batch.source_info else ""
    return getattr(name, "path", name) or f"sample {row} of the batch"


def renamed(batch: _Batch, names: Sequence[str] | None, read: Batch | None = None) -> _Batch:
    """Gives a new batch these names, or empty ones. Errors keep those that `read`, or it, has."""
    paths = (batch if read is None else read).source_info
    assert paths is not None

    def name_of(row: int) -> str:
        name = SourceInfo(names[row] if names else "")
        name.path = getattr(paths[row], "path", paths[row])
        return name

    batch.source_info = Names(name_of, np.arange(len(paths)))
    return batch


def inheriting(output: Batch, inputs: Sequence[Batch]) -> Batch:
    """An output without names takes those of the first input that has any."""
    if output.source_info is not None:
        return output
    named = [batch for batch in inputs if batch.source_info]
    if len(named) > 1:
        named = [batch for batch in named if batch.source_info and batch.source_info[0]] or named
    if not named or len(named[0]) != len(output):
        return output
    if any(output is batch for batch in inputs):  # Other operators may read it too.
        output = copy.copy(output)
    output.source_info = named[0].source_info
    return output
