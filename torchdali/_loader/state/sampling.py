"""The order of each epoch: drawn as the stock loader draws it, and drawn again to resume."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch.utils.data import DataLoader

from torchdali._loader.state import randomness, ranks, sampler_state, sharding
from torchdali._loader.state.progress import NotedSampler, Progress, noting_changes
from torchdali._loader.state.rank_check import RankCheck
from torchdali._loader.state.resuming import replay
from torchdali._loader.state.samplers import Samplers, length_of
from torchdali._loader.state.sharding import Shard, ShardMode
from torchdali._loader.state.undo import Undo
from torchdali._loader.warning import warn

_END = object()


@dataclass
class Order:
    """What remains of an epoch."""

    indices: Iterator[object] | None  # None if torch's iterator runs the sampler.
    progress: Progress
    source: Iterable[object]  # What the whole epoch iterates.
    # Gives torch's own iterator its base seed, without a second draw from the user's generator.
    worker_generator: torch.Generator | None
    first_position: int = 0  # The samples before it.
    behind: Sequence[object] = ()  # The last batches before it.
    rank_check: RankCheck | None = None

    def __len__(self) -> int:
        return len(self.source)  # type: ignore[arg-type]


@dataclass
class Sampling:
    """A loader's memory from one epoch to the next."""

    latest: Progress | None = None
    shard_seed: int | None = None
    changing: set[str] = field(default_factory=set)  # The attributes that samplers change.
    # Loops that count their steps never ask for the batch after the last.
    runs_to_the_end: bool = True
    is_loaded: bool = False  # From load_state_dict until the next batch.
    loaded_by_same_rank: bool = True
    rank_check: RankCheck | None = None
    _length: int | None = None  # Of the latest epoch.
    _undo: Undo | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "rank_check": None, "_undo": None}

    def begin(
        self,
        loader: DataLoader[object],
        shard: ShardMode | None,
        workers: bool,
        keeps_workers: bool,
    ) -> Order:
        """`workers` and `keeps_workers` say which of the stock loader's ways to imitate."""
        last = self._prepare(loader)
        if last is not None and self.is_loaded and not last.finished:
            if (order := self._resume(loader, shard, last)) is not None:
                return order
        elif last is not None and not self.is_loaded and last.delivered == self._length:
            self.runs_to_the_end = last.finished
        order = self._start(loader, shard, workers, keeps_workers)
        self._length = length_of(order)
        return order

    def begin_without_draws(self, loader: DataLoader[object]) -> Order:
        """For an epoch whose iterator runs the sampler and draws its seeds by itself."""
        last = self._prepare(loader)
        self.latest = Progress(0 if last is None else last.number + 1, 0, 0)
        return Order(None, self.latest, loader._index_sampler, loader.generator)

    def _prepare(self, loader: DataLoader[object]) -> Progress | None:
        samplers = Samplers.of(loader)
        if self.is_loaded:
            # An iterator that was never used, as Lightning's may be, does not use up the state.
            self.rewind(samplers)
        self._undo = Undo(self.latest, samplers)
        return self.latest

    def started(self, samplers: Samplers) -> None:
        """Call it once the epoch has sampled all that it does at iter()."""
        if self._undo is not None:
            self._undo.note_end(samplers)

    def is_stale(self, samplers: Samplers) -> bool:
        """Whether a sampler was edited, as by `set_epoch`, since the epoch was started."""
        return self._undo is not None and self._undo.sees_edits(samplers)

    def commit(self) -> None:
        """Call it when the epoch is first asked for a batch."""
        self._undo, self.is_loaded = None, False

    def rewind(self, samplers: Samplers) -> None:
        """Takes back the start of an epoch that was never used."""
        undo, self._undo = self._undo, None
        if undo is not None:
            self.latest = undo.latest
            undo.apply(samplers)

    def _start(
        self,
        loader: DataLoader[object],
        shard: ShardMode | None,
        workers: bool,
        keeps_workers: bool,
    ) -> Order:
        samplers, last = Samplers.of(loader), self.latest
        number = 0 if last is None else last.number + 1
        if shard is not None:
            number = sharding.epoch_set_by_user(samplers, otherwise=number)
            self._agree_on_seed(loader, shard)
        progress = self.latest = Progress(number, 0, 0)
        source: Iterable[object] = loader._index_sampler
        held = {} if samplers.draw_only_at_the_start() else sampler_state.held_iterators(samplers)

        def note_start() -> None:
            progress.sampler_epochs = sampler_state.epochs(samplers)
            progress.states_at_iter = randomness.capture(randomness.all_generators(samplers))
            if not samplers.draw_only_at_the_start():
                progress.samplers_at_iter = sampler_state.capture(samplers, self.changing, True)

        def start() -> Iterator[object]:
            if shard is None:
                note_start()
            with noting_changes(samplers, self.changing):
                return iter(source)

        if shard is not None:
            note_start()
            with noting_changes(samplers, self.changing, whole_epoch=True):
                source = self._deal(loader, shard, number)
        indices, generator = start(), torch.Generator()
        if last is not None and keeps_workers:
            progress.base_seed, progress.epochs_kept = last.base_seed, last.epochs_kept + 1
            generator.manual_seed(progress.seed_for_this_rank())
        else:
            generator.set_state((loader.generator or torch.default_generator).get_state())
            progress.base_seed = _draw_seed(loader)
            if workers:
                indices = start()  # The stock loader discards its first iterator.
        noted = NotedSampler(indices, progress, samplers, self.changing)
        noted.watch_iterators(held)
        return Order(noted, progress, source, generator, rank_check=self.rank_check)

    def _agree_on_seed(self, loader: DataLoader[object], mode: ShardMode) -> None:
        if self.shard_seed is None and Shard(loader, mode).needs_seed:
            # Once, so that later epochs need no collective call.
            self.shard_seed = ranks.from_first_rank(_draw_seed(loader))

    def _deal(self, loader: DataLoader[object], mode: ShardMode, epoch: int) -> Iterable[object]:
        shard = Shard(loader, mode)
        share = shard.deal(epoch, self.shard_seed or 0)
        self.rank_check = self.rank_check or RankCheck.for_new_loader(shard.reshuffles)
        if self.rank_check is not None:
            self.rank_check.begin(epoch, share.checksum)
        return share

    def _resume(
        self, loader: DataLoader[object], shard: ShardMode | None, stored: Progress
    ) -> Order | None:
        """Returns the epoch's order, or None if the epoch turns out to be over."""
        samplers = Samplers.of(loader)
        progress = dataclasses.replace(stored, states_at_call=dict(stored.states_at_call))
        if progress.samplers_at_iter is not None:
            changing = sorted(self.changing.union(progress.samplers_at_iter["changing"]))
            progress.samplers_at_iter = {**progress.samplers_at_iter, "changing": changing}

        def make_source() -> Iterable[object]:
            return (
                loader._index_sampler if shard is None else self._deal(loader, shard, stored.number)
            )

        # Under `shard`, the samplers of all ranks are in one state.
        is_ours = self.loaded_by_same_rank or shard is not None
        past = replay(samplers, make_source, progress, max(loader.num_workers, 1), is_ours)
        if self.loaded_by_same_rank and not past.same_order:
            warn(
                "the resumed epoch has another order than the stored one, so it may repeat and "
                "miss samples: the sampler was changed, or has state that could not be restored. "
                "Give it state_dict and load_state_dict methods."
            )
        rest = NotedSampler(past.indices, progress, samplers, self.changing)
        if not past.ahead:
            if (upcoming := next(rest, _END)) is _END:
                return None
            past.ahead.append(upcoming)
        self.latest = progress
        # New workers must not repeat the draws that the epoch's first batches had.
        generator = torch.Generator().manual_seed(
            randomness.mix(progress.seed_for_this_rank(), progress.delivered)
        )
        indices = itertools.chain(past.ahead, rest)
        return Order(
            indices, progress, past.source, generator, past.position, past.behind, self.rank_check
        )


def _draw_seed(loader: DataLoader[object]) -> int:
    return int(torch.empty((), dtype=torch.int64).random_(generator=loader.generator))
