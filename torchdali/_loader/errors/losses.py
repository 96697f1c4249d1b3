"""Keeps `on_error` from hiding a broken data set."""

from collections.abc import Sequence

from torchdali._loader.errors.bad_samples import BadSample, OnError
from torchdali._loader.report import LoaderStats
from torchdali._loader.warning import warn


class Losses:
    """The bad files of one epoch."""

    def __init__(self, stats: LoaderStats, on_error: OnError, longest_run: int | None) -> None:
        self._stats = stats
        self._on_error = on_error
        self._longest_run = longest_run
        self._run = 0
        self._latest: BadSample | None = None
        self.has_samples = False

    def note(self, samples: int, lost: Sequence[BadSample]) -> None:
        """Call it for every batch, in order."""
        self.has_samples |= samples > 0
        if not lost:
            self._run = 0
            return
        is_first = not self._stats.skipped
        self._stats.skipped.update(dict.fromkeys(map(str, lost)))
        self._latest = lost[-1]
        if is_first:
            verb = "skipped" if self._on_error == "skip" else "replaced"
            warn(
                f"torchdali {verb} {lost[0]} ({lost[0].cause}). Later bad files get no warning; "
                "the loader's report().skipped lists them all."
            )
        bad = {sample.place: sample for sample in lost if sample.place is not None}
        for place in range(samples + (len(bad) if self._on_error == "skip" else 0)):
            self._run = self._run + 1 if place in bad else 0
            if self._longest_run is not None and self._run > self._longest_run:
                self._run = 0
                raise OSError(
                    f"over {self._longest_run} samples in a row could not be read, the last being "
                    f"{bad[place]} ({bad[place].cause}). Check that the data is there, or raise "
                    "max_consecutive_errors."
                )

    def end(self) -> None:
        latest, self._latest = self._latest, None
        if latest is not None and not self.has_samples:
            raise OSError(
                f"no file of the epoch could be read, the last being {latest} ({latest.cause})"
            )
