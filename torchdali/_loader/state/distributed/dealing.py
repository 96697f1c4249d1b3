"""Deals an epoch's order to ranks, also when their number or the batch size changed within it.

All ranks take their batches in step, so the samples that they have had are a prefix of the order.
A job that goes on with other sizes drops that prefix, and deals the rest anew.
"""

import copy
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from torchdali._loader.state.samplers import length_of

# What becomes of the last samples, if they do not go round.
Ending = Literal["equal", "exact", "drop"]


class Stretch(NamedTuple):
    """An earlier part of an epoch, which ran with other sizes. This is stored."""

    world_size: int
    batch_size: int  # One, where a batch sampler's batches are dealt whole.
    batches: int  # Of each rank.

    @property
    def samples(self) -> int:
        return self.world_size * self.batch_size * self.batches


def samples_in(earlier: Sequence[Stretch]) -> int:
    return sum(stretch.samples for stretch in earlier)


def batches_in(earlier: Sequence[Stretch]) -> int:
    return sum(stretch.batches for stretch in earlier)


@runtime_checkable
class SelfDealing(Protocol):
    """A sampler that makes each rank's share by itself, as one must that keeps blocks whole."""

    @property
    def fingerprint(self) -> tuple[int, ...]:
        """All that the order depends on, besides the arguments of `share`."""

    def __len__(self) -> int: ...

    def share(
        self, seed: int, rank: int, world_size: int, history: Sequence[tuple[int, int]] = ()
    ) -> Iterable[int]:
        """One rank's samples.

        `history` has the world size and the samples of each earlier stretch.
        """


@dataclass(frozen=True)
class Share:
    """What one rank iterates in an epoch."""

    items: Iterable[object]
    length: int | None  # The batches of earlier stretches count too.
    checksum: int | None = None  # The same on all ranks whose samplers agree.
    left_out: Sequence[Stretch] = ()  # The earlier stretches, unless `items` starts with them.

    def __iter__(self) -> Iterator[object]:
        return iter(self.items)

    def __len__(self) -> int:
        if self.length is None:
            raise TypeError("the sampler has no length")
        return self.length


class Batching:
    """A loader's sampler, apart from the batches that torch cuts from it."""

    def __init__(self, loader: DataLoader[object]) -> None:
        self._outer: Any = loader._index_sampler
        self.is_torchs = type(loader.batch_sampler) is BatchSampler
        self.sampler: Any = self._outer.sampler if self.is_torchs else self._outer

    def cut(self, items: Iterable[Any]) -> Any:
        """Batches are cut as they are needed."""
        if not self.is_torchs:
            return items
        return BatchSampler(items, self._outer.batch_size, self._outer.drop_last)

    def count(self, samples: int) -> int:
        return len(self.cut(range(samples)))


