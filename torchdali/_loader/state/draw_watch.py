"""Sees which generators a sampler draws from. This runs for every batch, on the training thread."""

import ctypes
import random

import numpy as np
import torch
from numpy.random import mtrand

from torchdali._loader.state import randomness
from torchdali._loader.state.plain_data import to_plain
from torchdali._loader.state.randomness import Generator, Generators, States

_TWISTER_WORDS = 624  # Its position follows them.


class DrawWatch:
    def __init__(self, generators: Generators) -> None:
        self._generators = list(generators.items())
        self._before: list[object] = []
        self._left_at: dict[str, object] = {}  # Each generator's glance after the sampler's draw.
        self._in_use: list[tuple[str, Generator]] = []
        self._states: dict[str, object] = {}

    def start(self) -> None:
        self._before = [_glance(generator) for _, generator in self._generators]
        # A glance lacks the normal variate that numpy may hold, so those in use are read whole.
        self._states = {name: randomness.read(generator) for name, generator in self._in_use}

    def stop(self, with_states: bool) -> States:
        """The states at `start` of the generators that were used, and by others before that."""
        found: States = {}
        self._in_use = []
        for (name, generator), before in zip(self._generators, self._before, strict=True):
            after = _glance(generator)
            if after == before:
                continue
            if with_states and before != self._left_at.get(name):
                state = self._states.get(name) or _state_from(before)
                found[name] = to_plain(state)
            self._left_at[name] = after
            if isinstance(after, _Twister):
                self._in_use.append((name, generator))
        return found


class _Twister(bytes):
    """The memory of numpy's Mersenne Twister, which is far quicker to read than its state."""


class _Dictionary(tuple[object, ...]):
    """Any other state of numpy's, in a form that `==` compares."""

    state: object


def _glance(generator: Generator) -> object:
    if generator is random or isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy().tobytes()
    if generator is np.random and type(bits := mtrand.get_bit_generator()) is np.random.MT19937:
        return _Twister(ctypes.string_at(bits.ctypes.state_address, 4 * (_TWISTER_WORDS + 1)))
    state = randomness.read(generator)
    glance = _Dictionary([randomness.comparable(state)])
    glance.state = state
    return glance


def _state_from(glance: object) -> object:
    if isinstance(glance, _Dictionary):
        return glance.state
    if isinstance(glance, _Twister):
        words = np.frombuffer(glance, np.uint32)
        state = {"key": words[:_TWISTER_WORDS], "pos": int(words[_TWISTER_WORDS])}
        return {"bit_generator": "MT19937", "state": state, "has_gauss": 0, "gauss": 0.0}
    if isinstance(glance, bytes):
        return torch.frombuffer(bytearray(glance), dtype=torch.uint8)
    return glance
