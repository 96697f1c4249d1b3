"""What front ends hand to the engine: one batch, described by arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._engine.caching import FileCache
from torchdali._engine.outputs import Layout
from torchdali._engine.pillow import as_rgb
from torchdali._engine.sources import Source
from torchdali._engine.steps import STEP_BYTES, PassOrder, Step

_TABLE_BYTES = 3 * 256 * 8  # Room for the widest element.


@dataclass(frozen=True)
class Program:
    """What happens to one image: geometry, then a lookup of each channel's bytes.

    The table, of shape [3, 256], is the whole of any cast, scaling and normalization.
    """

    steps: Sequence[Step]
    table: torch.Tensor


def identity_table() -> torch.Tensor:
    return torch.arange(256, dtype=torch.uint8, device="cpu").repeat(3, 1)


def bytes_of(tensor: torch.Tensor) -> bytes:
    return (
        tensor.as_subclass(torch.Tensor).contiguous().view(-1).view(torch.uint8).numpy().tobytes()
    )


def pack_table(table: torch.Tensor) -> bytes:
    return bytes_of(table).ljust(_TABLE_BYTES, b"\0")


@dataclass
class PackedPrograms:
    """Steps end to end, and packed tables end to end, as bytes."""

    steps: torch.Tensor
    tables: torch.Tensor


class Programs(PackedPrograms):
    """Programs that are packed once for many batches."""

    def __init__(self, programs: Sequence[Program]) -> None:
        chains = [b"".join(program.steps) for program in programs]
        tables = [pack_table(program.table) for program in programs]
        self.steps, self.tables = (
            torch.from_numpy(np.frombuffer(b"".join(parts), np.uint8).copy())
            for parts in (chains, tables)
        )
        counts = np.array([len(chain) // STEP_BYTES for chain in chains], np.int64)
        self._rows = np.stack(
            [np.zeros_like(counts), counts.cumsum() - counts, counts, np.arange(len(counts))], 1
        )

    def rows(self, chosen: Sequence[int]) -> NDArray[np.int64]:
        """Rows that run program chosen[i] on source i."""
        rows: NDArray[np.int64] = self._rows.take(np.array(chosen, np.intp), axis=0)
        rows[:, 0] = np.arange(len(rows))
        return rows


@dataclass(frozen=True)
class Recipe:
    sources: Sequence[Source]
    programs: PackedPrograms
    rows: NDArray[np.int64]  # For each output image: source, first step, step count, table.
    layout: Layout
    pass_order: PassOrder = PassOrder.NEVER
    # Row i draws its random numbers from the seed and first_position + i alone.
    seed: int = 0
    first_position: int = 0
    labels: Any = None  # Host data that is delivered with the batch.
    moves_labels: bool = True
    # Given the errors of unreadable sources, by index, writes the recipe to run instead.
    recover: "Callable[[Mapping[int, Exception]], Recipe] | None" = None
    skipped: Sequence[str] = ()  # The sources that earlier attempts lost.
    to_rgb: Callable[[Any], Any] = as_rgb  # For the images that Pillow opens.
    upright: bool = False  # Its rows have UPRIGHT steps, which know only our decoder's files.
    cache: FileCache | None = None

    def source_of(self, row: int) -> Source:
        return self.sources[int(self.rows[row, 0])]