@dataclass(frozen=True)
class Dealer:
    """Deals samples in turn, as DistributedSampler does."""

    batching: Batching
    rank: int
    world_size: int
    ending: Ending

    def samples(self, count: int, earlier: Sequence[Stretch]) -> int:
        """How many of the order's `count` samples are yet to come to this rank."""
        like = {"equal": 0, "exact": self.rank, "drop": self.world_size - 1}[self.ending]
        return len(range(samples_in(earlier) + like, count, self.world_size))

    def batches(self, count: int, earlier: Sequence[Stretch]) -> int:
        return batches_in(earlier) + self.batching.count(self.samples(count, earlier))

    def deal_list(self, order: list[object], earlier: Sequence[Stretch]) -> Share:
        count, samples = len(order), self.samples(len(order), earlier)
        places = range(samples_in(earlier) + self.rank, count + self.world_size, self.world_size)
        mine = (
            order if (places.start, places.step) == (0, 1) else order[places.start :: places.step]
        )
        del mine[samples:]
        mine += [order[place % count] for place in places[len(mine) : samples]]
        return Share(self.batching.cut(mine), self.batches(count, earlier), left_out=earlier)

    def deal_parts(
        self, first: list[object], later: Iterable[list[object]], earlier: Sequence[Stretch]
    ) -> Share:
        """Deals an order that comes in parts, and may never end."""
        taken, size = samples_in(earlier), self.world_size
        padding = first[:size] * size if self.ending == "equal" else []

        def whole_order() -> Iterator[object]:
            count = 0
            for part in itertools.chain([first], later):
                count += len(part)
                yield from part
            yield from padding[: (taken - count) % size]

        mine = itertools.islice(whole_order(), taken + self.rank, None, size)
        return Share(self.batching.cut(mine), None, left_out=earlier)

    def deal_by(self, sampler: SelfDealing, seed: int, earlier: Sequence[Stretch]) -> Share:
        history = [(stretch.world_size, stretch.samples) for stretch in earlier]
        mine = sampler.share(seed, self.rank, self.world_size, history)
        # A rank that is short repeats a sample of its own, or rank 0's if it has none.
        spare = mine if length_of(mine) else sampler.share(seed, 0, self.world_size, history)
        padded = _Joined([mine, spare], self.samples(len(sampler), earlier))
        length = self.batches(len(sampler), earlier)
        return Share(self.batching.cut(padded), length, left_out=earlier)


@dataclass(frozen=True)
class _Joined:
    """The first items of several iterables, end to end."""

    parts: Collection[Iterable[int]]
    count: int

    def __iter__(self) -> Iterator[int]:
        return itertools.islice(itertools.chain.from_iterable(self.parts), self.count)


def deals_like_torch(sampler: object) -> bool:
    return getattr(type(sampler), "__iter__", None) is DistributedSampler.__iter__


def dealer_of(batching: Batching, exact: bool = False) -> Dealer:
    """What a DistributedSampler does. `exact` leaves out its padding."""
    sampler = batching.sampler
    ending: Ending = "exact" if exact else "drop" if sampler.drop_last else "equal"
    return Dealer(batching, sampler.rank, sampler.num_replicas, ending)


def whole_order(sampler: DistributedSampler[object]) -> list[object]:
    """The order that a DistributedSampler deals, which is the same for any number of ranks."""
    alone = copy.copy(sampler)
    alone.num_replicas, alone.rank = 1, 0
    alone.num_samples = alone.total_size = len(sampler.dataset)  # type: ignore[arg-type]
    return list(alone)


def without_shard(loader: DataLoader[object], earlier: Sequence[Stretch]) -> Iterable[object]:
    """The epoch of a loader that has no `shard`."""
    if not earlier:
        return loader._index_sampler  # type: ignore[no-any-return]
    batching = Batching(loader)
    if deals_like_torch(batching.sampler):
        return dealer_of(batching).deal_list(whole_order(batching.sampler), earlier)

    def batches() -> Iterator[object]:
        # The sampler may draw at any call, so the earlier batches are cut as they were.
        samples = iter(batching.sampler)
        for stretch in earlier:
            yield from itertools.islice(
                BatchSampler(samples, stretch.batch_size, drop_last=False), stretch.batches
            )
        yield from batching.cut(samples)

    return Share(batches(), length_without_shard(loader, earlier))


def length_without_shard(loader: DataLoader[object], earlier: Sequence[Stretch]) -> int | None:
    if not earlier:
        return length_of(loader._index_sampler)
    batching = Batching(loader)
    if (count := samples_in_epoch(batching)) is None:
        return None
    is_dealt = deals_like_torch(batching.sampler)
    dealer = dealer_of(batching) if is_dealt else Dealer(batching, 0, 1, "exact")
    return dealer.batches(count, earlier)


def samples_in_epoch(batching: Batching) -> int | None:
    """The length of the order that stretches are counted in."""
    sampler = batching.sampler
    return length_of(sampler.dataset if deals_like_torch(sampler) else sampler)
