"""What a loader has done, and how."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, Literal

Route = Literal["compiled", "traced", "stock"]


@dataclass(frozen=True, kw_only=True)
class Report:
    """A snapshot from :meth:`DataLoader.report`. Counts cover the life of the loader."""

    #: How the latest epoch was loaded or, before the first, how it would be.
    route: Route
    #: What prevented acceleration; empty if nothing did.
    reasons: list[str]
    #: Arguments that have no effect on this route.
    notes: list[str]
    #: Samples delivered.
    samples: int
    #: Delivered images that torchdali passed to Pillow, being beyond its own decoder.
    pillow_decoded: int
    #: Time that the caller spent inside ``next()``.
    wait_seconds: float

    def __str__(self) -> str:
        lines = [
            ("route", self.route),
            *(("reason", reason) for reason in self.reasons),
            *(("note", note) for note in self.notes),
            ("samples", f"{self.samples:,}"),
            ("pillow_decoded", f"{self.pillow_decoded:,}"),
            ("wait_seconds", f"{self.wait_seconds:.3f}"),
        ]
        return "\n".join(f"{name + ':':16}{value}" for name, value in lines)


@dataclass
class Ledger:
    """What a loader's iterators write to. It outlives each of them."""

    samples: int = 0
    pillow_decoded: int = 0
    wait_seconds: float = 0.0
    # Prefetchers such as timm's read a batch on a side stream and drop it. Holding it for two more
    # calls keeps its memory from being reused until their main stream has waited for that read.
    recent_batches: deque[Any] = field(default_factory=lambda: deque(maxlen=2))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "recent_batches": deque(maxlen=2)}
