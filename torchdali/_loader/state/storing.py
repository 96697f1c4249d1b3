"""The stored form of a loader's progress.

Version 2 is the dictionary that `save` builds, with the fields of Progress and SamplerState. A
change to any of them needs a new version, and a migration from every released one.
"""

import copy
import dataclasses
import operator
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from torchdali._compat.lightning import TrainerPlace
from torchdali._loader.state import randomness, ranks, sampler_state, sharding
from torchdali._loader.state.plain_data import from_plain, to_plain
from torchdali._loader.state.progress import Progress
from torchdali._loader.state.sampler_state import SamplerState
from torchdali._loader.state.samplers import Samplers, length_of
from torchdali._loader.state.sampling import Sampling
from torchdali._loader.state.sharding import ShardMode
from torchdali._loader.warning import warn

_FORMAT = "torchdali.DataLoader"
_VERSION = 2
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RuntimeError)


class StateDoesNotFit(ValueError):
    """The state is another class's, a later version's, or damaged."""


def _shape(loader: DataLoader[object], shard: ShardMode | None) -> dict[str, object]:
    """What must stay the same for a place within an epoch to keep its meaning."""

    def first(name: str) -> int | None:
        values = (getattr(sampler, name, None) for sampler in Samplers.of(loader).chain)
        return next((int(value) for value in values if isinstance(value, Integral) and value), None)

    return {
        "dataset length": length_of(loader.dataset),
        "batch_size": first("batch_size"),
        "shard": shard,
        "world size": ranks.world_size() if shard else first("num_replicas"),
    }


def save(loader: DataLoader[object], shard: ShardMode | None, sampling: Sampling) -> dict[str, Any]:
    latest, samplers = sampling.latest, Samplers.of(loader)
    iterable = isinstance(loader.dataset, IterableDataset)
    all_delivered = False
    if latest is not None:
        latest = dataclasses.replace(latest, states_at_call=dict(latest.states_at_call))
        source = loader._index_sampler if shard is None else sharding.Shard(loader, shard)
        all_delivered = not iterable and latest.delivered == length_of(source)
        # A trainer that counts its steps never asks for the batch after the last.
        latest.finished |= all_delivered and (latest.exhausted or not sampling.runs_to_the_end)
    is_over = latest is None or latest.finished or all_delivered
    return {
        "format": _FORMAT,
        "version": _VERSION,
        "rank": ranks.rank(),
        "shape": {} if iterable else _shape(loader, shard),
        "shard_seed": sampling.shard_seed,
        "random_states": randomness.capture(randomness.all_generators(samplers)),
        "samplers": sampler_state.capture(samplers, sampling.changing, with_containers=is_over),
        "all_delivered": all_delivered,
        # The states inside are never changed, so a shallow copy is a snapshot.
        "epoch": None if latest is None else vars(latest),
    }


def load(
    loader: DataLoader[object],
    shard: ShardMode | None,
    state: Mapping[str, Any],
    strict: bool,
    trainer: TrainerPlace | None,
) -> Sampling:
    """Unless `strict`, a place that has lost its meaning gives a warning and a new epoch."""
    if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
        raise StateDoesNotFit("state_dict is not the state of a torchdali.DataLoader")
    version = state.get("version")
    if type(version) is not int or not 1 <= version <= _VERSION:
        raise StateDoesNotFit(
            f"state_dict has format version {version!r}, and this torchdali reads versions up to "
            f"{_VERSION}; upgrade torchdali"
        )
    samplers = Samplers.of(loader)
    try:
        state = _from_version_1(state) if version == 1 else state
        latest = None if state["epoch"] is None else Progress(**copy.deepcopy(state["epoch"]))
        same_rank = operator.index(state["rank"]) == ranks.rank()
        _check_values(samplers, latest, state)
    except _DAMAGE as error:
        raise StateDoesNotFit(f"state_dict is incomplete or damaged: {error!r}") from error

    if latest is not None and not latest.finished:
        if trainer is not None:
            _follow_trainer(latest, trainer)
        if not latest.finished:
            _check_resumable(loader, shard, latest, state, strict)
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
    )


