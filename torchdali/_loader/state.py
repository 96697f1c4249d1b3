"""The stored form of a loader's progress.

Version 1 is the dictionary that `save` builds, with the fields of Progress. A change to either
needs a new version, and a migration in `load` from every released one.
"""

import copy
import dataclasses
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
    if state.get("version") != _VERSION:
        raise ValueError(
            f"state_dict has format version {state.get('version')!r}, and this torchdali reads "
            f"version {_VERSION}; upgrade torchdali"
        )
    try:
        latest = None if state["epoch"] is None else Progress(**copy.deepcopy(state["epoch"]))
        same_rank = state["rank"] == ranks.rank()
        shape, shard_seed, states = state["shape"], state["shard_seed"], state["random_states"]
    except (KeyError, TypeError) as error:
        raise ValueError(f"state_dict is incomplete or damaged: {error!r}") from error

    if latest is not None and not latest.finished:
        latest = _check_resumable(loader, shard, latest, shape)
    # Often only the first rank's state is stored, and its generators are not the other ranks'.
    if same_rank:
        randomness.restore(loader, states)
    return Sampling(latest, shard_seed, None if latest is None else latest.delivered, same_rank)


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
