"""Batches whose files are still unopened, for iterations that only write a recipe.

Asking one for its shapes or its data raises NeedsData, so only operators that look for these
classes need know of them.
"""

import functools
from typing import Any

import numpy as np
import torch

from torchdali._batches.batch import Batch
from torchdali._batches.cache_by_identity import cache_by_identity
from torchdali._batches.images import Encoded, SymbolicImages
from torchdali._batches.op_context import CPU, NeedsData
from torchdali._program.columns import Column, column
from torchdali._program.schema import Operation


def check_is_small(elements: int, samples: int) -> None:
    """While it writes a recipe, the caller's thread computes no more than parameters and labels."""
    if elements > 4096 * samples:
        raise NeedsData


class _Unopened(Batch):
    def __init__(self, names: Any, layout: str) -> None:
        self.source_info = self._names = names
        self.layout = layout
        self.dtype = torch.uint8
        self.device = CPU

    def __len__(self) -> int:
        return len(self._names)

    @property
    def shapes(self) -> Any:  # type: ignore[override]
        raise NeedsData

    def _make_data(self) -> torch.Tensor:
        raise NeedsData


class Unread(_Unopened):
    def __init__(self, paths: list[str]) -> None:
        super().__init__(paths, "")
        self.paths = paths


class Unsized(_Unopened):
    """Images, with steps that the engine fits to each one's size."""

    def __init__(
        self, encoded: Encoded, names: Any, channels: int, columns: tuple[Column, ...] = ()
    ) -> None:
        super().__init__(names, "HWC")
        self._encoded = encoded
        self._channels = channels
        self._columns = columns

    def then(self, steps: Column) -> "Unsized":
        return Unsized(self._encoded, self._names, self._channels, (*self._columns, steps))

    def step(self, operation: "Operation[...]", *arguments: int) -> "Unsized":
        return self.then(_constant_column(len(self), operation, *arguments))

    def sized_by(self, steps: Column, sizes: Any) -> Batch:
        """`sizes` has the heights and widths after the steps, or is None."""
        if sizes is None:
            return self.then(steps)
        images = SymbolicImages(
            self._encoded, _shapes(sizes, self._channels), CPU, (*self._columns, steps)
        )
        images.source_info = self._names
        return images


_constant_column = functools.lru_cache(maxsize=64)(column)


@cache_by_identity
def _shapes(sizes: Any, channels: int) -> Any:
    shapes = np.empty((len(sizes), 3), np.int64, "F")
    shapes[:, :2], shapes[:, 2] = sizes, channels
    return shapes
