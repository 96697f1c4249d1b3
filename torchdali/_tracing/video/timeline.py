"""The frames that each of torchcodec's calls gives. A method has the name of the call.

One that raises LeftToLibrary leaves the call to torchcodec, which knows what to do with bad or
unusual arguments.
"""

import math
import numbers
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._io.video.index import VideoIndex
from torchdali._tracing.reasons import LeftToLibrary

_UNUSUAL = "the call's arguments are unusual, or select no frame"
_Floats = NDArray[np.float64]
_Integers = NDArray[np.int64]


class Metadata(Protocol):
    """What is read of torchcodec's."""

    num_frames: int
    begin_stream_seconds: float
    end_stream_seconds: float
    average_fps_from_header: float
    width: int
    height: int


class Selection(NamedTuple):
    frames: list[int]
    seconds: _Floats
    durations: _Floats
    is_batch: bool = True


def _require(condition: object) -> None:
    if not condition:
        raise LeftToLibrary(_UNUSUAL)


def _rounded(values: _Floats) -> _Integers:
    """Halves go away from zero, as in C."""
    whole = np.trunc(values)
    return np.asarray(whole + np.sign(values) * (np.abs(values - whole) >= 0.5), np.int64)


def _vector(given: object, kinds: str) -> NDArray[np.generic]:
    """`kinds` has numpy's letters for those that are allowed."""
    if type(given) is torch.Tensor and given.is_cpu and not given.requires_grad:
        given = given.tolist()
    _require(isinstance(given, (list, tuple, range, np.ndarray)))
    try:
        vector = np.array(given)
    except (ValueError, TypeError, RuntimeError):
        raise LeftToLibrary(_UNUSUAL) from None
    _require(vector.ndim == 1 and vector.size and vector.dtype.kind in kinds)
    return vector


def _number(given: object) -> float:
    _require(isinstance(given, (int, float, np.floating, np.integer)))
    return float(given)  # type: ignore[arg-type]


class Timeline:
    def __init__(self, index: VideoIndex, metadata: Metadata, is_approximate: bool) -> None:
        self._index, self._count = index, metadata.num_frames
        self._begin, self._end = metadata.begin_stream_seconds, metadata.end_stream_seconds
        # In the approximate mode, it turns numbers and times into each other by this rate.
        self._rate = metadata.average_fps_from_header if is_approximate else None
        self._starts = index.seconds
        self._ends = self._seconds(index.timestamps + index.durations)

    def agrees_with_scan(self) -> bool:
        """The exact mode has scanned the file, with a demuxer that may not be ours."""
        span = self._starts[0], self._ends.max()
        return self._rate is not None or span == (self._begin, self._end)

    def _seconds(self, ticks: _Integers) -> _Floats:
        return ticks * float(self._index.time_base.numerator) / self._index.time_base.denominator

    def _ticks(self, seconds: _Floats) -> _Integers:
        base = self._index.time_base
        return _rounded(seconds * base.denominator / base.numerator)

    def _select(self, frames: _Integers) -> Selection:
        durations = self._seconds(self._index.durations[frames])
        return Selection(frames.tolist(), self._starts[frames], durations)

    def _at(self, indices: Sequence[int] | NDArray[np.generic]) -> Selection:
        wanted = np.array(indices, np.int64)
        wanted[wanted < 0] += self._count
        _require(wanted.size and wanted.min() >= 0 and wanted.max() < self._count)
        if self._rate is not None:
            times = self._ticks(self._begin + wanted / self._rate)
            wanted = self._index.timestamps.searchsorted(times)
            _require(wanted.max() < len(self._index))
        return self._select(wanted)

    def _playing_at(self, seconds: _Floats) -> _Integers:
        if self._rate is None:
            return self._starts[1:].searchsorted(seconds, "right")
        return np.floor((seconds - self._begin) * self._rate).astype(np.int64)

    def __getitem__(self, key: object) -> Selection:
        if type(key) is slice:
            return self.get_frames_in_range(key.start, key.stop, key.step)
        return self.get_frame_at(key)

    def get_frame_at(self, index: object) -> Selection:
        _require(isinstance(index, numbers.Integral))
        return self._at(_vector([index], "iu"))._replace(is_batch=False)

    def get_frames_at(self, indices: object) -> Selection:
        return self._at(_vector(indices, "iu"))

    def get_frames_in_range(self, start: object, stop: object, step: object = 1) -> Selection:
        try:
            indices = range(self._count)[slice(start, stop, step)]  # type: ignore[arg-type]
        except (TypeError, ValueError):
            raise LeftToLibrary(_UNUSUAL) from None
        _require(indices.step > 0)
        return self._at(indices)

    def get_frame_played_at(self, seconds: object) -> Selection:
        """Selects the first frame that is playing at that time, or starts later."""
        time = _number(seconds)
        _require(self._begin <= time < self._end)
        reached = np.flatnonzero((self._ends > time) | (self._starts > time))
        _require(reached.size)
        # Otherwise the answer depends on where its decoder is, and on whether it seeks.
        target = self._index.timestamps.searchsorted(self._ticks(np.array(time)), "right")
        later = slice(reached[0] + 1, target)
        if (self._starts[later] <= time).any() or self._index.is_key[later].any():
            raise LeftToLibrary("two frames have a claim to the time that was asked for")
        return self._select(reached[:1])._replace(is_batch=False)

    def get_frames_played_at(self, seconds: object) -> Selection:
        times = _vector(seconds, "iuf").astype(np.float64)
        _require(times.min() >= self._begin and times.max() < self._end)
        return self._at(self._playing_at(times))

    def get_frames_played_in_range(
        self, start_seconds: object, stop_seconds: object, fps: object = None
    ) -> Selection:
        start, stop = _number(start_seconds), _number(stop_seconds)
        _require(self._begin <= start < stop <= self._end)
        if fps is not None:
            _require(0 < (rate := _number(fps)) < math.inf)
            times = start + np.arange(int(_rounded(np.array((stop - start) * rate)))) * (1 / rate)
            frames = self._at(self._playing_at(times)).frames
            return Selection(frames, times, np.full(len(times), 1 / rate))
        if self._rate is None:
            end = int(self._starts.searchsorted(stop))
        else:
            end = math.ceil((stop - self._begin) * self._rate)
        return self._at(range(int(self._playing_at(np.array(start))), end))
