"""The loader's `shard`: this rank's part of what the sampler gives."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
)

from torchdali._loader.state import randomness, sampler_state
from torchdali._loader.state.distributed import dealing
from torchdali._loader.state.distributed.dealing import (
    Batching,
    Dealer,
    SelfDealing,
    Share,
    Stretch,
)
from torchdali._loader.state.distributed.groups import Sharding
from torchdali._loader.state.progress import checksum_of, copy_of
from torchdali._loader.state.samplers import Samplers, length_of, samplers_of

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


def check_sharding(loader: DataLoader[object], sharding: Sharding | None) -> None:
    if sharding is None:
        return
    mode = sharding.mode
    if isinstance(loader.dataset, IterableDataset):
        raise ValueError(f"shard={mode!r} needs a map-style dataset; an iterable one shards itself")
    for sampler in samplers_of(loader):
        if mode == "exact" and getattr(sampler, "drop_last", False):
            raise ValueError("shard='exact' gives every sample once, which drop_last would not")
        if not isinstance(sampler, DistributedSampler):
            if hasattr(sampler, "num_replicas"):
                name = type(sampler).__name__
                raise ValueError(f"shard={mode!r} would shard {name} a second time")
        elif sharding.group is not None and (
            (sampler.rank, sampler.num_replicas) != (sharding.rank, sharding.world_size)
        ):
            raise ValueError(
                f"shard's group makes this rank {sharding.rank} of {sharding.world_size}, but its "
                f"{type(sampler).__name__} makes it {sampler.rank} of {sampler.num_replicas}. "
                "Leave the sampler out; under Lightning, pass use_distributed_sampler=False."
            )


def epoch_length(
    loader: DataLoader[object], sharding: Sharding | None, earlier: Sequence[Stretch]
) -> int | None:
    if sharding is None:
        return dealing.length_without_shard(loader, earlier)
    shard = Shard(loader, sharding)
    return shard.batches(earlier) if earlier else length_of(shard)


def others_have_more(
    loader: DataLoader[object], sharding: Sharding | None, earlier: Sequence[Stretch], batches: int
) -> bool:
    """Whether a rank takes more batches than that. Rank 0 is never among the shorter ones."""
    if sharding is None or sharding.mode != "exact":
        return False
    return batches < (Shard(loader, sharding).batches(earlier, rank=0) or 0)


class Shard:
    """Samples are dealt in turn, as DistributedSampler deals them; a custom batch sampler's
    batches are dealt whole."""

    def __init__(self, loader: DataLoader[object], sharding: Sharding) -> None:
        check_sharding(loader, sharding)
        self._sharding, self._mode = sharding, sharding.mode
        self._samplers = Samplers.of(loader)
        samplers = self._samplers.chain
        self._outer: Any = samplers[0]
        self._batching = Batching(loader)
        self._dealt = self._batching.sampler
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

    @property
    def _dealer(self) -> Dealer | None:
        """None if the dealing is done by a sampler whose way we do not know."""
        if self._distributed is None:
            sharding = self._sharding
            return Dealer(self._batching, sharding.rank, sharding.world_size, self._mode)
        if dealing.deals_like_torch(self._dealt):
            return dealing.dealer_of(self._batching, exact=self._mode == "exact")
        return None

    def __len__(self) -> int:
        if (sampler := self._distributed) is None:
            assert self._dealer is not None
            return self._dealer.batches(len(self._dealt), ())
        if self._mode == "equal":
            return len(self._outer)
        if self._dealt is sampler:
            return self._batching.count(len(sampler) - self._is_padded(sampler))
        return sum(1 for _ in self.deal(epoch=0, seed=0))

    def batches(self, earlier: Sequence[Stretch], rank: int | None = None) -> int | None:
        """The length of this or another rank's epoch, if it can be told without running it."""
        dealer, count = self._dealer, dealing.samples_in_epoch(self._batching)
        if dealer is None or count is None:
            return None
        dealer = dealer if rank is None else dataclasses.replace(dealer, rank=rank)
        return dealer.batches(count, earlier)

    def deal(self, epoch: int, seed: int, earlier: Sequence[Stretch] = ()) -> Share:
        """All ranks must give the same arguments."""
        seed, dealer = randomness.mix(seed, epoch), self._dealer
        if (sampler := self._distributed) is not None:
            if earlier and dealer is not None:
                share = dealer.deal_list(self._whole_order(sampler, epoch), earlier)
            else:
                share = self._without_padding(self._parts(epoch, seed), sampler)
            count = length_of(getattr(sampler, "dataset", sampler)) or 0
            checksum = checksum_of([count, sampler.shuffle, sampler.seed % 2**62])
            return dataclasses.replace(share, checksum=checksum)
        assert dealer is not None
        if isinstance(self._dealt, SelfDealing):
            checksum = checksum_of([seed, *self._dealt.fingerprint])
            share = dealer.deal_by(self._dealt, seed, earlier)
        else:
            parts = self._parts(epoch, seed)
            first, is_whole = next(parts)
            checksum = checksum_of(first[:: len(first) // _MOST_COMPARED + 1], len(first))
            if is_whole:
                share = dealer.deal_list(first, earlier)
            else:
                share = dealer.deal_parts(first, (part for part, _ in parts), earlier)
        return dataclasses.replace(share, checksum=checksum)

    def _whole_order(self, sampler: DistributedSampler[object], epoch: int) -> list[object]:
        epochs = dict.fromkeys(sampler_state.epochs(self._samplers), epoch)
        with sampler_state.at_epochs(self._samplers, epochs):
            order = dealing.whole_order(sampler)
        watch_set_epoch(self._samplers)
        return order

    def _parts(self, epoch: int, seed: int) -> Iterator[tuple[list[object], bool]]:
        """The whole order in parts, each with whether it is the last. Most orders have one."""
        samplers, is_dealt_here = self._samplers, self._distributed is None
        drawn = self._dealt if is_dealt_here or self._dealt is self._distributed else self._outer
        # Asked for one sample more, a RandomSampler draws a second permutation, and drops it.
        exact = len(drawn) if type(drawn) is RandomSampler else None
        size = exact or max(2 * (length_of(drawn) or 0), _LEAST_DRAWN_AT_ONCE)
        epochs = dict.fromkeys(sampler_state.epochs(samplers), epoch)
        generators = randomness.common_generators(samplers) if is_dealt_here else {}
        items: Iterator[object] | None = None
        states: randomness.States = {}
        while True:
            with randomness.preserved(generators), sampler_state.at_epochs(samplers, epochs):
                if items is None and is_dealt_here:
                    randomness.seed_common(samplers, seed)
                randomness.restore(generators, states)
                if items is None:
                    items = iter(drawn) if self._batching.is_torchs else map(copy_of, drawn)
                part = list(itertools.islice(items, size))
                is_last = exact is not None or len(part) < size
                states = {} if is_last else randomness.capture(generators)
            watch_set_epoch(samplers)
            yield part, is_last
            if is_last:
                return

    def _is_padded(self, sampler: DistributedSampler[object]) -> bool:
        """A DistributedSampler pads a rank's share by one sample at most, the last."""
        assert isinstance(sampler.dataset, Sized)
        unpadded = range(sampler.rank, len(sampler.dataset), sampler.num_replicas)
        return self._mode == "exact" and len(unpadded) < len(sampler)

    def _without_padding(
        self, parts: Iterator[tuple[list[Any], bool]], sampler: DistributedSampler[object]
    ) -> Share:
        first, is_whole = next(parts)
        items: Iterable[object] = first
        if not is_whole:
            if self._mode == "exact":
                raise ValueError("shard='exact' cannot remove the padding of an endless sampler")
            items = itertools.chain(first, itertools.chain.from_iterable(p for p, _ in parts))
        elif self._is_padded(sampler):
            is_one = self._dealt is sampler or not self._samplers.is_batched or len(first[-1]) == 1
            items = first[:-1] if is_one else [*first[:-1], first[-1][:-1]]
        dealt = self._batching.cut(items) if self._dealt is sampler else items
        return Share(dealt, len(dealt) if is_whole else None)  # type: ignore[arg-type]
