"""The loader's `shard`: this rank's part of what the sampler gives."""

import itertools
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, Literal

from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
)

from torchdali._loader.state import randomness, ranks, sampler_state
from torchdali._loader.state.progress import checksum_of, copy_of
from torchdali._loader.state.samplers import Samplers, length_of, samplers_of

ShardMode = Literal["equal", "exact"]
_MOST_COMPARED = 256
_LEAST_DRAWN_AT_ONCE = 16384  # A sampler may never end, so it is drawn in parts.


class _Unset(int):
    """A sampler's `epoch` that the user has not set. `set_epoch` replaces it with a plain int."""


def watch_set_epoch(samplers: Samplers, only_zero: bool = False) -> None:
    """Marks each sampler's epoch, so that a later call of `set_epoch` shows."""
    for depth, epoch in sampler_state.epochs(samplers).items():
        attributes = getattr(samplers.chain[depth], "__dict__", {})
        if "epoch" in attributes and not (only_zero and epoch):
            attributes["epoch"] = _Unset(epoch)


def epoch_set_by_user(samplers: Samplers, otherwise: int) -> int:
    for depth, epoch in sampler_state.epochs(samplers).items():
        stored = getattr(samplers.chain[depth], "__dict__", {}).get("epoch")
        if not isinstance(stored, _Unset) and (epoch > 0 or (epoch == 0 and stored is not None)):
            return epoch
    return otherwise


def check_sharding(loader: DataLoader[Any], mode: ShardMode | None) -> None:
    if mode is None:
        return
    if isinstance(loader.dataset, IterableDataset):
        raise ValueError(f"shard={mode!r} needs a map-style dataset; an iterable one shards itself")
    for sampler in samplers_of(loader):
        if mode == "exact" and getattr(sampler, "drop_last", False):
            raise ValueError("shard='exact' gives every sample once, which drop_last would not")
        if not isinstance(sampler, DistributedSampler) and hasattr(sampler, "num_replicas"):
            raise ValueError(f"shard={mode!r} would shard {type(sampler).__name__} a second time")


@dataclass(frozen=True)
class Share:
    """What one rank iterates in an epoch."""

    items: Iterable[object]
    checksum: int | None  # The same on all ranks whose samplers agree.
    length: int | None

    def __iter__(self) -> Iterator[object]:
        return iter(self.items)

    def __len__(self) -> int:
        if self.length is None:
            raise TypeError("the sampler has no length")
        return self.length


