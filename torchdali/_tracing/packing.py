"""Turns the deferred tensors of a collated batch into work for the engine."""

import math
from typing import Any

import numpy as np
import torch

from torchdali._engine import steps
from torchdali._engine.outputs import Block
from torchdali._engine.recipe import bytes_of
from torchdali._engine.steps import STEP_BYTES
from torchdali._tracing.images import DeferredImage
from torchdali._tracing.parcels import RealImages, Slot, Work
from torchdali._tracing.recording import File
from torchdali._tracing.replacing import replace
from torchdali._tracing.slabs import SlabPool
from torchdali._tracing.tape import Tape, Taped
from torchdali._tracing.tensors import DeferredTensor, DeferredTvImage
from torchdali._tracing.tracer import note_delivery_of
from torchdali._tracing.values import Picture, Stack

_MOST_INLINE_BYTES = 64 << 10
_INLINE_DTYPES = (torch.int64, torch.int32, torch.uint8, torch.bool, torch.float32, torch.float64)


class _Inline:
    """A small tensor that travels inside the pickle. torch would pass a descriptor for each."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._array = tensor.numpy().copy()

    def __reduce__(self) -> Any:
        return _tensor_from, (self._array,)


def _tensor_from(array: Any) -> torch.Tensor:
    return torch.from_numpy(array).clone()  # Unlike numpy's memory, a clone's can be resized.


class Packer:
    """For one batch. `dtype` and `channels_last` are the loader's."""

    def __init__(
        self,
        tape: Tape | None,
        dtype: torch.dtype | None,
        channels_last: bool,
        will_be_pickled: bool,
    ) -> None:
        self._tape = tape
        self._dtype = dtype
        self._channels_last = channels_last
        self._will_be_pickled = will_be_pickled
        self._files: dict[File, int] = {}
        self._tables: dict[bytes, int] = {}
        self._steps: list[bytes] = []
        self._rows: list[tuple[int, ...]] = []  # File, table, width, height.
        self._blocks: list[Block] = []
        self._block_numbers: dict[int, int] = {}  # By the id of a cell.
        self._real_images: list[RealImages] = []
        self._uses_tape = False

    def pack(self, batch: Any, slabs: SlabPool) -> tuple[Any, Work | None]:
        batch = replace(batch, (DeferredImage, torch.Tensor), self._convert)
        tape = self._tape if self._uses_tape and self._tape else Tape()
        tape_inputs = [self._add_block(value, formats=False) for value in tape.inputs]
        if not self._rows:
            return batch, None
        contents = [file.data or b"" for file in self._files]
        sizes = np.array(list(map(len, contents)), np.int64)
        step_counts = np.array(list(map(len, self._steps)), np.int64) // STEP_BYTES
        first_steps, rows = step_counts.cumsum() - step_counts, np.array(self._rows, np.int64)
        return batch, Work(
            lease=slabs.fill([*self._steps, *self._tables, *contents]),
            step_bytes=int(step_counts.sum()) * STEP_BYTES,
            table_bytes=sum(map(len, self._tables)),
            extents=np.stack([sizes.cumsum() - sizes, np.where(sizes, sizes, -1)], 1),
            names=[file.name for file in self._files],
            rows=np.stack([rows[:, 0], first_steps, step_counts, rows[:, 1]], 1),
            sizes=rows[:, 2:].copy(),
            blocks=self._blocks,
            real_images=self._real_images,
            tape=tape.entries,
            tape_inputs=tape_inputs,
        )

    def _convert(self, item: Any) -> Any:
        if isinstance(item, DeferredImage):
            note_delivery_of("Pillow images")
            item.become_real()
            item.load()
            return item
        if not isinstance(item, DeferredTensor):
            return _Inline(item) if self._will_be_pickled and _is_small(item) else item
        cell, is_tv_image = item._cell, type(item) is DeferredTvImage
        if not cell.is_real() and isinstance(cell.value, (Picture, Stack)):
            if id(cell) not in self._block_numbers:
                self._block_numbers[id(cell)] = self._add_block(cell.value, formats=True)
            return Slot(self._block_numbers[id(cell)], False, is_tv_image)
        if isinstance(cell.value, Taped) and cell.value.tape is self._tape:
            self._uses_tape = True
            return Slot(cell.value.ref.entry, True, is_tv_image)
        return item.realise("a tensor kept from an earlier batch")

    def _add_block(self, value: Picture | Stack, formats: bool) -> int:
        number, dtype, channels_last = len(self._blocks), value.dtype, False
        if formats and len(value.shape) == 4 and (dtype.is_floating_point or dtype == torch.uint8):
            channels_last = self._channels_last
            if self._dtype is not None and self._dtype.is_floating_point:
                dtype = self._dtype
        images = [value] if isinstance(value, Picture) else value.images
        places, real = [], {}
        for place, image in enumerate(images):
            if isinstance(image, Picture):
                places.append(place)
                self._add_row(image, dtype)
            else:
                real[place] = image
        if real:
            self._real_images.append(RealImages(number, list(real), torch.stack([*real.values()])))
        self._blocks.append(Block(value.shape, dtype, channels_last, places if real else None))
        return number

    def _add_row(self, picture: Picture, dtype: torch.dtype) -> None:
        recording, table, patches = picture
        chain = recording.steps
        for rect, values in patches:
            uniform = math.prod(values.shape[1:]) == 1
            chain += steps.patch(rect, uniform, bytes_of(values.to(dtype)))
        self._steps.append(chain)
        file_number = self._files.setdefault(recording.file, len(self._files))
        table_number = self._tables.setdefault(table.packed(dtype), len(self._tables))
        self._rows.append((file_number, table_number, *recording.size))


def _is_small(tensor: torch.Tensor) -> bool:
    plain = type(tensor) is torch.Tensor and not vars(tensor) and not tensor.requires_grad
    dense = tensor.is_cpu and tensor.layout == torch.strided and not tensor.is_nested
    usual = dense and tensor.dtype in _INLINE_DTYPES and tensor.is_contiguous()
    return plain and usual and tensor.nbytes <= _MOST_INLINE_BYTES
