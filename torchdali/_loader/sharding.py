"""The loader's `shard`: this rank's part of what the sampler gives."""

import itertools
from collections.abc import Iterable, Sequence, Sized
from typing import Any, Literal

from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
)

from torchdali._loader import randomness, ranks

ShardMode = Literal["equal", "exact"]


def check_sharding(loader: DataLoader[Any], mode: ShardMode | None) -> None:
    if mode is None:
        return
    if mode not in ("equal", "exact"):
        raise ValueError(f"shard must be None, 'equal' or 'exact', got {mode!r}")
    if isinstance(loader.dataset, IterableDataset):
        raise ValueError(f"shard={mode!r} needs a map-style dataset; an iterable one shards itself")
    for sampler in randomness.samplers_of(loader):
        if mode == "exact" and getattr(sampler, "drop_last", False):
            raise ValueError("shard='exact' gives every sample once, which drop_last would not")
        if not isinstance(sampler, DistributedSampler) and hasattr(sampler, "num_replicas"):
            raise ValueError(f"shard={mode!r} would shard {type(sampler).__name__} a second time")


class Shard:
    """Samples are dealt in turn, as DistributedSampler deals them; a custom batch sampler's
    batches are dealt whole."""

    def __init__(self, loader: DataLoader[Any], mode: ShardMode) -> None:
        check_sharding(loader, mode)
        self._loader = loader
        self._mode = mode
        samplers = randomness.samplers_of(loader)
        self._outer = samplers[0]
        self._rebatches = type(loader.batch_sampler) is BatchSampler
        self._dealt: Any = self._outer.sampler if self._rebatches else self._outer
        # Lightning puts one in when it rebuilds a loader, and then the dealing is done.
        self._distributed = next((s for s in samplers if isinstance(s, DistributedSampler)), None)

    @property
    def needs_seed(self) -> bool:
        in_order = type(self._dealt) in (SequentialSampler, list, tuple, range)
        return self._distributed is None and not in_order

    def __len__(self) -> int:
        if self._distributed is None:
            share = self._share(len(self._dealt), ranks.rank(), ranks.world_size())
        elif self._mode == "exact":
            return self._exact_length(self._distributed)
        else:
            return len(self._outer)
        return len(self._batched(range(share)))

    def deal(self, epoch: int, seed: int) -> Iterable[Any]:
        """What the loader iterates in an epoch. All ranks must give the same arguments."""
        if self._distributed is not None:
            epochs = dict.fromkeys(randomness.sampler_epochs(self._loader), epoch)
            with randomness.at_sampler_epochs(self._loader, epochs):
                if self._dealt is not self._distributed:
                    return self._without_padding(list(self._outer), self._distributed)
                items = list(self._dealt)
            return self._batched(items[:-1] if self._is_padded(self._distributed) else items)
        with randomness.preserved(self._loader):
            randomness.seed_all(self._loader, randomness.mix(seed, epoch))
            # Asked for one sample more, a RandomSampler draws a second permutation, and drops it.
            count = len(self._dealt) if type(self._dealt) is RandomSampler else None
            items = list(itertools.islice(self._dealt, count))
        rank, world_size = ranks.rank(), ranks.world_size()
        if self._mode == "equal" and items:
            items += (items[:world_size] * world_size)[: -len(items) % world_size]
        return self._batched(items if world_size == 1 else items[rank::world_size])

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

    def _batched(self, items: Sequence[Any]) -> Sequence[Any] | BatchSampler:
        """Batches are cut as they are needed."""
        if not self._rebatches:
            return items
        return BatchSampler(items, self._outer.batch_size, self._outer.drop_last)

    def _without_padding(self, items: list[Any], sampler: DistributedSampler[Any]) -> list[Any]:
        if not self._is_padded(sampler):
            return items
        if self._loader.batch_sampler is None or len(items[-1]) == 1:
            return items[:-1]
        return [*items[:-1], items[-1][:-1]]