def _restore_samplers(
    loader: DataLoader[object], shard: ShardMode | None, state: Mapping[str, Any], is_over: bool
) -> list[str]:
    """Returns what could not be restored. Within an epoch, its replay does most of this."""
    samplers = Samplers.of(loader)
    own: SamplerState = state["samplers"]
    lost = list(own["lost"]) if is_over else []
    if is_over:
        if own["containers"] and state["shape"] not in ({}, _shape(loader, shard)):
            # A list of the old indices would leave the new samples out.
            lost += [f"{key} for this loader's sizes" for key in own["containers"]]
            own = {**own, "containers": {}}
        sampler_state.restore(samplers, own)
        randomness.create_missing(samplers, state["random_states"])
    randomness.restore(randomness.own_generators(samplers), state["random_states"])
    return lost


def _restore_from_other_rank(
    samplers: Samplers, state: Mapping[str, Any], is_over: bool
) -> list[str]:
    counters = sampler_state.epoch_counters(state["samplers"])
    if is_over:
        sampler_state.restore(samplers, counters)
    has_more = set(state["samplers"]["changing"]) != set(counters["changing"])
    if has_more or randomness.own_generators(samplers):
        return [f"this rank's sampler, as it was written by rank {state['rank']}"]
    return []


def _ranks_draw_one_order(samplers: Samplers, state: Mapping[str, Any]) -> bool:
    """Lightning deals out a sampler that each rank runs, so ranks seeded alike must stay alike."""
    if all(type(sampler).__name__ != "DistributedSamplerWrapper" for sampler in samplers.chain):
        return False
    stored = torch.Generator()
    randomness.restore({"torch": stored}, state["random_states"])
    return stored.initial_seed() == torch.initial_seed()


def _from_version_1(state: Mapping[str, Any]) -> dict[str, Any]:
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


def _check_values(samplers: Samplers, latest: Progress | None, state: Mapping[str, Any]) -> None:
    """Now, so that damage does not show in the middle of an epoch."""
    counts = [0 if state["shard_seed"] is None else state["shard_seed"]]
    plain = [*state["shape"].values(), state["all_delivered"]]
    all_states, sampler_states = [state["random_states"]], [state["samplers"]]
    if latest is not None:
        counts += latest.number, latest.base_seed, latest.epochs_kept
        counts += latest.sampled, latest.delivered, *latest.states_at_call
        plain += latest.first_checksum, latest.checksum
        plain += latest.in_order, latest.finished, latest.exhausted
        plain += map(operator.index, latest.sampler_epochs.values())
        all_states += [found for found in (latest.states_at_iter, latest.states_at_first) if found]
        all_states += latest.states_at_call.values()
        sampler_states += [] if latest.samplers_at_iter is None else [latest.samplers_at_iter]
    wrong = [value for value in counts if not (isinstance(value, int) and 0 <= value < 2**63)]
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
        latest.finished = True
    elif trainer.batches_done == latest.delivered - 1:
        latest.delivered -= 1


def _check_resumable(
    loader: DataLoader[object],
    shard: ShardMode | None,
    latest: Progress,
    state: Mapping[str, Any],
    strict: bool,
) -> None:
    """Marks the epoch as finished if it cannot go on."""
    if isinstance(loader.dataset, IterableDataset):
        cause = "an iterable dataset cannot resume within one"
    elif not latest.in_order:
        cause = "in_order=False cannot resume within one"
    else:
        stored, shape = state["shape"], _shape(loader, shard)
        name = next((name for name, value in shape.items() if stored.get(name) != value), None)
        if name is None:
            return
        cause = f"the state's {name} is {stored.get(name)!r}, and this loader's is {shape[name]!r}"
        if strict and not state["all_delivered"]:
            raise ValueError(
                f"cannot resume within an epoch: {cause}. Use the same, or a state from between "
                "two epochs."
            )
    if not state["all_delivered"]:
        warn(f"a new epoch will start: {cause}")
    latest.finished = True
