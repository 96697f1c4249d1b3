"""What a tracing thread knows of the batch in the making."""

import os
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

_OUR_FOLDER = os.path.dirname(__file__)
_RELAYS = "torch._tensor", "torch.overrides", "numpy."  # Modules that only pass a call on.
_PUBLIC_NAMES = {"__array_interface__": "numpy.asarray or numpy.array"}


@dataclass
class Tally:
    opened: int = 0  # Calls of Image.open that gave an image.
    pillow_decoded: int = 0
    forced: Counter[str] = field(default_factory=Counter)  # By call.
    undeferred: Counter[str] = field(default_factory=Counter)  # By kind of file.


class Tracer:
    def __init__(self) -> None:
        self.started_ns = time.time_ns()
        self.has_deferred = False
        self.begin_batch()

    def begin_batch(self) -> None:
        self.tally = Tally()
        self.collating = False
        self.tape: Any = None
        self.held_bytes = 0
        self.masks: dict[int, str] = {}  # The formats of opened images that look like masks, by id.
        # Several views of one file, forced in turn, share a decode.
        self.last_decoded: tuple[Any, Any] = (None, None)


class _State(threading.local):
    tracer: Tracer | None = None


state = _State()


def note_forcing(operation: str | None = None) -> None:
    """Counts the call that needs pixels. By default that is the Pillow function on the stack."""
    if state.tracer is None:
        return
    frame: FrameType | None = sys._getframe(1)
    pillow_call = "reading the pixels"
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        name = f"{module}.{getattr(frame.f_code, 'co_qualname', frame.f_code.co_name)}"
        if module.startswith("PIL."):
            pillow_call = _PUBLIC_NAMES.get(frame.f_code.co_name, name)
        elif not (frame.f_code.co_filename.startswith(_OUR_FOLDER) or module.startswith(_RELAYS)):
            break
        frame = frame.f_back
    state.tracer.tally.forced[f"{operation or pillow_call} in {name}"] += 1


def note_delivery_of(what: str) -> None:
    if state.tracer is not None:
        state.tracer.tally.forced[f"a batch that holds {what}"] += 1
