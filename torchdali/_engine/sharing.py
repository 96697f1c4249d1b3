"""How the host and the GPU share the progressive JPEGs. csrc/engine/sharing.h has the method."""

from dataclasses import dataclass
from typing import Literal

from torchdali._engine.lanes import LEAST_RUNNING

# The host has a batch to itself until so many later ones are queued.
_PATIENCE_IN_BATCHES = 2
_MOST_QUEUED_BATCHES = 16


@dataclass(frozen=True)
class Sharing:
    # With "shared", the GPU takes the files that the host has no time for. With "gpu" it takes
    # them without waiting for the host.
    mode: Literal["host", "shared", "gpu"] = "host"
    # In every mode, the host decodes a file that costs more. The cost is about the file's bytes
    # down to the crop's last row.
    most_cost: int = 192 << 10
    # Indexing a file takes long but leaves the GPU nearly idle, so this many are queued for it.
    images_ahead: int = 1024

    @property
    def patience(self) -> int:
        return _PATIENCE_IN_BATCHES if self.mode == "shared" else 0

    @property
    def native_arguments(self) -> tuple[int, int]:
        return 0 if self.mode == "host" else self.most_cost, self.patience

    def depth(self, batch_size: int) -> int:
        """How many batches to queue: those that run, that are indexed, and that the host has."""
        indexed = -(-self.images_ahead // batch_size)
        return min(LEAST_RUNNING + indexed + self.patience, _MOST_QUEUED_BATCHES)