class Shard:
    """Samples are dealt in turn, as DistributedSampler deals them; a custom batch sampler's
    batches are dealt whole."""

    def __init__(self, loader: DataLoader[Any], mode: ShardMode) -> None:
        check_sharding(loader, mode)
        self._mode = mode
        self._samplers = Samplers.of(loader)
        samplers = self._samplers.chain
        outer: Any = samplers[0]
        self._outer = outer
        self._rebatches = type(loader.batch_sampler) is BatchSampler
        self._dealt: Any = outer.sampler if self._rebatches else outer
        # Lightning puts one in when it rebuilds a loader, and then the dealing is done.
        self._distributed = next((s for s in samplers if isinstance(s, DistributedSampler)), None)

    @property
    def needs_seed(self) -> bool:
        in_order = type(self._dealt) in (SequentialSampler, list, tuple, range)
        return self._distributed is None and not in_order

    @property
    def reshuffles(self) -> bool:
        """Whether the order may depend on the epoch."""
        if type(self._dealt) is DistributedSampler:
            return self._dealt.shuffle
        return self.needs_seed or self._distributed is not None

    def __len__(self) -> int:
        if self._distributed is None:
            share = self._share(len(self._dealt), ranks.rank(), ranks.world_size())
        elif self._mode == "exact":
            return self._exact_length(self._distributed)
        else:
            return len(self._outer)
        return len(self._batched(range(share)))

    def deal(self, epoch: int, seed: int) -> Share:
        """All ranks must give the same arguments."""
        parts = self._parts(epoch, randomness.mix(seed, epoch))
        first, is_whole = next(parts)
        if self._distributed is None:
            checksum = checksum_of(first[:: len(first) // _MOST_COMPARED + 1], len(first))
            items = self._take_turns(first, is_whole, parts)
        else:
            sampler = self._distributed
            checksum = checksum_of([len(sampler), sampler.shuffle, sampler.seed % 2**62])
            items = self._without_padding(first, is_whole, parts, sampler)
        rebatches = self._distributed is None or self._dealt is self._distributed
        dealt = self._batched(items) if rebatches else items
        return Share(dealt, checksum, len(dealt) if is_whole else None)  # type: ignore[arg-type]

    def _parts(self, epoch: int, seed: int) -> Iterator[tuple[list[Any], bool]]:
        """The whole order in parts, each with whether it is the last. Most orders have one."""
        samplers, is_dealt_here = self._samplers, self._distributed is None
        drawn = self._dealt if is_dealt_here or self._dealt is self._distributed else self._outer
        # Asked for one sample more, a RandomSampler draws a second permutation, and drops it.
        exact = len(drawn) if type(drawn) is RandomSampler else None
        size = exact or max(2 * (length_of(drawn) or 0), _LEAST_DRAWN_AT_ONCE)
        epochs = dict.fromkeys(sampler_state.epochs(samplers), epoch)
        generators = randomness.common_generators(samplers) if is_dealt_here else {}
        items: Iterator[Any] | None = None
        states: randomness.States = {}
        while True:
            with randomness.preserved(generators), sampler_state.at_epochs(samplers, epochs):
                if items is None and is_dealt_here:
                    randomness.seed_common(samplers, seed)
                randomness.restore(generators, states)
                if items is None:
                    items = iter(drawn) if self._rebatches else map(copy_of, drawn)
                part = list(itertools.islice(items, size))
                is_last = exact is not None or len(part) < size
                states = {} if is_last else randomness.capture(generators)
            watch_set_epoch(samplers)
            yield part, is_last
            if is_last:
                return

    def _take_turns(
        self, first: list[Any], is_whole: bool, later: Iterator[tuple[list[Any], bool]]
    ) -> Iterable[Any]:
        rank, world_size = ranks.rank(), ranks.world_size()
        padding = first[:world_size] * world_size if self._mode == "equal" else []
        if is_whole:
            first += padding[: -len(first) % world_size]
            return first if world_size == 1 else first[rank::world_size]

        def whole_order() -> Iterator[Any]:
            count = 0
            for part, _ in itertools.chain([(first, False)], later):
                count += len(part)
                yield from part
            yield from padding[: -count % world_size]

        return itertools.islice(whole_order(), rank, None, world_size)

    def _exact_length(self, sampler: DistributedSampler[Any]) -> int:
        if self._dealt is sampler:
            return len(self._batched(range(len(sampler) - self._is_padded(sampler))))
        return sum(1 for _ in self.deal(epoch=0, seed=0))

    def _is_padded(self, sampler: DistributedSampler[Any]) -> bool:
        """A DistributedSampler pads a rank's share by one sample at most, the last."""
        assert isinstance(sampler.dataset, Sized)
        return self._share(len(sampler.dataset), sampler.rank, sampler.num_replicas) < len(sampler)

    def _share(self, count: int, rank: int, world_size: int) -> int:
        return len(range(0 if self._mode == "equal" else rank, count, world_size))

    def _batched(self, items: Iterable[Any]) -> Any:
        """Batches are cut as they are needed."""
        if not self._rebatches:
            return items
        return BatchSampler(items, self._outer.batch_size, self._outer.drop_last)

    def _without_padding(
        self,
        items: list[Any],
        is_whole: bool,
        later: Iterator[tuple[list[Any], bool]],
        sampler: DistributedSampler[Any],
    ) -> Iterable[Any]:
        if not is_whole:
            if self._mode == "exact":
                raise ValueError("shard='exact' cannot remove the padding of an endless sampler")
            return itertools.chain(items, itertools.chain.from_iterable(p for p, _ in later))
        if not self._is_padded(sampler):
            return items
        if self._dealt is sampler or not self._samplers.is_batched or len(items[-1]) == 1:
            return items[:-1]
        return [*items[:-1], items[-1][:-1]]
