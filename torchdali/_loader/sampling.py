"""The order of each epoch: drawn as the stock loader draws it, and drawn again to resume."""

import dataclasses
import itertools
import warnings
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from torchdali._loader import randomness, ranks
from torchdali._loader.randomness import States
from torchdali._loader.sharding import Shard, ShardMode

_END: Any = object()


@dataclass
class Progress:
    """How far an epoch has come, and what it takes to repeat it. These fields are stored."""

    number: int
    base_seed: int  # The stock loader's.
    epochs_kept: int  # For how many epochs persistent workers have kept that seed.
    sampler_epochs: dict[int, int] = field(default_factory=dict)
    # Samplers draw at iter(), or at the first next().
    states_at_iter: States | None = None
    states_at_first: States | None = None
    first_checksum: int | None = None
    sampled: int = 0  # Calls of the sampler's next(), which runs ahead.
    delivered: int = 0
    in_order: bool = True  # Otherwise the delivered batches are not simply the first ones.
    finished: bool = False

    def seed_for_this_rank(self) -> int:
        return randomness.mix(self.base_seed, self.epochs_kept, ranks.rank())


@dataclass
class Order:
    """What remains of an epoch."""

    indices: Iterator[Any]
    progress: Progress
    source: Any  # What the whole epoch iterates.
    first_position: int  # The samples before it.
    # Gives torch's own iterator its base seed, without a second draw from the user's generator.
    worker_generator: torch.Generator
    noting: "_Noting"

    def __len__(self) -> int:
        return len(self.source)

    def draws_as_it_goes(self) -> bool:
        """Whether the sampler uses a global generator after its first batch.

        Running such a sampler further ahead than the stock loader does would change its draws.
        """
        return self.noting.draws_as_it_goes


@dataclass
class Sampling:
    """A loader's memory from one epoch to the next."""

    latest: Progress | None = None
    shard_seed: int | None = None
    # After load_state_dict: the latest epoch's deliveries then, and whether this rank made them.
    loaded_at: int | None = None
    loaded_by_same_rank: bool = True

    def begin(
        self, loader: DataLoader[Any], shard: ShardMode | None, workers: bool, keeps_workers: bool
    ) -> Order:
        """`workers` and `keeps_workers` say which of the stock loader's ways to imitate."""
        last = self.latest
        # An iterator that was made and never used, as Lightning's may be, does not end a resume.
        resuming = last is not None and last.delivered == self.loaded_at and not last.finished
        if last is not None and resuming:
            order = self._resume(loader, shard, last)
            if order is not None:
                return order
        self.loaded_at = None
        number = 0 if last is None else last.number + 1
        source = self._source(loader, shard, number)

        progress = self.latest = Progress(number, 0, 0, randomness.sampler_epochs(loader))
        generator = torch.Generator()

        def start() -> Iterator[Any]:
            progress.states_at_iter = randomness.capture(loader)
            return iter(source)

        indices = start()
        if last is not None and keeps_workers:
            progress.base_seed, progress.epochs_kept = last.base_seed, last.epochs_kept + 1
            generator.manual_seed(progress.seed_for_this_rank())
        else:
            generator.set_state((loader.generator or torch.default_generator).get_state())
            seed = torch.empty((), dtype=torch.int64).random_(generator=loader.generator)
            progress.base_seed = int(seed)
            if workers:
                indices = start()  # The stock loader discards its first iterator.
        noting = _Noting(indices, progress, loader)
        return Order(noting, progress, source, 0, generator, noting)

    def _source(self, loader: DataLoader[Any], mode: ShardMode | None, epoch: int) -> Iterable[Any]:
        if mode is None:
            return loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        shard = Shard(loader, mode)
        if shard.needs_seed and self.shard_seed is None:
            # Once, so that later epochs do not make the ranks wait for each other.
            seed = torch.empty((), dtype=torch.int64).random_(generator=loader.generator)
            self.shard_seed = ranks.from_first_rank(int(seed))
        return shard.deal(epoch, self.shard_seed or 0)

    def _resume(
        self, loader: DataLoader[Any], shard: ShardMode | None, stored: Progress
    ) -> Order | None:
        """None if the epoch turns out to be over."""
        progress = dataclasses.replace(stored)
        source = self._source(loader, shard, progress.number)
        # The sampler runs again, from the states it had, to where it had come; nothing is loaded.
        with (
            randomness.preserved(loader),
            randomness.at_sampler_epochs(loader, progress.sampler_epochs),
        ):
            if progress.states_at_iter:
                randomness.restore(loader, progress.states_at_iter)
            indices = iter(source)
            if progress.states_at_first:
                randomness.restore(loader, progress.states_at_first)
            position, ahead, same_order = _replay(indices, progress, loader)
        if self.loaded_by_same_rank and not same_order:
            warnings.warn(
                "the resumed epoch has another order than the stored one, so it may repeat and "
                "miss samples: the sampler has random state of its own, which was not restored",
                stacklevel=4,
            )
        rest = _Noting(indices, progress, loader)
        if not ahead:
            if (upcoming := next(rest, _END)) is _END:
                return None
            ahead = [upcoming]
        self.latest = progress
        # New workers must not repeat the draws that the epoch's first batches had.
        generator = torch.Generator().manual_seed(
            randomness.mix(progress.seed_for_this_rank(), progress.delivered)
        )
        return Order(itertools.chain(ahead, rest), progress, source, position, generator, rest)


class _Noting:
    """Passes a sampler's output on, and notes in the progress what a resume will need."""

    def __init__(self, indices: Iterator[Any], progress: Progress, loader: DataLoader[Any]) -> None:
        self._indices = indices
        self._progress = progress
        # Only until the first draw: persistent workers would otherwise keep their loader alive.
        self._loader = loader if progress.sampled == 0 else None
        self._drawn = 0
        self.draws_as_it_goes = False

    def __iter__(self) -> "_Noting":
        return self

    def __next__(self) -> Any:
        loader, self._loader = self._loader, None
        if loader is not None:
            self._progress.states_at_first = randomness.capture(loader)
        self._progress.sampled += 1
        self._drawn += 1
        before = randomness.fingerprint() if self._drawn == 2 else None
        item = next(self._indices)
        if before is not None:
            self.draws_as_it_goes = randomness.fingerprint() != before
        if loader is not None:
            self._progress.first_checksum = _checksum(item)
        return item


def _replay(
    indices: Iterator[Any], progress: Progress, loader: DataLoader[Any]
) -> tuple[int, list[Any], bool]:
    """The count of samples delivered, what was sampled beyond them, and if it began as stored."""
    batched = loader.batch_sampler is not None
    position, ahead, same_order = 0, [], True
    for number, item in enumerate(itertools.islice(indices, progress.sampled)):
        if number == 0:
            same_order = _checksum(item) == progress.first_checksum
        if number < progress.delivered:
            position += len(item) if batched else 1
        else:
            ahead.append(_copy(item))
    return position, ahead, same_order


def _copy(item: Any) -> Any:
    """Some batch samplers refill one list."""
    return list(item) if isinstance(item, list) else item


def _checksum(item: Any) -> int | None:
    try:
        return zlib.crc32(np.asarray(item).astype(np.int64).tobytes())
    except (TypeError, ValueError, OverflowError):  # A dataset's keys may be anything.
        return None
