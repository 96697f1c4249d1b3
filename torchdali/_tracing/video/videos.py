"""A video that a dataset has opened, and its frames as the files of deferred images."""

import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from torchdali._compat.modes import has_modes
from torchdali._io.video.containers import container_of
from torchdali._io.video.index import VideoIndex
from torchdali._io.video.indexing import index_of
from torchdali._tracing.hooks import patching
from torchdali._tracing.proxies.files import File
from torchdali._tracing.proxies.memory import pictures
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.values import Picture, Stack
from torchdali._tracing.proxies.recording import Recording
from torchdali._tracing.proxies.tensors import stand_in
from torchdali._tracing.reasons import LeftToLibrary
from torchdali._tracing.tracer import Tracer, current_tracer, state
from torchdali._tracing.video.contents import Contents, Origin
from torchdali._tracing.video.libraries import Library, Reader

CONTAINERS = {"mov": "mp4", "matroska": "matroska"}  # In these, a seek finds its key frame.
ENCODE_AGAIN = "encode the files again, as H.264 in MP4"
# Listing this many packets costs about as much as a library takes to open a file, and to give
# one frame.
_PACKETS_PER_OPEN, _PACKETS_PER_FRAME = 2000, 100
_MOST_LONG_FILES = 100_000
_LONG_FILE = "it has taken too few frames of a long file to repay listing its packets"
# After so many files in a row were indexed in vain, only one in every few is.
_MOST_REFUSALS, _FILES_PER_TRIAL = 16, 16

_taken: Counter[str] = Counter()  # The frames that the libraries have given of each long file.
_decoding = threading.RLock()
os.register_at_fork(after_in_child=_decoding._at_fork_reinit)  # type: ignore[attr-defined]


class _Refusals:
    """Keeps a dataset whose files are all left to its library from paying for their indexes."""

    def __init__(self) -> None:
        self.in_a_row, self.reason = 0, ""

    def check(self) -> None:
        if self.in_a_row >= _MOST_REFUSALS and (self.in_a_row + 1) % _FILES_PER_TRIAL:
            raise LeftToLibrary(self.reason)


_refusals: "weakref.WeakKeyDictionary[Tracer, _Refusals]" = weakref.WeakKeyDictionary()


def running_tracer() -> Tracer:
    """The one that may defer frames now."""
    if (tracer := state.tracer) is None:
        raise LeftToLibrary("other threads asked for them; ask in the one that calls the dataset")
    if tracer.is_paused:
        raise LeftToLibrary("tracing was paused, as most frames needed their pixels")
    if has_modes():
        raise LeftToLibrary("they were asked for in a torch mode")
    tracer.notice_replacements()
    if replaced := patching.replaced_in_pillow():
        raise LeftToLibrary(f"{replaced} is replaced")
    return tracer


def note_left(library: str, reason: LeftToLibrary, count: int) -> None:
    if (tracer := current_tracer()) is not None:
        tracer.tally.opened += count
        tracer.tally.pillow_decoded += count
        tracer.tally.left_frames[f"{library}, since {reason}"] += count


