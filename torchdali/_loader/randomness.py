"""Everything that a sampler's order may depend on, as data that loads with weights_only=True."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

States = dict[str, Any]


def mix(*numbers: int) -> int:
    """A seed that changes wholly with each of the numbers."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0]) >> 1


def samplers_of(loader: DataLoader[Any]) -> list[Any]:
    """The sampler that the loader iterates, and those that it wraps."""
    found = [loader.sampler if loader.batch_sampler is None else loader.batch_sampler]
    for sampler in found:
        for name in ("batch_sampler", "sampler"):
            inner = getattr(sampler, name, None)
            if inner is not None and all(inner is not known for known in found):
                found.append(inner)
    return found


def _generators(loader: DataLoader[Any]) -> dict[str, torch.Generator]:
    owners = {f"sampler {depth}": sampler for depth, sampler in enumerate(samplers_of(loader))}
    found = {"torch": torch.default_generator}
    for name, owner in {"loader": loader, **owners}.items():
        if isinstance(generator := getattr(owner, "generator", None), torch.Generator):
            found[name] = generator
    return found


def capture(loader: DataLoader[Any]) -> States:
    legacy: Any = np.random.get_state()
    return {
        "python": random.getstate(),
        "numpy": (legacy[0], legacy[1].tolist(), *legacy[2:]),
        "generators": {name: found.get_state() for name, found in _generators(loader).items()},
    }


def fingerprint() -> Any:
    """Changes with any draw from torch's, Python's or numpy's global generator."""
    legacy: Any = np.random.get_state()
    of_torch = torch.get_rng_state().numpy().tobytes()
    return of_torch, random.getstate(), legacy[1].tobytes(), legacy[2:]


def restore(loader: DataLoader[Any], states: States) -> None:
    version, words, gauss = states["python"]
    random.setstate((version, tuple(words), gauss))
    np.random.set_state(tuple(states["numpy"]))
    for name, generator in _generators(loader).items():
        if name in states["generators"]:
            generator.set_state(states["generators"][name].cpu())


def seed_all(loader: DataLoader[Any], seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for generator in _generators(loader).values():
        generator.manual_seed(seed)


@contextlib.contextmanager
def preserved(loader: DataLoader[Any]) -> Iterator[None]:
    states = capture(loader)
    try:
        yield
    finally:
        restore(loader, states)


def sampler_epochs(loader: DataLoader[Any]) -> dict[int, int]:
    """What set_epoch has set, by the sampler's place in samplers_of."""
    return {
        depth: sampler.epoch
        for depth, sampler in enumerate(samplers_of(loader))
        if hasattr(sampler, "set_epoch") and type(getattr(sampler, "epoch", None)) is int
    }


@contextlib.contextmanager
def at_sampler_epochs(loader: DataLoader[Any], epochs: dict[int, int]) -> Iterator[None]:
    samplers, before = samplers_of(loader), sampler_epochs(loader)
    for depth in before:
        samplers[depth].set_epoch(epochs.get(depth, before[depth]))
    try:
        yield
    finally:
        for depth, epoch in before.items():
            samplers[depth].set_epoch(epoch)
