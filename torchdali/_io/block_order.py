"""An epoch's order in which each rank reads runs of neighbouring samples.

The data set is cut into blocks, and the blocks are put in a random sequence. That is dealt in
rounds: each rank takes the next window of it, and shuffles the window. Nothing is as long as the
data set, so any size starts at once.

Stored states depend on this order. Change VERSION with it.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

VERSION = 1
_ROUNDS_OF_FEISTEL = 8
_SHIFT, _BLOCKS, _WINDOWS = range(3)  # What random numbers are for.
_Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class BlockOrder:
    """Shuffles blocks of samples, and then the samples within each window of blocks.

    `block` and `window` count samples. Without a seed, nothing is shuffled.
    """

    count: int
    block: int
    window: int
    seed: int | None

    def windows(
        self, rank: int, world_size: int, history: Sequence[tuple[int, int]] = ()
    ) -> Iterator[_Numbers]:
        """A rank's samples. `history` has the world sizes that the epoch had before, each with
        the number of samples that its ranks took together."""
        stretches = [
            (size, sum(samples for _, samples in same))
            for size, same in itertools.groupby([*history, (world_size, 0)], lambda pair: pair[0])
        ]
        deal = _Deal(self, stretches[0][0])
        for (size, samples), (next_size, _) in itertools.pairwise(stretches):
            deal = deal.after(samples // size, next_size)
        first, skipped = divmod(stretches[-1][1] // world_size, deal.window)
        for number in range(first, deal.rounds):
            yield self._samples_at(deal.places(number, rank)[skipped if number == first else 0 :])

    def _samples_at(self, places: _Numbers) -> _Numbers:
        """The samples at these places in the sequence of blocks."""
        if self.seed is None:
            return places
        blocks, within = np.divmod(places, self.block)
        whole = blocks < self.count // self.block
        key = _key(self.seed, _BLOCKS)
        blocks[whole] = _permute(blocks[whole], self.count // self.block, key)
        # The short block comes last. The shift gives it, like all blocks, other samples each time.
        shift = _key(self.seed, _SHIFT) % self.count
        return np.asarray((blocks * self.block + within + shift) % self.count)


@dataclass(frozen=True)
class _Deal:
    """What is left of the sequence, dealt to one number of ranks."""

    order: BlockOrder
    world_size: int
    # The places that earlier deals left in their last round, and the first that they never reached.
    head: _Numbers = field(default_factory=lambda: np.empty(0, np.int64))
    tail: int = 0

    @property
    def count(self) -> int:
        return len(self.head) + self.order.count - self.tail

    @property
    def rounds(self) -> int:
        return -(-self.count // (self.world_size * self.order.window))

    @property
    def window(self) -> int:
        """All are about equal, since a short last one would mix badly."""
        return -(-self.count // (self.world_size * self.rounds)) if self.count else 1

    def places(self, number: int, rank: int) -> _Numbers:
        """A rank's window in a round."""
        start = number * self.window * self.world_size
        each, more = divmod(min(self.count - start, self.window * self.world_size), self.world_size)
        start += rank * each + min(rank, more)
        turns = np.arange(start, start + each + (rank < more))
        places = turns + (self.tail - len(self.head))
        places[turns < len(self.head)] = self.head[start : start + len(turns)]
        if self.order.seed is None:
            return places
        # Those that an earlier deal left had high keys there, so these are drawn anew.
        key = _key(self.order.seed, _WINDOWS, self.count)
        return places[_scramble(places.view(np.uint64) ^ np.uint64(key)).argsort()]

    def after(self, taken: int, world_size: int) -> "_Deal":
        """The next deal, once each rank has taken so many."""
        number, within = divmod(taken, self.window)
        left = [self.places(number, rank)[within:] for rank in range(self.world_size)]
        end = min((number + 1) * self.window * self.world_size, self.count)
        head = np.sort(np.concatenate([*left, self.head[end:]]))
        return _Deal(self.order, world_size, head, self.tail + max(end - len(self.head), 0))


def _scramble(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64, which maps no two words to one. numpy's generators may change their streams."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def _key(*numbers: int) -> int:
    key = np.zeros(1, np.uint64)
    for number in numbers:
        key = _scramble(key ^ np.uint64(number % 2**64))
    return int(key[0])


def _permute(numbers: _Numbers, count: int, key: int) -> _Numbers:
    """A Feistel network, applied again to each result that is not below `count`."""
    bits = np.uint64(max(((count - 1).bit_length() + 1) // 2, 2))
    mask = (np.uint64(1) << bits) - np.uint64(1)
    keys = _scramble(np.arange(_ROUNDS_OF_FEISTEL, dtype=np.uint64) ^ np.uint64(key))
    results, waiting = numbers.astype(np.uint64), np.arange(len(numbers))
    while len(waiting):
        left, right = results[waiting] >> bits, results[waiting] & mask
        for round_key in keys:
            left, right = right, left ^ (_scramble(right ^ round_key) & mask)
        results[waiting] = left << bits | right
        waiting = waiting[results[waiting] >= count]
    return results.view(np.int64)
