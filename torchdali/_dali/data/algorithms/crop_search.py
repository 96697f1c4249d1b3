"""Draws crop windows until each sample has one that suits its boxes.

A sample's attempts come in rounds, each with a threshold of its own. As in DALI, the first window
to pass it ends the round: with success if it keeps a box, and otherwise at the cost of the round's
other attempts. Attempts are independent, so many are judged at once.
Coordinates lie along the first axis of each array here.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from torchdali._dali.data.algorithms.rows import ranges
from torchdali._dali.data.array_types import BoolArray, FloatArray, IntArray, NumberArray

NO_CROP = -1.0  # In place of a threshold.
_MOST_ATTEMPTS = 2**20
_FEW_ATTEMPTS = 256  # Judging so many in vain costs less than another turn of the loop.
_PAIRS_AT_ONCE = 2**17  # Of a box and a window.


class Boxes(NamedTuple):
    low: FloatArray
    high: FloatArray


# For some samples and a number of attempts: windows [axis, sample, attempt], and which may be used.
Proposer = Callable[[IntArray, int], tuple[Boxes, BoolArray]]


def _fixed_proportions(ratios: list[tuple[tuple[int, int], float]]) -> tuple[list[int], FloatArray]:
    """The axes that these ratios tie together, and sides along them that have the ratios."""
    sides = {ratios[0][0][0]: 1.0} if ratios else {}
    for (first, second), ratio in ratios:
        if first in sides:
            sides[second] = sides[first] / ratio
        else:
            sides[first] = sides[second] * ratio
    return list(sides), np.reshape(list(sides.values()), (-1, 1, 1))


def random_windows(
    random: np.random.Generator, scaling: Sequence[float], aspects: FloatArray, image: NumberArray
) -> Proposer:
    """`aspects` has a range for each pair of axes, in terms of the sizes `image` [axis, sample]."""
    rank = len(image)
    pairs = list(zip(itertools.combinations(range(rank), 2), aspects.tolist(), strict=True))
    tied, proportions = _fixed_proportions(
        [(axes, low) for axes, (low, high) in pairs if low == high]
    )

    def propose(rows: IntArray, count: int) -> tuple[Boxes, BoolArray]:
        sizes = image[:, rows, None]
        shape: Any = random.uniform(scaling[0], scaling[1], (rank, len(rows), count)) * sizes
        if tied:  # Chance would never meet such a ratio. Any one of these sides sets the others.
            longest, leader = shape.max(0), random.integers(len(tied), size=(1, *shape.shape[1:]))
            shape[tied] = np.take_along_axis(shape[tied] / proportions, leader, 0) * proportions
            shape *= longest / shape.max(0)
        usable = (shape > 0).all(0)
        for (first, second), (low, high) in pairs:
            ratios = shape[first] / shape[second]
            usable &= (ratios >= low * (1 - 1e-6)) & (ratios <= high * (1 + 1e-6))
        shape /= sizes
        start = random.random(shape.shape) * (1 - shape)
        return Boxes(start, start + shape), usable

    return propose


def fixed_windows(random: np.random.Generator, crop: IntArray, image: NumberArray) -> Proposer:
    """Places crops on whole pixels. A crop that is larger than its image contains it."""

    def propose(rows: IntArray, count: int) -> tuple[Boxes, BoolArray]:
        sizes, shape = image[:, rows, None], crop[:, rows, None]
        room = sizes - shape
        start = np.minimum(room, 0) + random.integers(
            np.abs(room) + 1, size=(len(image), len(rows), count)
        )
        return Boxes(start / sizes, (start + shape) / sizes), np.ones(start.shape[1:], bool)

    return propose


def _volume(boxes: Boxes) -> FloatArray:
    volume: FloatArray = np.maximum(boxes.high - boxes.low, 0).prod(0)
    return volume


def _shared_volume(boxes: Boxes, windows: Boxes) -> FloatArray:
    return _volume(Boxes(np.maximum(boxes.low, windows.low), np.minimum(boxes.high, windows.high)))


def _fraction(part: FloatArray, whole: FloatArray) -> FloatArray:
    return part / np.maximum(whole, np.finfo(np.float32).tiny)


def stays(boxes: Boxes, windows: Boxes, least_fraction: float | None) -> BoolArray:
    """Whether each window keeps its box: by the box's centre, or by the part that is inside."""
    if least_fraction is None:
        centres = (boxes.low + boxes.high) / 2
        return np.asarray(((windows.low <= centres) & (centres < windows.high)).all(0))
    inside = _fraction(_shared_volume(boxes, windows), _volume(boxes))
    return (inside > 0) & (inside >= least_fraction)


def _after_a_pass(passes: BoolArray, rounds: IntArray, first_is_over: BoolArray) -> BoolArray:
    """Which of each sample's attempts follow one of the same round that has passed."""
    earlier = passes.cumsum(1) - passes
    in_own_round = earlier > earlier[:, rounds.searchsorted(rounds)]
    follows: BoolArray = in_own_round | (first_is_over[:, None] & (rounds == 0))
    return follows


