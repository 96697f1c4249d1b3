"""A loader's `trace_arrays`: it installs the hooks, and turns itself off if its check fails."""

import re
from collections.abc import Callable

import torch

from torchdali._compat import modules
from torchdali._compat.builtin_functions import can_redirect
from torchdali._compat.modes import default_modes
from torchdali._tracing.arrays import checking, interception
from torchdali._tracing.arrays.recorders import (
    albumentations,
    conversions,
    decoding,
    indexing,
    reducing,
    weighing,
)
from torchdali._tracing.arrays.stand_in import living
from torchdali._tracing.arrays.survivors import replace_kept_arrays
from torchdali._tracing.error_notes import add_note
from torchdali._tracing.hooks.patching import Purpose, intercepts
from torchdali._tracing.proxies import keeping
from torchdali._tracing.proxies.survivors import Survivors
from torchdali._tracing.tracer import Tally, Tracer, state

# Importing them registers them.
_HOOKS = albumentations, conversions, decoding, indexing, reducing, weighing

_DUE, _PASSED, _FAILED = range(3)
_REFUSAL = re.compile(r"ndarray|numpy array|buffer|pyobject", re.IGNORECASE)
_REFUSING_ERRORS = TypeError, BufferError, NotImplementedError
_REFUSED_OUTPUT = "Supplied output array must be"  # From numpy's generators.
_NOTE = (
    "With trace_arrays=True, an image may be a stand-in for a numpy array, which some compiled "
    "code refuses. Give that code `image.__array__()`, or turn trace_arrays off."
)


class ArrayTracing:
    """Each worker checks its own first batch, since all start at once."""

    def __init__(self, tracer: Tracer, has_workers: bool) -> None:
        self._tracer = tracer
        self.is_wanted = tracer.trace_arrays and can_redirect()
        self._has_checked = False
        self._verdict = torch.zeros(1, dtype=torch.int64, device="cpu")
        if self.is_wanted and has_workers:
            self._verdict.share_memory_()
            interception.prepare()

    def recall(self, has_passed: bool, has_failed: bool) -> None:
        """What the loader's earlier epochs have found."""
        if has_passed or has_failed:
            self._verdict.numpy()[0] = _FAILED if has_failed else _PASSED

    def start(self) -> None:
        self._tracer.trace_arrays = self.is_wanted and self._verdict.numpy()[0] != _FAILED
        if self.is_wanted:
            interception.install(everywhere=True)

    def stop(self) -> None:
        if self.is_wanted:
            interception.uninstall()

    def end_epoch(self) -> None:
        """Makes real the arrays that the dataset of a loader without workers has kept."""
        if self.is_wanted:
            replace_kept_arrays()

    def end_batch(self, batch: object, survivors: Survivors) -> None:
        """After a difference, the libraries make this batch, and all that the dataset has kept."""
        living()  # Called only to forget the stand-ins that have died.
        tracer = self._tracer
        if not tracer.trace_arrays:
            return
        verdict = self._verdict.numpy()
        tally, tracer.tally = tracer.tally, Tally()  # The replays are not the dataset's work.
        try:
            is_due = verdict[0] == _DUE and not self._has_checked
            if is_due and (recordings := checking.recordings_in(batch)):
                self._has_checked = tally.has_checked_arrays = True
                with default_modes():
                    difference = checking.first_difference(recordings, not tally.inexact)
                if difference is not None:
                    verdict[0], tally.array_difference = _FAILED, difference
            if verdict[0] == _FAILED:  # Another worker may have found it.
                tracer.trace_arrays = False
                for array in living():
                    array.become_real()
                keeping.realise_recent()
                survivors.realise_all(tracer.tally)
        finally:
            tracer.tally = tally


@intercepts(modules.TORCH_FETCH, "_MapDatasetFetcher.fetch", Purpose.WATCHING)
@intercepts(modules.TORCH_FETCH, "_IterableDatasetFetcher.fetch", Purpose.WATCHING)
def _fetch(original: Callable[..., object], *args: object, **kwargs: object) -> object:
    try:
        return original(*args, **kwargs)
    except Exception as error:
        if state.tracer is not None and state.tracer.trace_arrays and _is_refusal(error):
            add_note(error, _NOTE)
        raise


def _is_refusal(error: Exception) -> bool:
    if isinstance(error, ValueError) and str(error).startswith(_REFUSED_OUTPUT):
        return True
    library = type(error).__module__.partition(".")[0]
    is_about_types = isinstance(error, _REFUSING_ERRORS) or library in ("cv2", "numba")
    return is_about_types and _REFUSAL.search(str(error)) is not None