class Video:
    """`check` raises LeftToLibrary unless the library's frames are the index's, with our pixels.

    There is none for our own reader, whose frames always are.
    """

    def __init__(
        self,
        origin: Origin,
        library: Library,
        length: int = 0,
        check: Callable[[VideoIndex], None] | None = None,
    ) -> None:
        self.origin, self.library = origin, library
        self._length = length  # As far as the library knows.
        self._check = check
        self._index: VideoIndex | None = None
        self._refusal: str | None = None
        self._contents: Callable[[], Contents | None] = lambda: None  # Its frames keep them alive.
        self._reader: Reader | None = None

    def open(self, tracer: Tracer) -> tuple[Contents, VideoIndex]:
        if self._refusal is not None:
            raise LeftToLibrary(self._refusal)
        if self._index is None and not self._repays_an_index():
            raise LeftToLibrary(_LONG_FILE)
        try:
            contents = self._contents() or Contents(self.origin, tracer.started_ns)
        except OSError:
            raise LeftToLibrary("the file was deleted or changed after it was opened") from None
        self._contents = weakref.ref(contents)
        if self._index is None:
            self._index = self._first_index(contents, _refusals.setdefault(tracer, _Refusals()))
        return contents, self._index

    def _first_index(self, contents: Contents, refusals: _Refusals) -> VideoIndex:
        try:
            if self._check is not None:
                refusals.check()
            index = self._checked_index(contents)
        except LeftToLibrary as reason:
            self._refusal = refusals.reason = str(reason)
            refusals.in_a_row += 1
            raise
        refusals.in_a_row = 0
        return index

    def _repays_an_index(self) -> bool:
        return self._length <= _PACKETS_PER_OPEN + _PACKETS_PER_FRAME * _taken[self.origin.name]

    def note_taken(self, count: int) -> None:
        """Counts frames that the library itself has given."""
        if self._index is None and self._length > _PACKETS_PER_OPEN:
            if len(_taken) > _MOST_LONG_FILES:
                _taken.clear()
            _taken[self.origin.name] += count

    def _checked_index(self, contents: Contents) -> VideoIndex:
        try:
            with contents.open() as file:
                # An index of another container may take a decode of the whole file.
                if self._check is not None and container_of(file) not in CONTAINERS:
                    raise LeftToLibrary(f"the file is no MP4, MKV or WebM; {ENCODE_AGAIN}")
                index = index_of(file, self.library.stream)
        except ImportError:
            raise LeftToLibrary("PyAV is missing; run: pip install 'torchdali[video]'") from None
        except OSError:
            reason = "the file is damaged or unusual; `torchdali check` lists such files"
            raise LeftToLibrary(reason) from None
        if self._check is not None:
            self._check(index)
        return index

    def read(self, contents: Contents, numbers: Sequence[int]) -> NDArray[np.uint8]:
        """Decodes frames with a new reader, since the dataset may have closed or moved its own."""
        self._reader = self._reader or self.library.open(contents.for_library(), self.origin.name)
        return self._reader(numbers)


class Frames:
    """The frames of one call. If the worker needs any, the library makes them all at once."""

    def __init__(
        self, video: Video, contents: Contents, index: VideoIndex, numbers: Sequence[int]
    ) -> None:
        self.video, self.contents, self.index, self.numbers = video, contents, index, numbers
        self._pixels: NDArray[np.uint8] | None = None

    def pixels(self) -> NDArray[np.uint8]:
        with _decoding:
            if self._pixels is None:
                self._pixels = self.video.read(self.contents, self.numbers)
                if (tracer := current_tracer()) is not None:
                    tracer.tally.pillow_decoded += len(self.numbers)
                    tracer.tally.forced_files += len(self.numbers)
            return self._pixels

    def defer(self, tracer: Tracer, is_batch: bool = True, is_interleaved: bool = True) -> Cell:
        """The memory of a tensor of shape [T, 3, H, W], or [3, H, W]."""
        width, height = size = self.index.format.size()
        images = [
            pictures.picture_of(Recording(FrameFile(self, place), size, "RGB"), is_interleaved)
            for place in range(len(self.numbers))
        ]
        tracer.has_deferred = True
        tracer.tally.opened += len(images)
        tracer.tally.deferred += len(images)
        stack = Stack(images, (len(images), 3, height, width), torch.uint8, is_interleaved)
        return Cell(stack if is_batch else images[0])


def channels_last_tensor(cell: Cell) -> torch.Tensor:
    """Shows such a memory as [T, H, W, 3], or [H, W, 3]."""
    assert isinstance(cell.value, (Picture, Stack))
    window = cell.value.window
    return stand_in(cell, False, window.permuted((*range(len(window.shape) - 3), -2, -1, -3)))


class FrameFile(File):
    __slots__ = ("frames", "place")
    is_frame = True

    def __init__(self, frames: Frames, place: int) -> None:
        super().__init__(b"", frames.video.origin.name)
        self.frames, self.place = frames, place
        # More than any pixels, so that a frame that the dataset keeps is decoded only once.
        self.size = 1 << 40

    @property
    def number(self) -> int:
        return self.frames.numbers[self.place]

    def open(self) -> Image.Image:  # type: ignore[override]
        pixels = self.frames.pixels()[self.place]
        return Image.frombytes("RGB", pixels.shape[1::-1], np.ascontiguousarray(pixels))

    def count_decode(self) -> None:
        """Does nothing, since `Frames` counts what it decodes."""
