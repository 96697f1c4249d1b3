"""How far an epoch has come, noted while its sampler runs."""

import contextlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from torchdali._loader.state import randomness, sampler_state
from torchdali._loader.state.distributed import ranks
from torchdali._loader.state.distributed.dealing import Stretch
from torchdali._loader.state.draw_watch import DrawWatch
from torchdali._loader.state.plain_data import NotPlain, to_plain
from torchdali._loader.state.randomness import States
from torchdali._loader.state.sampler_state import SamplerState
from torchdali._loader.state.samplers import Samplers, attributes_of
from torchdali._loader.state.streams import Streams

MOST_NOTED_DRAWS = 8192  # Each takes about 5 KB of the stored state.


@dataclass
class Progress:
    """What it takes to repeat an epoch, and where to go on. These fields are stored."""

    number: int
    base_seed: int  # The stock loader's.
    epochs_kept: int  # For how many epochs persistent workers have kept that seed.
    sampler_epochs: dict[int, int] = field(default_factory=dict)
    # Samplers draw at iter(), or at the first next().
    states_at_iter: States | None = None
    states_at_first: States | None = None
    samplers_at_iter: SamplerState | None = None
    # By call of the sampler: the generators that it used then, if others had used them before it.
    states_at_call: dict[int, States] = field(default_factory=dict)
    first_checksum: int | None = None
    checksum: int | None = None  # Of all that a sampler of the user's own has given.
    sampled: int = 0  # Calls of the sampler's next(), which runs ahead.
    exhausted: bool = False  # Whether the sampler has ended.
    delivered: int = 0
    in_order: bool = True  # Otherwise the delivered batches are not simply the first ones.
    finished: bool = False
    # The parts that ran with another world size or batch size. `delivered` counts their batches.
    earlier: tuple[Stretch, ...] = ()
    dealt_checksum: int | None = None  # Of the order that `shard` deals, on any rank.
    group_rank: int | None = None  # With a group as `shard`.
    streams: Streams | None = None  # With an iterable dataset.

    def seed_for_this_rank(self) -> int:
        rank = ranks.rank() if self.group_rank is None else self.group_rank
        return randomness.mix(self.base_seed, self.epochs_kept, rank)


@contextlib.contextmanager
def noting_changes(
    samplers: Samplers, changing: set[str], whole_epoch: bool = False
) -> Iterator[None]:
    """Adds the attributes that a sampler changes as it starts an epoch, or runs a whole one.

    A container that it builds anew at the start is left out, unless it may be the old one shuffled.
    """
    parts = samplers.parts()
    before = _glimpses(parts)
    try:
        yield
    finally:
        changing.update(_changed(before, parts, rebuilt_counts=whole_epoch))


def _glimpses(parts: dict[str, object]) -> dict[str, tuple[object, object]]:
    found = sampler_state.attributes(parts).items()
    return {key: (value, sampler_state.glimpse(value)) for key, value in found}


def _changed(
    before: dict[str, tuple[object, object]], parts: dict[str, object], rebuilt_counts: bool
) -> Iterator[str]:
    for key, (value, glimpse) in _glimpses(parts).items():
        old_value, old_glimpse = before.get(key, (None, None))
        if glimpse != old_glimpse and (
            sampler_state.is_scalar(value)
            or value is old_value
            or rebuilt_counts
            or sampler_state.is_permutation(value, old_value)
        ):
            yield key


class NotedSampler:
    """Passes a sampler's output on, and notes in the progress what a resume will need."""

    def __init__(
        self, indices: Iterator[object], progress: Progress, samplers: Samplers, changing: set[str]
    ) -> None:
        self._indices = indices
        self._progress = progress
        self._samplers = samplers
        self._changing = changing
        self._is_watched = not samplers.draw_only_at_the_start()
        self._draws: DrawWatch | None = None
        self._parts: dict[str, object] = {}
        self._held: dict[str, object] = {}
        self._at_first: dict[str, tuple[object, object]] = {}

    def watch_iterators(self, held: dict[str, object]) -> None:
        """Watches the samplers' iterators, since any that outlast an epoch's start carry state."""
        self._held = held

    def __iter__(self) -> "NotedSampler":
        return self

    def __next__(self) -> object:
        progress = self._progress
        if progress.exhausted:
            raise StopIteration
        call = progress.sampled
        progress.sampled += 1
        if call == 0:
            progress.states_at_first = randomness.capture(randomness.all_generators(self._samplers))
        try:
            item = self._watch(call) if self._is_watched else next(self._indices)
        except StopIteration:
            progress.exhausted = True
            raise
        if call == 0:
            progress.first_checksum = checksum_of(item)
        if self._is_watched and (call == 0 or progress.checksum is not None):
            progress.checksum = checksum_of(item, progress.checksum or 0)
        return item

    def _watch(self, call: int) -> object:
        if self._draws is None:
            self._draws = DrawWatch(randomness.all_generators(self._samplers))
            self._parts = self._samplers.parts()
        self._draws.start()
        values = list(map(attributes_of, self._parts.values()))
        try:
            if call > 0:
                return next(self._indices)
            with noting_changes(self._samplers, self._changing):
                return next(self._indices)
        except StopIteration:
            # What it has rebuilt or shuffled since its first batch is meant for the next epoch.
            if self._at_first:
                self._changing.update(_changed(self._at_first, self._parts, rebuilt_counts=True))
            raise
        finally:
            noted = self._progress.states_at_call
            if states := self._draws.stop(call > 0 and len(noted) < MOST_NOTED_DRAWS):
                noted[call] = states
            self._note_counters(values)
            if not self._at_first:
                self._at_first = _glimpses(self._parts)
                now = sampler_state.attributes(self._parts)
                self._changing.update(key for key, old in self._held.items() if now.get(key) is old)

    def _note_counters(self, values: list[dict[str, object]]) -> None:
        for (path, part), before in zip(self._parts.items(), values, strict=True):
            for name, value in attributes_of(part).items():
                if value is not before.get(name) and sampler_state.is_scalar(value):
                    self._changing.add(f"{path}.{name}")


def checksum_of(item: object, previous: int = 0) -> int | None:
    """Returns a running checksum of sample keys, or None for keys without a stable form."""
    try:
        keys = np.asarray(item)
        if keys.dtype != np.int64:
            with np.errstate(invalid="ignore"):
                keys = keys.astype(np.int64)
        return zlib.crc32(keys.tobytes(), previous)
    except (TypeError, ValueError, OverflowError, RuntimeError):  # Keys may be anything.
        pass
    try:
        return zlib.crc32(repr(to_plain(item)).encode(), previous)
    except NotPlain:
        return None


def copy_of(item: object) -> object:
    """Copies a sampler's item, since some batch samplers refill one list."""
    return list(item) if isinstance(item, list) else item
