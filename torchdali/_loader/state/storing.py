"""The stored form of a loader's progress.

Version 3 is the dictionary that `save` builds, with the fields of Progress, SamplerState, Stretch,
Streams and Place. A change to any of them needs a new version, and a migration from every released
one.
"""

import copy
import dataclasses
import operator
import re
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch.utils.data import DataLoader, IterableDataset

from torchdali._compat.frameworks.lightning import TrainerPlace
from torchdali._loader.state import randomness, sampler_state
from torchdali._loader.state.distributed import dealing, ranks, resizing, sharding
from torchdali._loader.state.distributed.dealing import Stretch
from torchdali._loader.state.distributed.groups import Sharding
from torchdali._loader.state.plain_data import from_plain, to_plain
from torchdali._loader.state.progress import Progress
from torchdali._loader.state.samplers import Samplers
from torchdali._loader.state.sampling import Sampling
from torchdali._loader.state.stored import StoredState
from torchdali._loader.state.streams import Streams
from torchdali._loader.warning import warn

_FORMAT = "torchdali.DataLoader"
_VERSION = 3
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RuntimeError)


class StateDoesNotFit(ValueError):
    """The state is another class's, a later version's, or damaged."""


def save(
    loader: DataLoader[object], shard: Sharding | None, sampling: Sampling
) -> dict[str, object]:
    latest, samplers = sampling.latest, Samplers.of(loader)
    iterable = isinstance(loader.dataset, IterableDataset)
    all_delivered = False
    if latest is not None:
        latest = dataclasses.replace(latest, states_at_call=dict(latest.states_at_call))
        length = None if iterable else sharding.epoch_length(loader, shard, latest.earlier)
        all_delivered = latest.delivered == length
        may_be_within = all_delivered and sampling.runs_to_the_end and not sampling.has_stopped
        if may_be_within and sharding.others_have_more(
            loader, shard, latest.earlier, latest.delivered
        ):
            all_delivered = latest.finished = False
        # A trainer that counts its steps never asks for the batch after the last.
        latest.finished |= all_delivered and (latest.exhausted or not sampling.runs_to_the_end)
    is_over = latest is None or latest.finished or all_delivered
    return {
        "format": _FORMAT,
        "version": _VERSION,
        "rank": ranks.rank(),
        "job size": ranks.job_size(),
        "shape": {} if iterable else resizing.shape_of(loader, shard),
        "shard_seed": sampling.shard_seed,
        "random_states": randomness.capture(randomness.all_generators(samplers)),
        "samplers": sampler_state.capture(samplers, sampling.changing, with_containers=is_over),
        "all_delivered": all_delivered,
        "epoch": None if latest is None else _epoch_to_stored(latest),
    }


def _epoch_to_stored(latest: Progress) -> dict[str, object]:
    # The states inside are never changed, so a shallow copy is a snapshot.
    streams = latest.streams.to_stored() if latest.streams and latest.streams.places else None
    return {**vars(latest), "earlier": list(map(list, latest.earlier)), "streams": streams}


def _epoch_from_stored(stored: Mapping[str, Any]) -> Progress:
    fields = {name: value for name, value in stored.items() if name != "streams"}
    latest = Progress(**copy.deepcopy(fields))
    latest.earlier = tuple(Stretch(*stretch) for stretch in latest.earlier)
    if stored.get("streams") is not None:
        latest.streams = Streams.from_stored(stored["streams"])
    return latest


