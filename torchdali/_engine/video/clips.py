"""What front ends ask of a video."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from torchdali._io.sources import Source
from torchdali._io.video.excerpts import Excerpt, cut_excerpt
from torchdali._io.video.files import VideoError, open_video
from torchdali._io.video.index import Colours, VideoIndex
from torchdali._io.video.indexing import Caller, index_of

_Decoded = TypeVar("_Decoded")
# The engine's Python takes about as long for any clip as a core takes to decode so many pixels.
_PIXELS_PER_OVERHEAD = 200_000
# Fewer workers than these cannot outpace it, since they have Python of their own to run.
_LEAST_FASTER_WORKERS = 4


class Choice(NamedTuple):
    """Frames that can be named only once the video's length is known."""

    size: int
    choose: Callable[[int], Sequence[int]]


@dataclass(frozen=True, eq=False)
class Clip:
    """Some frames of one video, in any order. A frame may come more than once."""

    source: Source | Excerpt
    frames: Sequence[int] | Choice = ()  # An excerpt has its own.
    stream: int | None = None
    index: VideoIndex | None = None  # That of the source, if it is at hand.
    upright: bool = True  # Whether frames turn as the file says.
    colours: Colours | None = None  # In place of the file's.
    as_ycbcr: bool = False  # Y, Cb and Cr as they are stored, in place of R, G and B.
    packed: NDArray[np.uint8] | None = None  # As from `planes.pack`, if a worker has decoded it.

    def __len__(self) -> int:
        if isinstance(self.source, Excerpt):
            return len(self.source.frames)
        return self.frames.size if isinstance(self.frames, Choice) else len(self.frames)

    def __str__(self) -> str:
        return str(self.source)

    def decode_with(
        self, decode: Callable[[Excerpt], _Decoded], indexer: Caller | None = None
    ) -> _Decoded:
        """A file may call a frame a key frame that is none, so a failure gets a second try."""
        if isinstance(self.source, Excerpt):
            return decode(self.source)
        with open_video(self.source) as file:
            index = self.index or index_of(file, self.stream, indexer)
            frames = self.frames
            numbers = frames.choose(len(index)) if isinstance(frames, Choice) else frames
            excerpt = cut_excerpt(file, index, numbers)
            try:
                return decode(excerpt)
            except VideoError:
                cautious = cut_excerpt(file, index, numbers, cautious=True)
                if cautious.runs == excerpt.runs:
                    raise
            return decode(cautious)


def is_short(excerpt: Excerpt, workers: int) -> bool:
    """Whether so many workers decode such clips faster than the engine can hand them out."""
    pixels = excerpt.format.width * excerpt.format.height
    pixels *= sum(len(run.packets) for run in excerpt.runs)
    return workers >= _LEAST_FASTER_WORKERS and pixels < workers * _PIXELS_PER_OVERHEAD
