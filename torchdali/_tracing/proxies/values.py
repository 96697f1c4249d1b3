"""What a deferred tensor may hold. None of these is ever changed."""

import math
from typing import NamedTuple

import torch

from torchdali._tracing.proxies.files import File
from torchdali._tracing.proxies.recording import Recording
from torchdali._tracing.proxies.tables import Operation, Table


class Patch(NamedTuple):
    rect: tuple[int, int, int, int]  # Left, top, width, height.
    values: torch.Tensor  # [C, height, width], or [C, 1, 1].


class Picture(NamedTuple):
    """One image, as [C, H, W]."""

    recording: Recording
    table: Table
    patches: tuple[Patch, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        width, height = self.recording.size
        return self.table.channels, height, width

    @property
    def dtype(self) -> torch.dtype:
        return self.table.dtype

    def stride(self) -> tuple[int, ...]:
        channels, (width, height) = self.table.channels, self.recording.size
        if self.table.is_interleaved:
            return 1, width * channels, channels
        return height * width, width, 1

    def files(self) -> set[File]:
        return set(self.recording.files())

    def after(self, operation: Operation, table: Table) -> "Picture":
        patches = self.patches and tuple(
            Patch(rect, operation.apply(values)) for rect, values in self.patches
        )
        return Picture(self.recording, table, patches)

    def realise(self) -> torch.Tensor:
        tensor = self.table.replay(self.recording.realise())
        for (left, top, width, height), values in self.patches:
            tensor[:, top : top + height, left : left + width] = values
        return tensor


class Stack(NamedTuple):
    """Images of one size, as [..., C, H, W]. Real ones among them do not force the rest."""

    images: list[Picture | torch.Tensor]
    shape: tuple[int, ...]
    dtype: torch.dtype

    def stride(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    def files(self) -> set[File]:
        return {file for each in self.images if isinstance(each, Picture) for file in each.files()}

    def realise(self) -> torch.Tensor:
        images = [image.realise() if isinstance(image, Picture) else image for image in self.images]
        return torch.stack(images).view(self.shape)