def load(
    loader: DataLoader[object],
    shard: Sharding | None,
    given: Mapping[str, object],
    strict: bool,
    trainer: TrainerPlace | None,
) -> Sampling:
    """Restores what `save` gave.

    Unless `strict`, a place that has lost its meaning gives a warning and a new epoch.
    """
    if not isinstance(given, Mapping) or given.get("format") != _FORMAT:
        raise StateDoesNotFit("state_dict is not the state of a torchdali.DataLoader")
    version = given.get("version")
    if type(version) is not int or not 1 <= version <= _VERSION:
        raise StateDoesNotFit(
            f"state_dict has format version {version!r}, and this torchdali reads versions up to "
            f"{_VERSION}; upgrade torchdali"
        )
    samplers = Samplers.of(loader)
    try:
        given = _from_version_1(given) if version == 1 else given
        given = _from_version_2(given) if version <= 2 else given
        state = cast(StoredState, given)  # Its values are checked below.
        latest = None if state["epoch"] is None else _epoch_from_stored(state["epoch"])
        same_rank = operator.index(state["rank"]) == ranks.rank()
        _check_values(samplers, latest, state)
    except _DAMAGE as error:
        raise StateDoesNotFit(f"state_dict is incomplete or damaged: {error!r}") from error

    if latest is not None and not latest.finished:
        if trainer is not None:
            _follow_trainer(latest, trainer)
        if not latest.finished:
            _check_resumable(loader, shard, latest, state, strict, trainer)
    elif latest and latest.streams and _misfit_of_streams(loader, latest.streams, state, strict):
        latest.streams = None
    if latest is not None and not same_rank:
        latest.first_checksum = latest.checksum = None  # They are of the other rank's batches.
    is_over = latest is None or latest.finished
    # Often only the first rank's state is stored, and its generators are not the other ranks'.
    if same_rank or shard is not None:
        lost = _restore_samplers(loader, shard, state, is_over)
    else:
        lost = _restore_from_other_rank(samplers, state, is_over)
    if same_rank or _ranks_draw_one_order(samplers, state):
        randomness.restore(randomness.common_generators(samplers), state["random_states"])
    if lost and latest is not None:
        warn(
            f"the order may differ from an unbroken run's: the state lacks {', '.join(lost)}. Give "
            "the sampler state_dict and load_state_dict methods, and store each rank's state."
        )
    if shard is not None:
        sharding.watch_set_epoch(samplers, only_zero=True)
    return Sampling(
        latest,
        state["shard_seed"],
        changing=set(state["samplers"]["changing"]),
        is_loaded=True,
        loaded_by_same_rank=same_rank,
        has_stopped=is_over,
    )


def _restore_samplers(
    loader: DataLoader[object], shard: Sharding | None, state: StoredState, is_over: bool
) -> list[str]:
    """Returns what could not be restored. Within an epoch, its replay does most of this."""
    samplers = Samplers.of(loader)
    own = state["samplers"]
    lost = list(own["lost"]) if is_over else []
    if is_over:
        if own["containers"] and state["shape"] not in ({}, resizing.shape_of(loader, shard)):
            # A list of the old indices would leave the new samples out.
            lost += [f"{key} for this loader's sizes" for key in own["containers"]]
            own = {**own, "containers": {}}
        sampler_state.restore(samplers, own)
        randomness.create_missing(samplers, state["random_states"])
    randomness.restore(randomness.own_generators(samplers), state["random_states"])
    return lost


def _restore_from_other_rank(samplers: Samplers, state: StoredState, is_over: bool) -> list[str]:
    counters = sampler_state.epoch_counters(state["samplers"])
    if is_over:
        sampler_state.restore(samplers, counters)
    has_more = set(state["samplers"]["changing"]) != set(counters["changing"])
    if has_more or randomness.own_generators(samplers):
        return [f"this rank's sampler, as it was written by rank {state['rank']}"]
    return []


def _ranks_draw_one_order(samplers: Samplers, state: StoredState) -> bool:
    """Lightning deals out a sampler that each rank runs, so ranks seeded alike must stay alike."""
    if all(type(sampler).__name__ != "DistributedSamplerWrapper" for sampler in samplers.chain):
        return False
    stored = torch.Generator()
    randomness.restore({"torch": stored}, state["random_states"])
    return stored.initial_seed() == torch.initial_seed()


def _from_version_1(state: Mapping[str, Any]) -> dict[str, object]:
    """Migrates version 1, which had no sampler state and only numpy's Mersenne Twister."""

    def flatten(states: Mapping[str, Any] | None) -> object:
        if states is None:
            return None
        kind, key, pos, has_gauss, gauss = states["numpy"]
        numpy = {"bit_generator": kind, "state": {"key": key, "pos": pos}}
        numpy |= {"has_gauss": has_gauss, "gauss": gauss}
        return to_plain({"python": states["python"], "numpy": numpy, **states["generators"]})

    epoch = state["epoch"]
    if epoch is not None:
        epoch = {
            **epoch,
            **{key: flatten(epoch[key]) for key in ("states_at_iter", "states_at_first")},
        }
    added = {"samplers": sampler_state.empty_state(), "all_delivered": False}
    return {**state, **added, "random_states": flatten(state["random_states"]), "epoch": epoch}


def _from_version_2(state: Mapping[str, Any]) -> dict[str, object]:
    """Migrates version 2, whose world size under `shard` ignored a DistributedSampler's."""
    shape = {**state["shape"], "block order": None} if state["shape"] else {}
    for key, value in state["samplers"]["scalars"].items():
        if shape.get("shard") and re.fullmatch(r"sampler \d+\.num_replicas", key):
            shape["world size"] = value
    return {**state, "shape": shape, "job size": 1}


