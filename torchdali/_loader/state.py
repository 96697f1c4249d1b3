"""The stored form of a loader's progress.

Version 1 is the dictionary that `save` builds, with the fields of Progress. A change to either
needs a new version, and a migration in `load` from every released one.
"""

import copy
import dataclasses
import operator
import warnings
from collections.abc import Mapping, Sized
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from torchdali._loader import randomness, ranks
from torchdali._loader.sampling import Progress, Sampling
from torchdali._loader.sharding import ShardMode

_FORMAT = "torchdali.DataLoader"
_VERSION = 1


def _shape(loader: DataLoader[Any], shard: ShardMode | None) -> dict[str, Any]:
    """What must stay the same for a place within an epoch to keep its meaning."""
    sizes = (getattr(sampler, "batch_size", None) for sampler in randomness.samplers_of(loader))
    replicas = (
        getattr(sampler, "num_replicas", None) for sampler in randomness.samplers_of(loader)
    )
    return {
        "dataset length": len(loader.dataset) if isinstance(loader.dataset, Sized) else None,
        "batch_size": next((int(size) for size in sizes if size), None),
        "shard": shard,
        "world size": ranks.world_size() if shard else next((int(n) for n in replicas if n), None),
    }


def _length(loader: DataLoader[Any]) -> int | None:
    try:
        return len(loader)
    except (TypeError, NotImplementedError):
        return None


def save(loader: DataLoader[Any], shard: ShardMode | None, sampling: Sampling) -> dict[str, Any]:
    latest = sampling.latest
    iterable = isinstance(loader.dataset, IterableDataset)
    # A trainer that counts its steps never asks for the batch after the last.
    if latest is not None and not iterable and latest.delivered == _length(loader):
        latest = dataclasses.replace(latest, finished=True)
    return {
        "format": _FORMAT,
        "version": _VERSION,
        "rank": ranks.rank(),
        "shape": {} if iterable else _shape(loader, shard),
        "shard_seed": sampling.shard_seed,
        "random_states": randomness.capture(loader),
        # The states inside are never changed, so a shallow copy is a snapshot.
        "epoch": None if latest is None else dict(vars(latest)),
    }


def load(loader: DataLoader[Any], shard: ShardMode | None, state: Mapping[str, Any]) -> Sampling:
    if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
        raise ValueError("state_dict is not the state of a torchdali.DataLoader")
    if not isinstance(state.get("version"), int) or state["version"] != _VERSION:
        raise ValueError(
            f"state_dict has format version {state.get('version')!r}, and this torchdali reads "
            f"version {_VERSION}; upgrade torchdali"
        )
    try:
        latest = None if state["epoch"] is None else Progress(**copy.deepcopy(state["epoch"]))
        same_rank = operator.index(state["rank"]) == ranks.rank()
        shape, shard_seed, states = state["shape"], state["shard_seed"], state["random_states"]
        _check_values(loader, latest, shape, shard_seed, states)
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
        RuntimeError,
    ) as error:
        raise ValueError(f"state_dict is incomplete or damaged: {error!r}") from error

    if latest is not None and not latest.finished:
        latest = _check_resumable(loader, shard, latest, shape)
    # Often only the first rank's state is stored, and its generators are not the other ranks'.
    if same_rank:
        randomness.restore(loader, states)
    return Sampling(latest, shard_seed, None if latest is None else latest.delivered, same_rank)


def _check_values(
    loader: DataLoader[Any], latest: Progress | None, shape: Any, shard_seed: Any, states: Any
) -> None:
    """Now, so that damage does not show in the middle of an epoch."""
    counts, all_states = [0 if shard_seed is None else shard_seed], [states]
    plain = list(shape.values())
    if latest is not None:
        counts += latest.number, latest.base_seed, latest.epochs_kept
        counts += latest.sampled, latest.delivered
        plain += latest.first_checksum, latest.in_order, latest.finished
        plain += map(operator.index, latest.sampler_epochs.values())
        all_states += filter(None, (latest.states_at_iter, latest.states_at_first))
    wrong = [value for value in counts if not (isinstance(value, int) and 0 <= value < 2**63)]
    wrong += [value for value in plain if not isinstance(value, int | str | None)]
    if wrong:
        raise ValueError(f"it has the value {wrong[0]!r:.200}")
    with randomness.preserved(loader):
        for found in all_states:
            # numpy would read memory at any place that it is given.
            if not 0 <= found["numpy"][2] <= len(found["numpy"][1]) == 624:
                raise ValueError("it has no state of numpy's generator")
            randomness.restore(loader, found)


def _check_resumable(
    loader: DataLoader[Any], shard: ShardMode | None, latest: Progress, stored: Mapping[str, Any]
) -> Progress:
    if isinstance(loader.dataset, IterableDataset) or not latest.in_order:
        cause = "in_order=False" if not latest.in_order else "an iterable dataset"
        warnings.warn(f"a new epoch will start: {cause} cannot resume within one", stacklevel=4)
        return dataclasses.replace(latest, finished=True)
    for name, value in _shape(loader, shard).items():
        if stored.get(name) != value:
            raise ValueError(
                f"cannot resume within an epoch: the state's {name} is {stored.get(name)!r}, and "
                f"this loader's is {value!r}. Use the same, or a state from between two epochs."
            )
    return latest
