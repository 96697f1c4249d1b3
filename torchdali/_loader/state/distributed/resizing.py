"""Decides whether a stored epoch can go on in a loader of other sizes, and notes the change."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from torch.utils.data import DataLoader, DistributedSampler

from torchdali._loader.state import sampler_state
from torchdali._loader.state.distributed import dealing
from torchdali._loader.state.distributed.dealing import Batching, SelfDealing, Stretch
from torchdali._loader.state.distributed.groups import Sharding
from torchdali._loader.state.progress import MOST_NOTED_DRAWS, Progress, checksum_of
from torchdali._loader.state.samplers import Samplers, length_of
from torchdali._loader.state.stored import StoredState

_FREE = ("batch_size", "world size")
# A sampler with one of these attributes builds its order for that size.
_SIZES = ("batch_size", "num_replicas", "world_size", "num_processes", "num_shards")


def shape_of(loader: DataLoader[object], sharding: Sharding | None) -> dict[str, object]:
    """What gives a place within an epoch its meaning. This is stored."""
    chain = Samplers.of(loader).chain

    def first(name: str) -> int | None:
        values = (getattr(sampler, name, None) for sampler in chain)
        return next((int(value) for value in values if isinstance(value, Integral) and value), None)

    fingerprints = [sampler.fingerprint for sampler in chain if isinstance(sampler, SelfDealing)]
    return {
        "dataset length": length_of(loader.dataset),
        "batch_size": first("batch_size"),
        "shard": sharding and sharding.mode,
        "world size": first("num_replicas") or (sharding and sharding.world_size),
        "block order": checksum_of(fingerprints) if fingerprints else None,
    }


def difference(stored: Mapping[str, object], shape: Mapping[str, object]) -> str | None:
    """Names a size that has changed; one that must not, if there is any."""
    names = sorted(
        (name for name in shape if stored.get(name) != shape[name]), key=_FREE.__contains__
    )
    if not names:
        return None
    return describe(names[0], stored.get(names[0]), shape[names[0]])


def describe(name: str, old: object, new: object) -> str:
    return f"the state's {name} is {old!r}, and this loader's is {new!r}"


def obstacle(
    loader: DataLoader[object],
    sharding: Sharding | None,
    latest: Progress,
    state: StoredState,
) -> str | None:
    """Why the rest of the epoch cannot be dealt anew, for a state of other sizes."""
    stored, shape = state["shape"], shape_of(loader, sharding)
    changed = [name for name in shape if stored.get(name) != shape[name]]
    if any(name not in _FREE or None in (stored.get(name), shape[name]) for name in changed):
        return difference(stored, shape)
    batching, samplers = Batching(loader), Samplers.of(loader)
    is_torchs = dealing.deals_like_torch(batching.sampler)
    deals_itself = next((s for s in samplers.chain if hasattr(s, "num_replicas")), None)
    if "batch_size" in changed and not batching.is_torchs:
        name = type(batching.sampler).__name__
        return f"{difference(stored, shape)}, and {name} makes its own batches"
    if deals_itself is not None and not is_torchs and (sharding or "world size" in changed):
        # It may also be a plain one, inside a sampler of the user's.
        owner = batching.sampler if type(deals_itself) is DistributedSampler else deals_itself
        return f"{difference(stored, shape)}, and {type(owner).__name__} deals in its own way"
    if len(latest.states_at_call) >= MOST_NOTED_DRAWS:
        return f"{difference(stored, shape)}, and the sampler has drawn too often to be replayed"
    return changed_sampler(loader, state, ("seed", "shuffle") if is_torchs else _SIZES)


def changed_sampler(
    loader: DataLoader[object], state: StoredState, names: tuple[str, ...]
) -> str | None:
    """Names one of the samplers' attributes that has another value than in the state."""
    parts, stored = Samplers.of(loader).parts(), state["samplers"]
    if Batching(loader).is_torchs:
        del parts["sampler 0"]
    for key, value in sampler_state.attributes(parts).items():
        path, name = key.rsplit(".", 1)
        old = stored["scalars"].get(key)
        is_fixed = name in names and key not in stored["changing"]
        if is_fixed and isinstance(old, int) and isinstance(value, Integral) and old != value:
            return describe(f"{type(parts[path]).__name__}.{name}", old, value)
    return None


def end_stretch(
    loader: DataLoader[object],
    sharding: Sharding | None,
    latest: Progress,
    stored: Mapping[str, Any],
) -> None:
    """Closes the part of the epoch that ran with the stored sizes."""
    batching = Batching(loader)
    is_dealt = sharding is not None or dealing.deals_like_torch(batching.sampler)
    if batches := latest.delivered - dealing.batches_in(latest.earlier):
        world_size = stored["world size"] if is_dealt else 1
        batch_size = stored["batch_size"] if batching.is_torchs else 1
        latest.earlier = (*latest.earlier, Stretch(world_size, batch_size, batches))
    # What was sampled ahead is cut anew. The first call may have drawn the order, so it stays.
    latest.sampled = max(latest.delivered, min(latest.sampled, 1))
    latest.states_at_call = {
        call: states for call, states in latest.states_at_call.items() if call < latest.sampled
    }
    latest.exhausted, latest.checksum = False, None
    if is_dealt or not latest.delivered:
        latest.first_checksum = None
    count = dealing.samples_in_epoch(batching)
    latest.finished = count is not None and dealing.samples_in(latest.earlier) >= count
