"""Images that are still a recipe. Operators add steps to it, which is all that fusion is.

The same steps run on images that exist already, so a chain gives the same wherever it is cut.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from torchdali._batches.batch import Batch, Shapes
from torchdali._batches.workbench import bench
from torchdali._engine import steps
from torchdali._engine.outputs import Arrangement, EndToEnd
from torchdali._engine.recipe import PackedPrograms, Recipe, identity_table, pack_table
from torchdali._engine.sources import Resident, Source
from torchdali._engine.steps import Axis, Kind


class Choice(NamedTuple):
    """Steps with data, or of unequal lengths: a few programs, and each image's pick."""

    programs: Sequence[bytes]
    picks: NDArray[np.int64]


class Table:
    """What each byte of each channel becomes."""

    def __init__(self, values: torch.Tensor) -> None:
        self.dtype = values.dtype
        self.packed = torch.frombuffer(bytearray(pack_table(values)), dtype=torch.uint8)


_IDENTITY = Table(identity_table())
Column = NDArray[np.float64] | Choice


class Images(Batch):
    """uint8, in HWC, with three channels or one."""

    def __init__(
        self,
        sources: Sequence[Source],
        shapes: Shapes,
        device: torch.device,
        columns: tuple[Column, ...] = (),
    ) -> None:
        self._describe(shapes, "HWC", torch.uint8, device)
        self._sources = sources
        self._columns = columns

    def _make_data(self) -> torch.Tensor:
        return self.render(_IDENTITY, channels_last=True)

    @property
    def is_pending(self) -> bool:
        return self._data is None

    def then(self, column: Column, sizes: Any = None) -> "Images":
        shapes = self.shapes
        if sizes is not None:
            shapes = shapes.copy("F")
            shapes[:, :2] = sizes
        images = Images(self._sources, shapes, self.device, (*self._columns, column))
        images.source_info = self.source_info
        return images

    def step(self, kind: Kind, *arguments: Any, sizes: Any = None) -> "Images":
        return self.then(steps.column(len(self), kind, *arguments), sizes)

    def cropped(self, starts: Shapes, sizes: Shapes) -> "Images":
        """Both are in (y, x) order, and within the images."""
        return self.step(Kind.CROP, *starts.T[::-1], *sizes.T[::-1], sizes=sizes)

    def flipped(self, down: Any, across: Any) -> "Images":
        images = self
        for axis, chosen in ((Axis.Y, down), (Axis.X, across)):
            if np.count_nonzero(chosen):
                images = images.step(Kind.FLIP, axis, np.not_equal(chosen, 0))
        return images

    def render(self, table: Table, channels_last: bool) -> torch.Tensor:
        """The elements, flat."""
        grey = self.shapes[0, 2] == 1
        arrangement = Arrangement.GREY if grey else Arrangement(channels_last)
        packed, counts = _join(self._columns, len(self))
        rows = np.zeros((len(self), 4), np.int64)
        rows[:, 0], rows[:, 1], rows[:, 2] = np.arange(len(self)), counts.cumsum() - counts, counts
        programs = PackedPrograms(torch.from_numpy(packed), table.packed)
        layout = _Checked(EndToEnd(table.dtype, arrangement), self.shapes[:, 1::-1])
        engine = bench().engine(self.device)
        engine.add(Recipe(self._sources, programs, rows, layout, to_rgb=eight_bit_rgb))
        with bench().waiting():
            return engine.take().images  # type: ignore[no-any-return]


class _Checked(NamedTuple):
    layout: EndToEnd
    sizes: NDArray[np.int64]

    def allocate(self, sizes: NDArray[np.int64], device: torch.device) -> Any:
        if not np.array_equal(sizes, self.sizes):
            raise OSError("an image's size is not the one that its header gives")
        return self.layout.allocate(sizes, device)


def eight_bit_rgb(image: Image.Image) -> Image.Image:
    """Pillow would clip 16-bit grey, where DALI scales it."""
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) / 257).round().astype(np.uint8))
    return image.convert("RGB")


def _join(columns: Sequence[Column], count: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Each image's steps end to end, and how many it has."""
    width = steps.STEP_BYTES // 8
    if not any(isinstance(column, Choice) for column in columns):
        packed = np.concatenate(columns, 1) if columns else np.empty((0, width))  # type: ignore[arg-type]
        return packed, np.full(count, len(columns))
    pools, firsts, lengths, used = [], [], [], 0
    for column in columns:
        if isinstance(column, Choice):
            pool = np.frombuffer(b"".join(column.programs)).reshape(-1, width)
            own = np.array(list(map(len, column.programs))) // steps.STEP_BYTES
            first, length = (own.cumsum() - own)[column.picks], own[column.picks]
        else:
            pool, first, length = column, np.arange(count), np.ones(count, np.int64)
        pools.append(pool)
        firsts.append(first + used)
        lengths.append(length)
        used += len(pool)
    starts, runs = np.stack(firsts, 1).ravel(), np.stack(lengths, 1).ravel()
    chosen = np.repeat(starts - (runs.cumsum() - runs), runs) + np.arange(runs.sum())
    return np.concatenate(pools)[chosen], runs.reshape(count, -1).sum(1)


def pending(batch: Batch) -> Images | None:
    return batch if isinstance(batch, Images) and batch.is_pending else None


def as_images(batch: Batch) -> Images | None:
    """None for data that the engine does not take."""
    if images := pending(batch):
        return images
    if batch.dtype != torch.uint8 or batch.layout != "HWC" or not batch.shapes.all():
        return None
    channels = int(batch.shapes[0, 2])
    if channels not in (1, 3) or (batch.shapes[:, 2] != channels).any():
        return None
    areas = batch.sizes // channels
    pixels = Batch.empty(4 * areas[:, None], torch.uint8, batch.device).data
    pixels.view(-1, 4)[:, :3] = batch.data.view(-1, channels)
    extents = np.stack([4 * (areas.cumsum() - areas), 4 * areas, batch.shapes[:, 1]], 1)
    images = Images(Resident(pixels, extents), batch.shapes, batch.device)
    images.source_info = batch.source_info
    return images
