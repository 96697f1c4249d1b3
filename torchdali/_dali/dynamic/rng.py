"""Random state. Each call of a random operator takes the next key of a generator."""

import operator
import os
import re
import secrets
import threading

import numpy as np

from torchdali._dali.ops.producers import RandomKey

_STATE = re.compile(r"torchdali\.RNG/1:(\d{1,19}):(\d{1,18})")


class RNG:
    """A seed and a count of draws. Without a seed or a state, its seed is random."""

    def __init__(self, seed: int | None = None, state: str | None = None) -> None:
        if seed is not None and state is not None:
            raise ValueError("seed and state exclude each other")
        self.seed = secrets.randbits(63) if seed is None else seed
        if state is not None:
            self.state = state

    @property
    def seed(self) -> int:
        """Setting it starts the generator anew."""
        return self._seed

    @seed.setter
    def seed(self, value: int) -> None:
        self._seed, self._draws = operator.index(value) % 2**63, 0

    @property
    def state(self) -> str:
        """The state, as text. It can be set."""
        return f"torchdali.RNG/1:{self._seed}:{self._draws}"

    @state.setter
    def state(self, value: str) -> None:
        if not (match := _STATE.fullmatch(str(value))):
            raise ValueError(
                f"{value!r:.200} is not the state of an RNG of this torchdali; "
                "DALI's own states cannot be read"
            )
        self._seed, self._draws = map(int, match.groups())

    def get_state(self, *, cuda_stream: object = None) -> str:
        """The state, as text. It is on the host, so it needs no stream."""
        return self.state

    def set_state(self, value: str) -> None:
        """Goes back to a state."""
        self.state = value

    def advance(self, n: int) -> None:
        """Skips `n` draws."""
        if n < 0:
            raise ValueError(f"n must not be negative, got {n}")
        self._draws += operator.index(n)

    def clone(self) -> "RNG":
        """A generator that gives the same from here on."""
        return RNG(state=self.state)

    def _next_key(self) -> RandomKey:
        self._draws += 1
        return self._seed, self._draws - 1

    def __call__(self) -> int:
        """Draws 32 random bits."""
        return int(np.random.SeedSequence(self._next_key()).generate_state(1)[0])

    def __repr__(self) -> str:
        return f"RNG(state={self.state!r})"


class _Default(threading.local):
    def __init__(self) -> None:
        self.rng = RNG()
        self.random_seed = self.rng.seed

    def reseed_after_fork(self) -> None:
        """Unless the user has set a seed, draws a new one, so that a loader's workers differ."""
        if self.rng.seed == self.random_seed:
            self.rng.seed = self.random_seed = RNG().seed


_default = _Default()
os.register_at_fork(after_in_child=_default.reseed_after_fork)


def get_default_rng() -> RNG:
    """This thread's generator, for calls that are given no ``rng``."""
    return _default.rng


def set_seed(seed: int) -> None:
    """Seeds this thread's generator."""
    _default.rng.seed = seed
