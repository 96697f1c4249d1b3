"""How the host and the GPU share the progressive JPEGs.

The host decodes them for as long as it keeps up, which leaves the GPU to the training step. Once
the caller has to wait, or to compete for cores, the GPU takes them, until the host alone would be
as fast again.
"""

import functools
import time
from dataclasses import dataclass
from typing import Literal

from torchdali._engine.devices import share_of_cores
from torchdali._engine.lanes import LEAST_RUNNING

_MOST_QUEUED_BATCHES = 16
# Batches that are decoded side by side end in a burst, so a few would not tell the pace.
_BATCHES_PER_REVIEW = 16
# A host that is far behind shows it sooner.
_BATCHES_OF_EARLY_REVIEW, _SECONDS_OF_EARLY_REVIEW = 4, 0.15
# One stall can make the host seem slow for good, so it gets another try after so many reviews.
_MOST_EASY_REVIEWS = 128
_MOST_WAITING_SHARE = 0.1
# Beyond this, decoding slows the thread that launches the training step, which then never waits.
_MOST_SHARE_OF_CORES = 0.5
_LONGEST_PAUSE_IN_REVIEWS = 256


@dataclass(frozen=True)
class Sharing:
    # "host" and "gpu" hold the choice fixed, for tests and benchmarks.
    mode: Literal["host", "shared", "gpu"] = "shared"
    # In every mode, the host decodes a file that costs more. The cost is about the file's bytes
    # down to the crop's last row.
    most_cost: int = 192 << 10
    # Indexing a file takes long but leaves the GPU nearly idle, so this many are queued for it.
    images_ahead: int = 1024

    def depth(self, batch_size: int) -> int:
        """How many batches to queue: those that run, and those that are indexed."""
        return min(LEAST_RUNNING + -(-self.images_ahead // batch_size), _MOST_QUEUED_BATCHES)


class Balance:
    """Follows the pace of one engine's caller."""

    def __init__(self, sharing: Sharing) -> None:
        self._sharing = sharing
        self.uses_gpu = sharing.mode == "gpu"
        self._host_seconds = 0.0  # For a batch, when the host last fell behind.
        self._pause = self._next_pause = 0  # In reviews, before the GPU gets another try.
        self._easy_reviews = 0  # In a row on the GPU, for which the caller has not waited.
        self._count = -2 * LEAST_RUNNING  # While it is negative, batches are not timed.
        self._started = self._waited = self._processor_seconds = 0.0
        self._heeds_busy_cores = True  # Until the GPU has proved no faster.

    @property
    def most_cost(self) -> int:
        """Of a file of the next batch that goes to the GPU."""
        return self._sharing.most_cost if self.uses_gpu else 0

    def note_batch(self, asked: float, given: float) -> None:
        if self._sharing.mode != "shared":
            return
        self._count += 1
        self._waited += given - asked
        seconds = given - self._started
        if self._count == _BATCHES_PER_REVIEW or self._is_far_behind(seconds):
            has_waited = self._waited > _MOST_WAITING_SHARE * seconds
            self._review(seconds / self._count, has_waited, self._are_cores_busy(seconds))
        if self._count == 0:
            self._started, self._waited, self._processor_seconds = given, 0.0, time.process_time()

    def _are_cores_busy(self, seconds: float) -> bool:
        used = time.process_time() - self._processor_seconds
        return self._heeds_busy_cores and used > _MOST_SHARE_OF_CORES * self._cores * seconds

    @functools.cached_property
    def _cores(self) -> int:
        return share_of_cores()

    def _is_far_behind(self, seconds: float) -> bool:
        is_due = not (self.uses_gpu or self._pause) and self._count >= _BATCHES_OF_EARLY_REVIEW
        return is_due and self._waited > max(seconds / 2, _SECONDS_OF_EARLY_REVIEW)

    def _review(self, seconds_per_batch: float, has_waited: bool, are_cores_busy: bool) -> None:
        self._count = 0
        self._easy_reviews = self._easy_reviews + 1 if self.uses_gpu and not has_waited else 0
        may_suffice = seconds_per_batch >= self._host_seconds
        if self.uses_gpu and (may_suffice or self._easy_reviews == _MOST_EASY_REVIEWS):
            # If the caller still waits, the GPU is the slower one, as it is for small batches.
            longer = min(4 * self._next_pause + 1, _LONGEST_PAUSE_IN_REVIEWS)
            self._pause = self._next_pause = longer if has_waited else 0
            self._heeds_busy_cores &= not may_suffice
            self._switch()
        elif self.uses_gpu:
            self._next_pause = 0
        elif self._pause:
            self._pause -= 1
        elif has_waited or are_cores_busy:
            self._host_seconds = seconds_per_batch
            self._switch()

    def _switch(self) -> None:
        self.uses_gpu = not self.uses_gpu
        self._count = -_MOST_QUEUED_BATCHES  # They were queued before the change.
