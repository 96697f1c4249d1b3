"""Datasets whose samples are clips of videos."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from torchdali._datasets.base import ImageDataset
from torchdali._datasets.image_files import ImageFiles, Path
from torchdali._datasets.image_shards import ImageShards, Pattern
from torchdali._datasets.samples import Samples
from torchdali._engine.video.clips import Choice, Clip
from torchdali._engine.video.reading import read_clip
from torchdali._io.sources import InMemory, Source
from torchdali._io.video.library import require_pyav

ClipTransform = Callable[[torch.Tensor], object]
Stride = int | Literal["even"]
_Contents = bytes | bytearray | memoryview


@dataclass(frozen=True)
class Spacing:
    """Which frames of a video make a clip."""

    frames: int
    stride: Stride
    fixed_clips: int | None

    def numbers(self, place: int, length: int) -> list[int]:
        """The numbers of a clip's frames, in a video of this length.

        `place` is a large random number or, for fixed clips, the number of one.
        """
        steps = range(self.frames)
        if self.stride == "even":
            # Each frame lies at the same fraction of its own part of the video.
            parts = 2 * (self.fixed_clips or length)
            offset = 2 * (place % (parts // 2)) + 1
            return [(step * parts + offset) * length // (parts * self.frames) for step in steps]
        room = max(length - 1 - (self.frames - 1) * self.stride, 0)
        if self.fixed_clips is None:
            start = place % (room + 1)
        else:
            start = room // 2 if self.fixed_clips == 1 else room * place // (self.fixed_clips - 1)
        return [min(start + step * self.stride, length - 1) for step in steps]


def _spacing(frames: int, stride: Stride, fixed_clips: int | None) -> Spacing:
    require_pyav()
    return Spacing(
        _count(frames, "frames"),
        "even" if stride == "even" else _count(stride, "stride", ", or 'even'"),
        None if fixed_clips is None else _count(fixed_clips, "fixed_clips", ", or None"),
    )


def _count(value: object, name: str, otherwise: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)) or value < 1:
        raise ValueError(f"{name} must be a whole number from 1 on{otherwise}, got {value!r}")
    return int(value)


def load_clip(clip: Clip) -> torch.Tensor:
    """Decodes a clip to a tensor of shape [T, 3, H, W]."""
    return torch.from_numpy(np.ascontiguousarray(read_clip(clip).transpose(0, 3, 1, 2)))


class ClipDataset(ImageDataset):
    """What VideoClips and VideoShards share."""

    _spacing: Spacing

    def _load(self, source: Source, index: int) -> object:
        return load_clip(self._clip(source, index, self._draw))

    def _clip(self, source: Source, index: int, draw: Callable[[], int]) -> Clip:
        spacing = self._spacing
        place = operator.index(index) % spacing.fixed_clips if spacing.fixed_clips else draw()
        return Clip(source, Choice(spacing.frames, functools.partial(spacing.numbers, place)))

    def _draw(self) -> int:
        return int(torch.randint(1 << 62, (), device="cpu"))


class VideoClips(ClipDataset, ImageFiles):
    """A clip from each of a list of videos.

    A sample is ``(clip, label)`` or, without labels, the clip alone. The clip is a uint8 tensor of
    shape [T, 3, H, W] with the pixels of PyAV's ``rgb24``, turned upright, or what ``transform``
    makes of it. A video that is too short repeats its last frame.

    Args:
        paths: Local paths, or ``s3://``, ``gs://``, ``az://`` and ``http(s)://`` URLs. Or else
            the contents of the files, as bytes.
        labels: One for each path, in a list, an array, a tensor or a pandas Series.
        frames: The number of frames in a clip.
        stride: The step from one frame of a clip to the next. ``"even"`` spreads the frames
            evenly over the whole video.
        transform: Is given each clip. torchvision's transforms make one draw for all its frames.
        fixed_clips: For evaluation. In place of a clip from a random start, each video gives so
            many samples in a row, whose starts are spread from its beginning to its end. A single
            one lies in the middle.
    """

    __module__ = "torchdali.datasets"

    def __init__(
        self,
        paths: Iterable[Path | _Contents],
        labels: Iterable[object] | None = None,
        frames: int = 16,
        stride: Stride = 1,
        transform: ClipTransform | None = None,
        *,
        fixed_clips: int | None = None,
    ) -> None:
        self._spacing = _spacing(frames, stride, fixed_clips)
        if isinstance(paths, _Contents):
            raise TypeError("paths must be a list; put the contents of a single video in one")
        self._contents: list[InMemory] = []
        listed: Iterable[Path | _Contents] = (
            paths if isinstance(paths, str) or not isinstance(paths, Iterable) else [*paths]
        )
        if isinstance(listed, list) and any(isinstance(item, _Contents) for item in listed):
            self._contents = list(map(_in_memory, enumerate(listed)))
            listed = list(map(str, self._contents))
        super().__init__(listed, labels, transform)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self._paths) * (self._spacing.fixed_clips or 1)

    def __repr__(self) -> str:
        return f"VideoClips({len(self):,} clips of {len(self._paths):,} videos)"

    def _listed(self, indices: Sequence[int]) -> Samples:
        videos = list(map(self._video_of, indices))
        samples = super()._listed(videos)
        if not self._contents:
            return samples
        return samples._replace(sources=[self._contents[video] for video in videos])  # type: ignore[misc]

    def _fetch(self, indices: Sequence[int]) -> Samples:
        return self._listed(indices) if self._contents else super()._fetch(indices)

    def _name_of(self, index: int) -> str:
        return super()._name_of(self._video_of(index))

    def _video_of(self, index: int) -> int:
        return operator.index(index) // (self._spacing.fixed_clips or 1)


def _in_memory(numbered: tuple[int, object]) -> InMemory:
    number, contents = numbered
    if not isinstance(contents, _Contents):
        raise TypeError(f"paths must be all paths or all bytes, but paths[{number}] is no bytes")
    return InMemory(np.frombuffer(bytes(contents), np.uint8), f"paths[{number}]")


class VideoShards(ClipDataset, ImageShards):
    """A clip from each video within WebDataset tar, Parquet, TFRecord or RecordIO files.

    A sample is ``(clip, *fields)``, with a clip like that of :class:`VideoClips`.

    Args:
        urls: As for :class:`ImageShards`, as are ``fields`` and ``shuffle_bytes``.
        video: The video's extension, column or feature.
        frames: As for :class:`VideoClips`, as are ``stride`` and ``transform``.
        fixed_clips: 1 takes the clip in the middle of each video, in place of a random one.
    """

    __module__ = "torchdali.datasets"

    def __init__(
        self,
        urls: Pattern | Iterable[Pattern],
        video: str = "mp4",
        fields: str | Iterable[str] = (),
        frames: int = 16,
        stride: Stride = 1,
        transform: ClipTransform | None = None,
        *,
        fixed_clips: Literal[1] | None = None,
        shuffle_bytes: float | None = None,
    ) -> None:
        self._spacing = _spacing(frames, stride, fixed_clips)
        if fixed_clips not in (None, 1):
            raise ValueError(f"for shards, fixed_clips must be 1 or None, got {fixed_clips!r}")
        super().__init__(urls, video, fields, transform, shuffle_bytes=shuffle_bytes)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"VideoShards({len(self):,} samples in {len(self._index.shards):,} shards)"