def _check_values(samplers: Samplers, latest: Progress | None, state: StoredState) -> None:
    """Checks a state's values now, so that damage does not show in the middle of an epoch."""
    counts: list[object] = [0 if state["shard_seed"] is None else state["shard_seed"]]
    plain = [*state["shape"].values(), state["all_delivered"], state["job size"]]
    sizes = [state["shape"].get(name) for name in ("batch_size", "world size")]
    sizes = [size for size in sizes if size is not None]
    all_states, sampler_states = [state["random_states"]], [state["samplers"]]
    if latest is not None:
        counts += latest.number, latest.base_seed, latest.epochs_kept
        counts += latest.sampled, latest.delivered, *latest.states_at_call
        sizes += [size for stretch in latest.earlier for size in stretch]
        counts += latest.delivered - dealing.batches_in(latest.earlier), latest.group_rank or 0
        counts += [dealing.samples_in(latest.earlier)]
        plain += latest.first_checksum, latest.checksum, latest.dealt_checksum
        plain += latest.in_order, latest.finished, latest.exhausted
        plain += map(operator.index, latest.sampler_epochs.values())
        all_states += [found for found in (latest.states_at_iter, latest.states_at_first) if found]
        all_states += latest.states_at_call.values()
        sampler_states += [] if latest.samplers_at_iter is None else [latest.samplers_at_iter]
    wrong = [value for value in counts if not (isinstance(value, int) and 0 <= value < 2**63)]
    wrong += [value for value in sizes if not (isinstance(value, int) and 0 < value < 2**63)]
    wrong += [value for value in plain if not isinstance(value, int | str | None)]
    for found in sampler_states:
        keys = [*found["scalars"].keys(), *found["containers"].keys(), *found["changing"]]
        wrong += [key for key in keys if not (isinstance(key, str) and "." in key)]
        names = [*found["lost"], *found["state_dicts"].keys()]
        wrong += [name for name in names if not isinstance(name, str)]
        from_plain(found)
    if wrong:
        raise ValueError(f"it has the value {wrong[0]!r:.200}")
    if not {"python", "numpy", "torch"} <= state["random_states"].keys():
        raise ValueError("it lacks the state of a global generator")
    randomness.check_states(samplers, (dict(found.items()) for found in all_states))


def _follow_trainer(latest: Progress, trainer: TrainerPlace) -> None:
    """The trainer may have ended the epoch early, or have fetched a batch that it never used."""
    if trainer.epoch_is_over:
        latest.finished, latest.streams = True, None
    elif trainer.batches_done == latest.delivered - 1:
        latest.delivered -= 1
        latest.streams = latest.streams and latest.streams.before


def _check_resumable(
    loader: DataLoader[object],
    shard: Sharding | None,
    latest: Progress,
    state: StoredState,
    strict: bool,
    trainer: TrainerPlace | None,
) -> None:
    """Fits the epoch to this loader's sizes, or marks it as finished if it cannot go on."""
    streams, is_error = latest.streams, strict
    cause: str | None
    if isinstance(loader.dataset, IterableDataset):
        is_error = False  # Programs for the first release load any such state, and go on.
        if streams is None or not streams.places:
            cause = "an iterable dataset without state_dict cannot resume within one"
        else:
            cause = streams.problem or _misfit_of_streams(loader, streams, state, strict)
    elif streams is not None:
        cause = "the state is that of an iterable dataset"
    elif not latest.in_order:
        cause, is_error = "in_order=False cannot resume within one", False
    elif (cause := resizing.difference(state["shape"], resizing.shape_of(loader, shard))) is None:
        cause = resizing.changed_sampler(loader, state, ("world_size", "num_processes"))
    elif trainer is None and not state["all_delivered"]:  # A trainer counts the batches itself.
        cause = resizing.obstacle(loader, shard, latest, state)
        if cause is None:
            resizing.end_stretch(loader, shard, latest, state["shape"])
    if cause is None:
        return
    if is_error and not state["all_delivered"]:
        raise ValueError(
            f"cannot resume within an epoch: {cause}. Use the same, or a state from between two "
            "epochs."
        )
    if not state["all_delivered"]:
        warn(f"a new epoch will start: {cause}")
    latest.finished, latest.streams = True, None


def _misfit_of_streams(
    loader: DataLoader[object], streams: Streams, state: StoredState, strict: bool
) -> str | None:
    """An iterable dataset shards itself, so each worker of each rank has a place of its own."""
    for name, stored, now in (
        ("world size", state["job size"], ranks.job_size()),
        ("rank", state["rank"], ranks.rank()),
        ("num_workers", streams.workers, loader.num_workers),
    ):
        if stored != now:
            return f"the dataset is iterable, and {resizing.describe(name, stored, now)}"
    if not strict and ranks.job_size() > 1:
        return "the dataset is iterable, and a trainer stores only the first rank's state"
    return None
