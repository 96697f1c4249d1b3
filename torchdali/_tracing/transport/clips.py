"""How deferred frames reach the engine: as the packets that they need, cut out by the worker.

The worker decodes a short clip itself, and sends its planes.
"""

import contextlib
import dataclasses
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import get_worker_info

from torchdali._engine.recipe import Recipe
from torchdali._engine.video.clips import Clip, is_short
from torchdali._engine.video.host import decode_on_host
from torchdali._engine.video.planes import pack
from torchdali._io.sources import InMemory
from torchdali._io.video.excerpts import Excerpt, Run, cut_excerpt
from torchdali._io.video.files import VideoError, bad_video
from torchdali._io.video.index import Colours
from torchdali._tracing.video.contents import Contents, LocalFile
from torchdali._tracing.video.libraries import Library
from torchdali._tracing.video.videos import FrameFile, Frames

_MOST_SPARE_BYTES = 32 << 20
_RGB = Colours(matrix=0, range=2)


class Spare(NamedTuple):
    """Where the library finds a clip's file, should the engine find its packets damaged."""

    library: Library
    file: LocalFile | int | None  # A number is that of a part of the slab.


class PackedClips(NamedTuple):
    extents: NDArray[np.int64]  # The start and end of each part of the slab.
    spares: list[Spare]  # The first part has the excerpts, and this has one for each.
    planes: dict[int, int]  # For each clip that is decoded, the part that has it.

    def add_to(
        self, recipe: Recipe, memory: NDArray[np.uint8], on_damage: Callable[[str, int], None]
    ) -> Recipe:
        clips = list(map(Clip, pickle.loads(self._part(memory, 0).data)))
        for number, part in self.planes.items():
            clips[number] = Clip(clips[number].source, packed=self._part(memory, part))

        def recover(errors: Mapping[int, Exception]) -> Recipe:
            mended = list(clips)
            for source, error in errors.items():
                if (number := source - len(recipe.sources)) < 0 or type(error) is not VideoError:
                    raise error
                mended[number] = self._by_library(memory, number, clips[number], error)
                library = self.spares[number].library.name
                on_damage(f"{library}, since {clips[number]} is damaged", len(clips[number]))
            return dataclasses.replace(recipe, clips=mended)

        return dataclasses.replace(recipe, clips=clips, recover=recover)

    def _part(self, memory: NDArray[np.uint8], number: int) -> NDArray[np.uint8]:
        start, end = self.extents[number]
        return memory[start:end]

    def _by_library(
        self, memory: NDArray[np.uint8], number: int, clip: Clip, error: VideoError
    ) -> Clip:
        """The same frames from the dataset's own decoder, which may conceal the damage."""
        (library, file), excerpt = self.spares[number], clip.source
        assert isinstance(excerpt, Excerpt)
        if file is None or (isinstance(file, LocalFile) and not file.is_at(file.name)):
            raise error
        source = file.name if isinstance(file, LocalFile) else self._part(memory, file).tobytes()
        try:
            frames = library.open(source, excerpt.name)(excerpt.frames)
        except (VideoError, MemoryError):
            raise
        except Exception as refusal:
            reason = str(refusal).strip().partition("\n")[0]
            raise bad_video(excerpt.name, f"{library.name} says: {reason}") from None
        if frames.shape[2:0:-1] != excerpt.format.size():
            raise error
        return Clip(_uncompressed(excerpt, frames))


def _uncompressed(excerpt: Excerpt, frames: NDArray[np.uint8]) -> Excerpt:
    count, height, width, _ = frames.shape
    format = dataclasses.replace(
        excerpt.format,
        codec="rawvideo",
        decoder="rawvideo",
        tag="\0" * 4,
        extradata=b"",
        syntax=None,
        bits_per_sample=24,
        reorder_depth=0,
        width=width,
        height=height,
        coded_size=(width, height),
        pixel_format="rgb24",
        colours=_RGB,
        rotation=0,
    )
    ranks = list(range(count))
    run = Run([frame.tobytes() for frame in frames], ranks, resets=True)
    return Excerpt(excerpt.name, format, excerpt.frames, ranks, [run], b"", ())


class ClipPacker:
    """Numbers a batch's frames from `first` on, clip by clip."""

    def __init__(self, files: Iterable[FrameFile], first: int) -> None:
        by_video: dict[Contents, dict[Frames, list[FrameFile]]] = {}
        for file in files:
            by_video.setdefault(file.frames.contents, {}).setdefault(file.frames, []).append(file)
        self.numbers: dict[FrameFile, int] = {}
        self.frame_count = sum(len(call.numbers) for calls in by_video.values() for call in calls)
        self._excerpts: list[Excerpt] = []
        self._spares: list[Spare] = []
        self._planes: dict[int, int] = {}
        self._parts: list[bytes | memoryview] = []  # After that of the excerpts.
        for contents, calls in by_video.items():
            call = next(iter(calls))
            spare = Spare(call.video.library, self._spare_file(contents))
            with contents.open() as video:
                for group in _sharing_packets(list(calls.values()), call.index.is_key):
                    frames = sorted({file.number for file in group})
                    places = {number: first + place for place, number in enumerate(frames)}
                    self.numbers |= {file: places[file.number] for file in group}
                    self._add(cut_excerpt(video, call.index, frames))
                    self._spares.append(spare)
                    first += len(frames)

    def _add(self, excerpt: Excerpt) -> None:
        worker = get_worker_info()
        if worker and is_short(excerpt, worker.num_workers):
            with contextlib.suppress(VideoError):  # The engine meets it again, and deals with it.
                self._parts.append(pack(Clip(excerpt), excerpt, decode_on_host(excerpt)).data)
                self._planes[len(self._excerpts)] = len(self._parts)
                excerpt = dataclasses.replace(excerpt, runs=[], primer=b"")
        self._excerpts.append(excerpt)

    def _spare_file(self, contents: Contents) -> LocalFile | int | None:
        if not isinstance(origin := contents.origin, InMemory):
            return origin
        if origin.data.size > _MOST_SPARE_BYTES:
            return None
        self._parts.append(origin.data.data)
        return len(self._parts)

    def packed(self, start: int) -> tuple[PackedClips, list[bytes | memoryview]]:
        """The clips, and the parts that go into the slab from `start` on."""
        parts = [pickle.dumps(self._excerpts, pickle.HIGHEST_PROTOCOL), *self._parts]
        edges = np.cumsum([start, *map(len, parts)])
        return PackedClips(np.stack([edges[:-1], edges[1:]], 1), self._spares, self._planes), parts


def _sharing_packets(
    calls: Sequence[list[FrameFile]], is_key: NDArray[np.bool_]
) -> Iterator[list[FrameFile]]:
    """Joins the calls that decode from the same key frame. The others can run side by side."""
    keys = np.flatnonzero(is_key)
    spans = [
        keys.searchsorted([min(numbers), max(numbers)], "right").tolist()
        for numbers in ([file.number for file in files] for files in calls)
    ]
    group: list[FrameFile] = []
    reach = -1
    for (first, last), files in sorted(zip(spans, calls, strict=True), key=lambda pair: pair[0]):
        if group and first > reach:
            yield group
            group = []
        group += files
        reach = max(reach, last)
    yield group
