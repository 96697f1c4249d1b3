"""What a tracing thread knows of the batch in the making."""

import os
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING

import torch
from PIL import Image

from torchdali._compat import modules
from torchdali._tracing.hooks import patching
from torchdali._tracing.hooks.counting import OpenCounter, running_counter
from torchdali._tracing.pausing import Pause
from torchdali._tracing.proxies import keeping
from torchdali._tracing.reasons import READS_IMAGE, READS_IMAGE_UNSEEN, blame, name_of, transform_at

if TYPE_CHECKING:
    from torchdali._tracing.hooks.pillow.other_files import OpenedFile

_OUR_FOLDER = os.path.dirname(__file__)
# Modules that only pass a call on.
_RELAYS = modules.TORCH_TENSOR, "torch.overrides", "numpy."
_LIBRARY_RELAYS = *_RELAYS, "torch.", "torchvision.tv_tensors", "PIL.", "torchdali._tracing."
_CLOSE_LOOKS = 256


@dataclass
class Tally:
    opened: int = 0  # Images that were opened by a call that can defer them.
    deferred: int = 0  # Those that were deferred.
    forced_files: int = 0  # Deferred files that were decoded in the worker after all.
    pillow_decoded: int = 0
    forced: Counter[str] = field(default_factory=Counter)  # By call.
    # The same events, by the argument at fault and the transform, where these are known.
    causes: Counter[str] = field(default_factory=Counter)
    undeferred: Counter[str] = field(default_factory=Counter)  # By kind of file.
    left_frames: Counter[str] = field(default_factory=Counter)  # By "<library>, since <reason>".
    libraries: Counter[str] = field(default_factory=Counter)  # Opened images, by library.
    inexact: Counter[str] = field(default_factory=Counter)  # By operation.
    was_paused: bool = False
    has_checked_arrays: bool = False
    array_difference: str | None = None  # What that check found.

    @property
    def images(self) -> int:
        """Every image that the dataset opened, with any library."""
        return self.libraries.total()

    def count_undeferred(self, kind: str, count: int = 1, is_mask: bool = False) -> None:
        """Counts files that a decoder has made real at once. Masks are quick, and so no loss."""
        self.opened += count
        self.undeferred[kind] += count
        self.pillow_decoded += 0 if is_mask else count


class Tracer(OpenCounter):
    def __init__(self, trace_arrays: bool = False, exact: bool = False) -> None:
        super().__init__()
        self.trace_arrays = trace_arrays
        self.exact = exact
        self._pause = Pause()
        self.started_ns = time.time_ns()
        self.has_deferred = False
        # A tracer is made in the main process, where the engine runs.
        self.engine_pixel_limit = Image.MAX_IMAGE_PIXELS
        self._made_batch = False
        self._surveyed_in = os.getpid()
        self._module_count = self._close_looks = 0
        self._has_looked = False  # In this batch.
        # Several views of one file, forced in turn, share a decode.
        self.last_decoded: tuple[object, Image.Image | None] = (None, None)
        self.last_replayed: tuple[object, torch.Tensor] | None = None  # A recording's bytes.
        patching.look_for_replacements()
        self._clear()

    def start(self) -> None:
        if self._surveyed_in != os.getpid():  # A worker_init_fn may have run since.
            self._surveyed_in = os.getpid()
            patching.look_for_replacements()
        super().start()

    def notice_replacements(self) -> None:
        """Called for each file. A look costs half as much as deferring it, so not all get one.

        A dataset that replaces functions does so at its start, in an import, or again and again.
        """
        if len(sys.modules) != self._module_count:
            self._module_count, self._close_looks = len(sys.modules), _CLOSE_LOOKS
        if self._close_looks > 0 or not self._has_looked:
            self._has_looked = True
            changed = patching.notice_replacements()
            self._close_looks = _CLOSE_LOOKS if changed else self._close_looks - 1

    def begin_batch(self) -> None:
        """Call it when a batch is collated."""
        keeping.end_batch(self)
        self._pause.end_batch(self.tally.images, self.tally.deferred, self.tally.forced_files)
        self._made_batch = True
        self._clear()

    def before_stop(self) -> None:
        """With no batch in the making, the images that are left are those that the dataset keeps.

        An error's traceback keeps images too.
        """
        if not self._made_batch and sys.exc_info()[0] in (None, StopIteration):
            keeping.end_epoch(self)
        self._made_batch, self.last_decoded = False, (None, None)
        self.last_replayed = None

    def _clear(self) -> None:
        self.take()
        self.is_paused = self._pause.is_on  # Then files are left to their libraries.
        self.tally = Tally(libraries=self._counts, was_paused=self.is_paused)
        self._has_looked = False
        self.held_bytes = 0
        self.other_files: dict[int, OpenedFile] = {}  # By the ids of their images.
        self.last_decoded = (None, None)
        self.last_replayed = None


class _State(threading.local):
    """A tracer runs for as long as it is a thread's `tracer`."""

    tracer: Tracer | None = None

    def __setattr__(self, name: str, tracer: Tracer | None) -> None:
        if (previous := self.tracer) is not None and tracer is None:
            previous.before_stop()
        super().__setattr__(name, tracer)
        if previous is not None:
            previous.stop()
        if tracer is not None:
            tracer.start()


state = _State()


def current_tracer() -> Tracer | None:
    """Unlike `state.tracer`, this also answers in the threads that a dataset has started."""
    tracer = state.tracer or running_counter()
    return tracer if isinstance(tracer, Tracer) else None


def allows_inexact(operation: str) -> bool:
    """Counts an operation whose result may not be its library's, unless that is not allowed."""
    if (tracer := current_tracer()) is None or tracer.exact:
        return False
    tracer.tally.inexact[operation] += 1
    return True


def note_forcing(operation: str | None = None) -> None:
    """Counts the call that needs pixels. By default that is the Pillow function on the stack."""
    if (tracer := current_tracer()) is None:
        return
    frame: FrameType = sys._getframe(1)
    pillow_call = "reading the pixels"
    while frame.f_back is not None:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("PIL."):
            pillow_call = name_of(frame)
            if frame.f_code.co_name == "__array_interface__":
                pillow_call = READS_IMAGE_UNSEEN if tracer.trace_arrays else READS_IMAGE
        elif not (frame.f_code.co_filename.startswith(_OUR_FOLDER) or module.startswith(_RELAYS)):
            break
        frame = frame.f_back
    call, caller = operation or pillow_call, name_of(frame)
    tracer.tally.forced[f"{call} in {caller}"] += 1
    transform = transform_at(frame, _LIBRARY_RELAYS) or caller
    cause = blame.cause or call
    if call.rpartition(".")[2] not in cause:  # The caller knows it by another name.
        cause = f"{cause} through {call}"
    tracer.tally.causes[f"{cause} in {transform}"] += 1


def note_cause(cause: str) -> None:
    """Counts a need for pixels that no call has."""
    if (tracer := current_tracer()) is not None:
        tracer.tally.forced[cause] += 1
        tracer.tally.causes[cause] += 1


def note_delivery_of(what: str) -> None:
    note_cause(f"a batch that holds {what}")
