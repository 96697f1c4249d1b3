"""The sampler of data sets that are remote, or too long for torch's own samplers."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence, Sized
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import RandomSampler, Sampler, SequentialSampler

from torchdali._datasets.nesting import is_read_in_blocks, places_in_storage, shards_in
from torchdali._io import block_order
from torchdali._io.block_order import BlockOrder

# torch's samplers list an epoch's indices, at 40 bytes each.
MOST_LISTED_SAMPLES = 10_000_000
_BLOCK_BYTES = 4 << 20
_LEAST_BLOCKS_IN_A_WINDOW = 16
# One is delivered while the next arrives. The one before is freed only once it has been decoded.
_WINDOWS_IN_BUDGET = 3
_WINDOW_OF_FULL_SHUFFLE = 1 << 14


class _InBlocks(Sampler[int]):
    """Each subclass is also one of torch's samplers. A trainer that deals samples to ranks knows
    those; any other it would run on each rank, whose seeds may differ."""

    data_source: Sized
    _shuffles: ClassVar[bool]

    def __len__(self) -> int:
        return len(self.data_source)

    @property
    def fingerprint(self) -> tuple[int, ...]:
        """All that the order depends on, besides the arguments of `share`."""
        order = self._order()
        return block_order.VERSION, order.count, order.block, order.window, int(self._shuffles)

    def share(
        self, seed: int, rank: int, world_size: int, history: Sequence[tuple[int, int]] = ()
    ) -> "_Share":
        """One rank's part of an epoch, for the loader's `shard`. `history` has the world sizes
        that the epoch had before, each with the number of samples that were taken then."""
        order = dataclasses.replace(self._order(), seed=seed if self._shuffles else None)
        places = places_in_storage(self.data_source) if self._shuffles and order.block > 1 else None
        indices = None if places is None else places.argsort(kind="stable")
        return _Share(order, rank, world_size, tuple(history), indices)

    def _order(self) -> BlockOrder:
        found = shards_in(self.data_source)
        budgets = [shards._shuffle_bytes for shards in found if shards._shuffle_bytes]
        if not budgets:
            return BlockOrder(len(self), 1, _WINDOW_OF_FULL_SHUFFLE, None)
        stored = sum(map(len, found))
        size = sum(shards._index.sample_bytes * len(shards) for shards in found) / stored
        size *= min(max(stored / max(len(self), 1), 1), 2)  # A subset's gaps are read too.
        return BlockOrder(len(self), *block_and_window(min(budgets), size), None)


class BlockSampler(_InBlocks, RandomSampler):
    """Shuffles :class:`ImageShards` so that they can be read in large blocks.

    It is what ``shuffle=True`` means to torchdali's loader for remote shards, for those with
    ``shuffle_bytes``, and for more than ten million samples. Local shards without ``shuffle_bytes``
    are shuffled fully. It takes no memory for each sample.

    Args:
        data_source: :class:`ImageShards`, or a dataset that is made of some.
        generator: Gives each epoch's seed. By default: torch's global one.
    """

    __module__ = "torchdali.datasets"
    _shuffles = True

    def __init__(self, data_source: Sized, generator: torch.Generator | None = None) -> None:
        if not shards_in(data_source):
            raise TypeError(f"BlockSampler needs ImageShards, got {type(data_source).__name__}")
        RandomSampler.__init__(self, data_source, generator=generator)

    def __iter__(self) -> Iterator[int]:
        seed = torch.empty((), dtype=torch.int64, device="cpu").random_(generator=self.generator)
        yield from self.share(int(seed), 0, 1)


class SequentialBlockSampler(_InBlocks, SequentialSampler):
    """The samples come in their order, and ranks take turns at whole windows."""

    _shuffles = False


def block_and_window(budget: int, sample_bytes: float) -> tuple[int, int]:
    """The samples in a block and in a window, for a budget of memory."""
    window = max(int(budget / _WINDOWS_IN_BUDGET / sample_bytes), 1)
    return max(
        min(int(_BLOCK_BYTES / sample_bytes), window // _LEAST_BLOCKS_IN_A_WINDOW), 1
    ), window


@dataclasses.dataclass(frozen=True, eq=False)
class _Share:
    order: BlockOrder
    rank: int
    world_size: int
    history: tuple[tuple[int, int], ...]
    indices: NDArray[np.int64] | None  # The dataset's, in the order in which they are stored.

    def __len__(self) -> int:
        left = self.order.count - sum(samples for _, samples in self.history)
        return len(range(self.rank, left, self.world_size))

    def __iter__(self) -> Iterator[int]:
        windows = self.order.windows(self.rank, self.world_size, self.history)
        if self.indices is not None:
            windows = map(self.indices.take, windows)
        return itertools.chain.from_iterable(window.tolist() for window in windows)


def block_sampler_for(
    dataset: Any, shuffle: bool | None, generator: torch.Generator | None
) -> Sampler[int] | None:
    """The sampler that a remote or very long dataset needs, or None if torch's own will do."""
    is_long = bool(shards_in(dataset)) and len(dataset) > MOST_LISTED_SAMPLES
    if not (is_long or is_read_in_blocks(dataset)):
        return None
    return BlockSampler(dataset, generator) if shuffle else SequentialBlockSampler(dataset)
