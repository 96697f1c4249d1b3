"""The order of each epoch: drawn as the stock loader draws it, and drawn again to resume."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch.utils.data import DataLoader, IterableDataset

from torchdali._compat.frameworks.hugging_face_streams import shuffle_buffer_size
from torchdali._loader.state import randomness, sampler_state
from torchdali._loader.state.distributed import dealing, sharding
from torchdali._loader.state.distributed.groups import Sharding
from torchdali._loader.state.distributed.rank_check import RankCheck
from torchdali._loader.state.distributed.sharding import Shard
from torchdali._loader.state.progress import NotedSampler, Progress, noting_changes
from torchdali._loader.state.resuming import replay
from torchdali._loader.state.samplers import Samplers, length_of
from torchdali._loader.state.streams import Streams
from torchdali._loader.state.undo import Undo
from torchdali._loader.warning import warn

_END = object()
_OTHER_ORDER = (
    "the resumed epoch has another order than the stored one, so it may repeat and miss samples: "
    "the sampler was changed, or has state that could not be restored. Give it state_dict and "
    "load_state_dict methods."
)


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
    loaded_streams: Streams | None = None  # Where an iterable dataset's workers are to start.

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
    has_stopped: bool = False  # Whether the latest epoch has raised StopIteration.
    rank_check: RankCheck | None = None
    _length: int | None = None  # Of the latest epoch.
    _undo: Undo | None = None
    _resumed_streams: Streams | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "rank_check": None, "_undo": None}

    def begin(
        self,
        loader: DataLoader[object],
        shard: Sharding | None,
        workers: bool,
        keeps_workers: bool,
    ) -> Order:
        """Starts an epoch, or resumes a loaded one.

        `workers` and `keeps_workers` say which of the stock loader's ways to imitate.
        """
        last = self._prepare(loader)
        if last is not None and self.is_loaded and not last.finished:
            if last.streams is not None:
                order = self._resume_streams(loader, last, last.streams)
            else:
                order = self._resume(loader, shard, last)
            if order is not None:
                return order
        elif last is not None and not self.is_loaded and last.delivered == self._length:
            self.runs_to_the_end = last.finished
        order = self._start(loader, shard, workers, keeps_workers)
        self._length = length_of(order)
        if isinstance(loader.dataset, IterableDataset):
            self._start_streams(loader, order, last, keeps_workers or not workers)
        return order

    @property
    def loads_streams(self) -> bool:
        """Whether the next epoch needs new workers, which take their places as they start."""
        streams = self.latest.streams if self.is_loaded and self.latest is not None else None
        return streams is not None and bool(streams.places)

    def begin_without_draws(self, loader: DataLoader[object]) -> Order:
        """Starts an epoch whose iterator runs the sampler and draws its seeds by itself."""
        last = self._prepare(loader)
        self.latest = Progress(0 if last is None else last.number + 1, 0, 0)
        return Order(None, self.latest, loader._index_sampler, loader.generator)

    def _prepare(self, loader: DataLoader[object]) -> Progress | None:
        samplers = Samplers.of(loader)
        if self.is_loaded:
            # An iterator that was never used, as Lightning's may be, does not use up the state.
            self.rewind(samplers)
        self._undo, self.has_stopped = Undo(self.latest, samplers), False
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
        shard: Sharding | None,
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
                source = self._deal(loader, shard, progress)
        indices, generator = start(), torch.Generator()
        if last is not None and keeps_workers:
            progress.base_seed, progress.epochs_kept = last.base_seed, last.epochs_kept + 1
            generator.manual_seed(progress.seed_for_this_rank())
        else:
            generator.set_state((loader.generator or torch.default_generator).get_state())
            progress.base_seed = _draw_seed(loader)
            if workers:
                indices = start()  # The stock loader discards its first iterator.
        if self._share_draws(progress, shard):
            generator.manual_seed(progress.seed_for_this_rank())
        noted = NotedSampler(indices, progress, samplers, self.changing)
        noted.watch_iterators(held)
        return Order(noted, progress, source, generator, rank_check=self.rank_check)

    def _agree_on_seed(self, loader: DataLoader[object], shard: Sharding) -> None:
        if self.shard_seed is None and (shard.group is not None or Shard(loader, shard).needs_seed):
            # Once, so that later epochs need no collective call.
            self.shard_seed = shard.agree_on_seed(_draw_seed(loader), length_of(loader.dataset))

    def _share_draws(self, progress: Progress, shard: Sharding | None) -> bool:
        """Gives ranks with the same place in their groups the same seed, whatever their own."""
        progress.group_rank = None if shard is None or shard.group is None else shard.rank
        if progress.group_rank is not None:
            progress.base_seed = randomness.mix(self.shard_seed or 0, progress.number, 1)
            progress.epochs_kept = 0
        return progress.group_rank is not None

    def _deal(
        self, loader: DataLoader[object], split: Sharding, progress: Progress
    ) -> Iterable[object]:
        shard = Shard(loader, split)
        share = shard.deal(progress.number, self.shard_seed or 0, progress.earlier)
        progress.dealt_checksum = share.checksum
        self.rank_check = self.rank_check or RankCheck.for_new_loader(shard.reshuffles, split.group)
        if self.rank_check is not None:
            self.rank_check.begin(progress.number, share.checksum)
        return share

    def _start_streams(
        self, loader: DataLoader[object], order: Order, last: Progress | None, same_copies: bool
    ) -> None:
        """With `same_copies`, the datasets that ran the last epoch run this one too."""
        assert order.worker_generator is not None
        streams = Streams(loader.num_workers, order.worker_generator.get_state())
        if same_copies and last is not None and (old := last.streams) is not None:
            if last.finished and not old.is_behind(loader.dataset):
                streams = old.carried_over()
            elif loader.num_workers:
                streams = Streams(old.workers, old.generator_state)
            # A dataset that had ended was not loaded for the empty rest of its epoch.
            is_owed = old is self._resumed_streams and not old.workers and old.places[0].has_ended
            if (self.is_loaded or is_owed) and streams.places:
                order.worker_generator.set_state(streams.generator_state)
                order.loaded_streams = streams
        order.progress.streams = streams

    def _resume_streams(
        self, loader: DataLoader[object], stored: Progress, streams: Streams
    ) -> Order | None:
        if streams.is_behind(loader.dataset):
            return None
        streams.set_epoch_of(loader.dataset)
        if size := shuffle_buffer_size(loader.dataset):
            warn(
                "the resumed epoch may miss and repeat the samples that were being shuffled: each "
                f"worker's buffer holds {size:,}, and Hugging Face leaves it out of the state"
            )
        self._resumed_streams = streams
        progress = self.latest = dataclasses.replace(stored)
        generator = torch.Generator()
        generator.set_state(streams.generator_state)
        source = loader._index_sampler
        return Order(None, progress, source, generator, loaded_streams=streams)

    def _resume(
        self, loader: DataLoader[object], shard: Sharding | None, stored: Progress
    ) -> Order | None:
        """Returns the epoch's order, or None if the epoch turns out to be over."""
        samplers = Samplers.of(loader)
        progress = dataclasses.replace(stored, states_at_call=dict(stored.states_at_call))
        if progress.samplers_at_iter is not None:
            changing = sorted(self.changing.union(progress.samplers_at_iter["changing"]))
            progress.samplers_at_iter = {**progress.samplers_at_iter, "changing": changing}

        if shard is not None:
            self._agree_on_seed(loader, shard)
        self._share_draws(progress, shard)

        def make_source() -> Iterable[object]:
            if shard is None:
                return dealing.without_shard(loader, progress.earlier)
            return self._deal(loader, shard, progress)

        # Under `shard`, the samplers of all ranks are in one state.
        is_ours = self.loaded_by_same_rank or shard is not None
        past = replay(samplers, make_source, progress, max(loader.num_workers, 1), is_ours)
        same_deal = stored.dealt_checksum in (None, progress.dealt_checksum)
        if not same_deal or (self.loaded_by_same_rank and not past.same_order):
            if progress.earlier:
                raise ValueError(f"cannot resume with other sizes: {_OTHER_ORDER}")
            warn(_OTHER_ORDER)
        rest = NotedSampler(past.indices, progress, samplers, self.changing)
        if not past.ahead:
            if (upcoming := next(rest, _END)) is not _END:
                past.ahead.append(upcoming)
            elif not _is_unfinished(loader, shard, progress):
                return None
        self.latest = progress
        # New workers must not repeat the draws that the epoch's first batches had.
        generator = torch.Generator().manual_seed(
            randomness.mix(progress.seed_for_this_rank(), progress.delivered)
        )
        indices = itertools.chain(past.ahead, rest)
        return Order(
            indices, progress, past.source, generator, past.position, past.behind, self.rank_check
        )


def _is_unfinished(loader: DataLoader[object], shard: Sharding | None, progress: Progress) -> bool:
    """Whether the job is still within the epoch, though this rank has no batch left in it."""
    earlier = progress.earlier
    if earlier and progress.delivered == dealing.batches_in(earlier):
        return sharding.epoch_length(loader, shard, earlier) is not None
    return sharding.others_have_more(loader, shard, earlier, progress.delivered)


def _draw_seed(loader: DataLoader[object]) -> int:
    return int(torch.empty((), dtype=torch.int64).random_(generator=loader.generator))
