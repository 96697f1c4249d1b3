"""Runs a sampler again to where a stored epoch had come. No sample is loaded."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, field

from torchdali._loader.state import randomness, sampler_state
from torchdali._loader.state.distributed.dealing import Share, batches_in
from torchdali._loader.state.progress import Progress, checksum_of, copy_of
from torchdali._loader.state.samplers import Samplers


@dataclass
class Replay:
    source: Iterable[object]
    indices: Iterator[object]  # It goes on after `ahead`.
    behind: deque[object]  # The last batches that were delivered.
    ahead: list[object] = field(default_factory=list)  # Sampled, but not delivered.
    position: int = 0  # The samples that were delivered.
    same_order: bool = True


def replay(
    samplers: Samplers,
    make_source: Callable[[], Iterable[object]],
    progress: Progress,
    kept_behind: int,
    with_own_state: bool,
) -> Replay:
    """The generators end as they are now, and the samplers' other state as the replay leaves it.

    Without `with_own_state`, the samplers' own state starts as it is now, but for its epoch.
    """
    find = randomness.all_generators if with_own_state else randomness.common_generators
    if (own := progress.samplers_at_iter) is not None:
        sampler_state.restore(
            samplers, own if with_own_state else sampler_state.epoch_counters(own)
        )
    generators = find(samplers)
    with (
        randomness.preserved(generators),
        sampler_state.at_epochs(samplers, progress.sampler_epochs, undo=False),
    ):
        if with_own_state:
            randomness.create_missing(samplers, progress.states_at_iter or {})
        # Found anew each time, since loading or starting a sampler may replace its generator.
        randomness.restore(find(samplers), progress.states_at_iter or {})
        source = make_source()
        result = Replay(source, iter(source), deque(maxlen=kept_behind))
        randomness.restore(find(samplers), progress.states_at_first or {})
        _run(result, progress, samplers, lambda: find(samplers))
    return result


def _run(
    result: Replay,
    progress: Progress,
    samplers: Samplers,
    find_generators: Callable[[], randomness.Generators],
) -> None:
    checksum: int | None = None
    left_out = result.source.left_out if isinstance(result.source, Share) else ()
    count = batches_in(left_out)
    result.position = sum(stretch.batch_size * stretch.batches for stretch in left_out)
    for call in range(count, progress.sampled):
        if call in progress.states_at_call:
            randomness.restore(find_generators(), progress.states_at_call[call])
        try:
            item = next(result.indices)
        except StopIteration:
            break
        count += 1
        if call == 0 and progress.first_checksum is not None:
            result.same_order = checksum_of(item) == progress.first_checksum
        if progress.checksum is not None:
            checksum = checksum_of(item, checksum or 0)
        if call >= progress.delivered:
            result.ahead.append(copy_of(item))
            continue
        result.position += len(item) if samplers.is_batched and isinstance(item, Sized) else 1
        if call >= progress.delivered - (result.behind.maxlen or 0):
            result.behind.append(copy_of(item))
    result.same_order &= checksum == progress.checksum and count >= progress.delivered
