"""How many batches run on the GPU at once, on which streams, and in which memory."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import torch

from torchdali._program.types import Event
from torchdali._runtime.memory import NOTHING, is_oversized, power_of_two

# One uploads while the other computes.
LEAST_RUNNING = 2
# A batch waits for its largest file, which leaves most of the GPU free. So more run at once, as
# long as their outputs and scratch memory fit in this: two of 256 photos or, if widened, six.
_LEAN_BYTES = 800 << 20
_WIDE_BYTES = 2000 << 20
_BYTES_PER_OUTPUT_PIXEL = 12  # In float32.
# Random crops make a small batch now and then. A lane opened for it would keep its memory for good,
# so this many earlier batches must have been small too.
_REMEMBERED_BATCHES = 3
# A batch that wants more scratch memory than this is run in parts.
_MOST_SCRATCH_BYTES = 1200 << 20
_PATIENCE_IN_BATCHES = 8
# For the indexes of batches whose turn is still far off.
_INDEX_BYTES = 600 << 20


class IndexNeeds(NamedTuple):
    """The bytes that it takes to index a batch's progressive JPEGs on the GPU."""

    scratch: int = 0
    pinned: int = 0


class ScratchSizes:
    """The sizes of scratch memory that a loader has asked for, in this epoch and earlier ones.

    torch caches every block. Sizing each one anew would add a block whenever a lane began with a
    larger batch than those that are cached, and so the cache would creep up from epoch to epoch.
    """

    def __init__(self) -> None:
        self._sizes: list[int] = []

    def choose(self, needed: int, wanted: int) -> int:
        for size in self._sizes:
            if needed <= size <= wanted * 3 // 2:
                return size
        if wanted <= _MOST_SCRATCH_BYTES:
            self._sizes.append(wanted)
        return wanted


class Lane:
    """A CUDA stream, with the scratch memory of the one batch that runs on it."""

    def __init__(self, stream: torch.cuda.Stream, sizes: ScratchSizes) -> None:
        self.stream = stream
        self._sizes = sizes
        self.scratch = self.pinned = NOTHING
        self.is_busy = False
        self._small_batches = 0

    def make_room(self, planned: Event) -> None:
        wanted = max(min(planned.full_scratch * 5 // 4, _MOST_SCRATCH_BYTES), planned.least_scratch)
        self._small_batches = self._small_batches + 1 if is_oversized(self.scratch, wanted) else 0
        if self._small_batches > _PATIENCE_IN_BATCHES:
            self.scratch = NOTHING
        # Running a slightly larger batch in two parts beats leaving a block idle in torch's cache.
        if self.scratch.numel() < max(planned.least_scratch, wanted * 3 // 5):
            self.scratch = NOTHING
            needed = max(min(planned.full_scratch, wanted), planned.least_scratch)
            size = self._sizes.choose(needed, wanted)
            self.scratch = torch.empty(size, dtype=torch.uint8, device=self.stream.device)
        if self.pinned.numel() < planned.pinned:
            self.pinned = _pinned(2 * planned.pinned)

    def memory_for_index(self, needs: IndexNeeds) -> torch.Tensor:
        """It outlasts the batch's use of this lane, so the batch keeps it."""
        if self.pinned.numel() < needs.pinned:
            self.pinned = _pinned(power_of_two(needs.pinned))
        # In few sizes, so that torch's cache has a block to reuse.
        size = power_of_two(needs.scratch)
        return torch.empty(size, dtype=torch.uint8, device=self.stream.device)


class Lanes:
    """Large batches keep to the first lanes, so the others never hold much memory."""

    def __init__(self, streams: Sequence[torch.cuda.Stream], sizes: ScratchSizes) -> None:
        self._lanes = [Lane(stream, sizes) for stream in streams]
        self._budget = _LEAN_BYTES
        self._recent_sizes: deque[int] = deque(maxlen=_REMEMBERED_BATCHES)
        self.width = LEAST_RUNNING  # How many batches like the latest may run at once.

    def widen(self) -> None:
        self._budget = _WIDE_BYTES

    def idle_lane(self, planned: Event, place: int) -> Lane | None:
        """For a batch with `place` others ahead of it; None if it must wait."""
        size = planned.full_scratch + _BYTES_PER_OUTPUT_PIXEL * planned.output_pixels
        largest = max((size, *self._recent_sizes))
        width = min(max(self._budget // largest, LEAST_RUNNING), len(self._lanes))
        if place >= width:
            return None
        self.width = width
        idle = next((lane for lane in self._lanes[:width] if not lane.is_busy), None)
        if idle:
            self._recent_sizes.append(size)
        return idle

    def idle_lane_for_index(self, needs: IndexNeeds, place: int, held: int) -> Lane | None:
        """Likewise. `held` is the bytes of all other batches' indexes."""
        if place >= LEAST_RUNNING and held + needs.scratch > _INDEX_BYTES:
            return None
        # Indexing takes long, so it leaves the first lanes to the batches whose turn is next.
        lanes = self._lanes[LEAST_RUNNING:] or self._lanes
        return next((lane for lane in reversed(lanes) if not lane.is_busy), None)


def _pinned(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
