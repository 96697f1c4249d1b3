"""Whole programs with their tables, packed as the engine reads them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._program import operations as ops
from torchdali._program.chains import one_of
from torchdali._program.columns import rows_in_turn
from torchdali._program.schema import Node
from torchdali._program.torch_operations import FloatType, convert_floats

_TABLE_BYTES = 3 * 256 * 8  # Room for the widest element.


@dataclass(frozen=True)
class Program:
    """What happens to one image: its nodes, and then a lookup of each channel's bytes.

    The table, of shape [3, 256], is the whole of any cast, scaling and normalization.
    """

    steps: Sequence[Node]
    table: torch.Tensor
    # If the steps may leave floats: nodes that push one where they have, and zero elsewhere.
    # Floats are cast to the table's dtype.
    ends_in_floats: Node = b""

    def conversion(self, table_number: int) -> Node:
        from_bytes = ops.convert(table_number, self.table.element_size(), False)
        if not self.ends_in_floats:
            return from_bytes
        from_floats = convert_floats(FloatType[str(self.table.dtype)[6:].upper()], False)
        return self.ends_in_floats + one_of([from_bytes, from_floats])


def identity_table() -> torch.Tensor:
    return torch.arange(256, dtype=torch.uint8, device="cpu").repeat(3, 1)


def bytes_of(tensor: torch.Tensor) -> bytes:
    plain = tensor.as_subclass(torch.Tensor).contiguous()
    # A single element counts as contiguous with any stride.
    return plain.as_strided((plain.numel(),), (1,)).view(torch.uint8).numpy().tobytes()


def pack_table(table: torch.Tensor) -> bytes:
    return pack_table_bytes(bytes_of(table))


def pack_table_bytes(data: bytes) -> bytes:
    return data.ljust(_TABLE_BYTES, b"\0")


@dataclass
class PackedPrograms:
    """Nodes end to end, and packed tables end to end, as bytes."""

    nodes: torch.Tensor
    tables: torch.Tensor


class Programs(PackedPrograms):
    """Programs that are packed once for many batches."""

    def __init__(self, programs: Sequence[Program]) -> None:
        chains = [
            b"".join([*program.steps, program.conversion(number)])
            for number, program in enumerate(programs)
        ]
        tables = [pack_table(program.table) for program in programs]
        self.nodes, self.tables = (
            torch.from_numpy(np.frombuffer(b"".join(parts), np.uint8).copy())
            for parts in (chains, tables)
        )
        self._rows = rows_in_turn(np.array(list(map(len, chains)), np.int64))

    def rows(self, chosen: Sequence[int]) -> NDArray[np.int64]:
        """Rows that run program chosen[i] on source i."""
        rows: NDArray[np.int64] = self._rows.take(np.array(chosen, np.intp), axis=0)
        rows[:, 0] = np.arange(len(rows))
        return rows
