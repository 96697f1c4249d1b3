"""Stops deferring files while most of them end up being decoded in the worker anyway."""

# A forced file costs more than in the stock loader, and an accelerated one far less.
_MOST_FORCED_SHARE = 0.75
_LEAST_EVIDENCE = 64  # Files.
# Datasets change, as when an augmentation is turned off. So a pause ends, after this many images
# for each one of the trial that led to it.
_PAUSE_FACTOR = 50


class Pause:
    def __init__(self) -> None:
        self.is_on = False
        self._deferred = self._forced = self._images_left = 0

    def end_batch(self, images: int, deferred: int, forced: int) -> None:
        """Takes the batch's counts of all opened images, deferred files, and forced files."""
        if self.is_on:
            self._images_left -= images
            self.is_on = self._images_left > 0
            return
        self._deferred += deferred
        self._forced += forced
        if self._deferred >= _LEAST_EVIDENCE:
            self.is_on = self._forced > _MOST_FORCED_SHARE * self._deferred
            self._images_left = _PAUSE_FACTOR * self._deferred
            self._deferred = self._forced = 0
