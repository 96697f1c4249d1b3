"""Operators with a place in their data. They draw in order, on the caller's thread."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from torchdali._dali.ops.external import Given

RandomKey = tuple[int, int]  # A seed and a counter, which decide all that an operator draws.


class Setup(NamedTuple):
    batch_size: int
    seed: int
    fed: "deque[Given]"  # What feed_input has given for this operator.
    py_num_workers: int
    py_start_method: str
    py_callback_pickler: object


class Drawn(NamedTuple):
    samples: int
    load: Callable[[], Any]  # Gives the outputs, on the iteration's thread.
    # The same in two calls, of which the first needs no context and hardly any Python.
    prepare: Callable[[], tuple[Callable[[], None], Callable[[], object]]] | None = None
    is_on_gpu: bool = False  # Its data is, so that `load` waits for nothing.


class Producer:
    def start(self, setup: Setup) -> None:
        raise NotImplementedError

    def is_starved(self) -> bool:
        return False

    def draw(self) -> Drawn:
        """May raise StopIteration."""
        raise NotImplementedError

    def reset(self) -> None:
        """Begins the next epoch, after a StopIteration."""

    def state(self) -> list[int] | None:
        """Returns the producer's position, or None if that cannot be stored."""
        raise NotImplementedError

    def restore(self, state: list[int]) -> None:
        raise NotImplementedError