class Found(NamedTuple):
    windows: Boxes
    is_cropped: BoolArray
    has_failed: BoolArray  # Such a sample has its best window, or none if no attempt could be used.


@dataclass(frozen=True)
class Search:
    thresholds: FloatArray
    by_union: bool
    for_all_boxes: bool
    least_fraction: float | None
    attempts_per_round: int
    total_attempts: int | None

    def run(
        self, boxes: Boxes, counts: IntArray, propose: Proposer, random: np.random.Generator
    ) -> Found:
        """Without `total_attempts`, it gives up only where success is out of reach."""
        rank, samples, per_round = len(boxes.low), len(counts), self.attempts_per_round
        left = -(-(self.total_attempts or max(_MOST_ATTEMPTS, 64 * per_round)) // per_round)
        left *= per_round
        best = Boxes(np.zeros((rank, samples), np.float32), np.ones((rank, samples), np.float32))
        best_scores, is_cropped = np.full(samples, -1, np.float32), np.zeros(samples, bool)
        offsets, rows = counts.cumsum() - counts, np.arange(samples)
        current, done, count = np.zeros(samples, np.float32), 0, 4
        round_is_over = np.zeros(samples, bool)
        while len(rows) and left > 0:
            fitting = max(_PAIRS_AT_ONCE // int(counts[rows].sum() + len(rows)), 1)
            count = min(count * 3, fitting, left)
            own_rounds = (done % per_round + np.arange(count)) // per_round
            drawn = random.choice(self.thresholds, (len(rows), own_rounds[-1] + 1))
            if done % per_round:
                drawn[:, 0] = current[rows]
            else:
                round_is_over[:] = False
            current[rows], wanted = drawn[:, -1], drawn[:, own_rounds]
            done, left = done + count, left - count

            proposed, usable = propose(rows, count)
            windows = Boxes(*(corner.astype(np.float32) for corner in proposed))
            own = ranges(offsets[rows], counts[rows])
            scores, keeps_one = self._judge(
                Boxes(boxes.low[:, own, None], boxes.high[:, own, None]), counts[rows], windows
            )
            passes = usable & ((scores >= wanted) | (counts[rows, None] == 0))
            forfeited = _after_a_pass(passes, own_rounds, round_is_over[rows])
            round_is_over[rows] = forfeited[:, -1] | passes[:, -1]
            usable, passes = usable & ~forfeited, passes & ~forfeited
            succeeds = (passes & keeps_one) | (wanted == NO_CROP)
            ends, places = succeeds.any(1), np.arange(len(rows))
            choice = succeeds.argmax(1)
            taken = ends.copy()
            if self.total_attempts is not None:
                # The best is the last window that passed its threshold, or a later, better one.
                last_pass = np.where(passes, np.arange(count), 0).max(1, keepdims=True)
                scores = np.where(usable & (np.arange(count) >= last_pass), scores, -1)
                choice = np.where(ends, choice, scores.argmax(1))
                taken |= passes.any(1) | (scores[places, choice] > best_scores[rows])
            places, choice, changed = places[taken], choice[taken], rows[taken]
            best_scores[changed] = scores[places, choice]
            is_cropped[changed] = wanted[places, choice] != NO_CROP
            for corner, candidates in zip(best, windows, strict=True):
                corner[:, changed] = candidates[:, places, choice]
            rows = rows[~ends]
            if (rest := -done % per_round) > _FEW_ATTEMPTS and round_is_over[rows].all():
                left -= rest if self.total_attempts else _FEW_ATTEMPTS
                done, count = 0, 4
        best.low[:, ~is_cropped], best.high[:, ~is_cropped] = 0, 1
        has_failed = np.zeros(samples, bool)
        has_failed[rows] = True
        return Found(best, is_cropped, has_failed)

    def _judge(
        self, boxes: Boxes, counts: IntArray, windows: Boxes
    ) -> tuple[FloatArray, BoolArray]:
        """Each window's overlap with its sample's boxes, and whether it keeps one, if any exist."""
        scores = np.zeros(windows.low.shape[1:], np.float32)
        keeps_one, filled = np.ones(scores.shape, bool), counts > 0
        if filled.any():
            spread = Boxes(*(np.repeat(corner, counts, 1) for corner in windows))
            shared, whole = _shared_volume(boxes, spread), _volume(boxes)
            if self.by_union:
                whole = whole + np.repeat(_volume(windows), counts, 0) - shared
            starts = (counts.cumsum() - counts)[filled]
            extreme = np.minimum if self.for_all_boxes else np.maximum
            scores[filled] = extreme.reduceat(_fraction(shared, whole), starts)
            kept = stays(boxes, spread, self.least_fraction)
            keeps_one[filled] = np.logical_or.reduceat(kept, starts)
        return scores, keeps_one
