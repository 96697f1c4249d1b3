"""Types of argument that several commands take."""

from collections.abc import Callable
from typing import Any


def positive(kind: type) -> Callable[[str], Any]:
    def positive_number(text: str) -> Any:
        if not 0 < kind(text) < float("inf"):
            raise ValueError(text)
        return kind(text)

    return positive_number
