"""Where a recipe's encoded images are."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._program.types import Framing, Piece, SourceExtent
from torchdali._runtime.memory import NOTHING


@dataclass(frozen=True)
class InMemory:
    """An encoded image, and what errors call it."""

    data: NDArray[np.uint8]
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class InShard:
    """An encoded image within a shard. It is read when `data` is asked for."""

    path: str
    piece: NDArray[np.int64]
    name: str
    read: Callable[[], NDArray[np.uint8]]

    @property
    def data(self) -> NDArray[np.uint8]:
        return self.read()

    def __reduce__(self) -> tuple[object, ...]:
        """Another process gets the bytes."""
        return InMemory, (self.data, self.name)

    def __str__(self) -> str:
        return self.name


Source = str | InMemory | InShard


@dataclass(frozen=True)
class Names(Sequence[str]):
    """The names of a batch's samples, which are made only when they are asked for."""

    name_of: Callable[[int], str]
    indices: NDArray[np.int64]

    @staticmethod
    def among(names: Sequence[str], rows: NDArray[np.int64]) -> "Names":
        return Names(names.__getitem__, rows)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, row: Any) -> str:
        return self.name_of(int(self.indices[row]))


@dataclass(frozen=True)
class Bundle(Sequence[Source]):
    """Sources that lie in one buffer, at no cost in Python for each."""

    memory: NDArray[np.uint8]
    extents: NDArray[np.int64]  # Offset and size. A negative size makes the name a path to read.
    names: Sequence[str]
    # The memory, if a BlockingPool has read into it: no copy is made.
    staging: torch.Tensor | None = None

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        offset, size = self.extents[index].tolist()
        name = self.names[index]
        return name if size < 0 else InMemory(self.memory[offset : offset + size], name)

    def picked(self, rows: NDArray[np.int64]) -> "Bundle":
        return Bundle(self.memory, self.extents[rows], Names.among(self.names, rows), self.staging)


@dataclass(frozen=True)
class Pieces(Sequence[Source]):
    """Images within shards, which the engine reads. Some may be whole files."""

    paths: Sequence[str]
    pieces: NDArray[np.int64]  # A Piece for each.
    names: Sequence[str]
    # Reads one in Python, or says why it cannot. It keeps alive what the pieces point to.
    read: Callable[[int], NDArray[np.uint8]]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        path, piece = self.paths[index], self.pieces[index]
        if Piece(*piece).framing == Framing.WHOLE_FILE:
            return path
        return InShard(path, piece, self.names[index], functools.partial(self.read, index))


@dataclass(frozen=True)
class Resident(Sequence[Source]):
    """Images that are on the engine's device already, as RGBX."""

    pixels: torch.Tensor
    extents: NDArray[np.int64]  # Offset and size in bytes, and width.

    def __len__(self) -> int:
        return len(self.extents)

    def __getitem__(self, index: Any) -> str:
        return f"sample {range(len(self))[index]}"

    def picked(self, rows: NDArray[np.int64]) -> "Resident":
        return Resident(self.pixels, self.extents[rows])


@dataclass(frozen=True)
class DecodedFrames(Sequence[Source]):
    """Frames of videos, whose planes are on the engine's device already."""

    records: NDArray[np.int64]  # A VideoFrame for each.
    memory: object  # What they point into.
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: Any) -> Any:
        return self.names[index]

    def picked(self, rows: NDArray[np.int64]) -> "DecodedFrames":
        return DecodedFrames(self.records[rows], self.memory, Names.among(self.names, rows))


def pack_paths(paths: Sequence[str]) -> torch.Tensor:
    text = bytearray(os.fsencode("\0".join(paths) + "\0"))
    if text.count(0) != len(paths):
        bad = next(path for path in paths if "\0" in path)
        raise ValueError(f"the path {bad!r} contains a null character")
    return torch.frombuffer(text, dtype=torch.uint8)


class PackedSources(NamedTuple):
    """The arguments of the native `submit`."""

    paths: torch.Tensor
    extents: torch.Tensor  # A SourceExtent for each empty path.
    memory: torch.Tensor | None = None  # If it holds all extents, which are then checked.
    pieces: torch.Tensor | None = None
    frames: torch.Tensor | None = None


def pack_sources(sources: Sequence[Source]) -> PackedSources:
    if len(sources) == 0:
        return PackedSources(NOTHING, NOTHING)
    if isinstance(sources, DecodedFrames):
        return PackedSources(NOTHING, NOTHING, frames=torch.from_numpy(sources.records))
    if isinstance(sources, Pieces):
        unnamed = 0 if all(sources.paths) else sources.paths.count("")
        empty = torch.from_numpy(np.zeros((unnamed, len(SourceExtent._fields)), np.int64))
        return PackedSources(
            pack_paths(sources.paths), empty, pieces=torch.from_numpy(sources.pieces)
        )
    if isinstance(sources, Resident):
        return _without_paths(sources.pixels, sources.extents)
    if isinstance(sources, Bundle) and (sources.extents[:, 1] >= 0).all():
        return _without_paths(torch.from_numpy(sources.memory), sources.extents)
    paths: Sequence[Any] = sources
    if set(map(type, sources)) != {str}:
        paths = [source if isinstance(source, str) else "" for source in sources]
    if all(paths):
        return PackedSources(pack_paths(paths), NOTHING)
    # An empty path gets an empty extent, and then Pillow's error for it.
    extents = [
        (0, 0, 0) if isinstance(source, str) else (source.data.ctypes.data, source.data.size, 0)
        for source, path in zip(sources, paths, strict=True)
        if not path
    ]
    return PackedSources(pack_paths(paths), torch.from_numpy(np.array(extents, np.int64)))


def _without_paths(memory: torch.Tensor, extents: NDArray[np.int64]) -> PackedSources:
    packed = np.zeros((len(extents), len(SourceExtent._fields)), np.int64)
    packed[:, : extents.shape[1]] = extents
    packed[:, 0] += memory.data_ptr()
    paths = torch.from_numpy(np.zeros(len(extents), np.uint8))
    return PackedSources(paths, torch.from_numpy(packed), memory)
