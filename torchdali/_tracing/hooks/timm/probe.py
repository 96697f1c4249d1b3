"""Compares our form of a function with the installed timm's, from the same seed."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

_Function = TypeVar("_Function")


def have_same_outcome(
    trial: Callable[[_Function], object], first: _Function, second: _Function
) -> bool:
    """Whether the trial gives the same with both functions. numpy's generator is left as it was."""

    def outcome(function: _Function) -> object:
        np.random.seed(0)
        return trial(function)

    before = np.random.get_state()
    try:
        return outcome(first) == outcome(second)
    except Exception:
        return False
    finally:
        np.random.set_state(before)
