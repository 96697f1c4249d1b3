"""Turns the deferred tensors of a collated batch into work for the engine."""

import math

import numpy as np
import torch

from torchdali._engine.outputs import Block
from torchdali._program import operations as ops
from torchdali._program.columns import rows_in_turn
from torchdali._program.programs import bytes_of
from torchdali._tracing.proxies.files import File
from torchdali._tracing.proxies.tape import Tape, Taped
from torchdali._tracing.proxies.tensors import (
    Cell,
    DeferredTensor,
    DeferredTvImage,
    cell_of,
    realise,
)
from torchdali._tracing.proxies.values import Picture, Stack
from torchdali._tracing.tracer import Tracer
from torchdali._tracing.transport.batches import RealImages, RenderRequest
from torchdali._tracing.transport.slabs import SlabPool
from torchdali._tracing.transport.waiting import Slot


class Packer:
    """For one batch. `dtype` and `memory_format` are the loader's."""

    def __init__(
        self, tracer: Tracer, dtype: torch.dtype | None, memory_format: torch.memory_format | None
    ) -> None:
        self._tracer = tracer
        self._dtype = dtype
        self._memory_format = memory_format
        self.files: dict[File, int] = {}
        self._tables: dict[bytes, int] = {}
        self._steps: list[bytes] = []
        self._rows: list[tuple[int, ...]] = []  # File, width, height.
        self._blocks: list[Block] = []
        self._block_numbers: dict[Cell, int] = {}
        self._real_images: list[RealImages] = []
        self._tape: Tape | None = None  # Set once a slot needs it.

    def slot_for(self, tensor: DeferredTensor) -> Slot | None:
        """None if it is real now."""
        cell, is_tv_image = cell_of(tensor), type(tensor) is DeferredTvImage
        if cell is not None and not cell.is_real():
            if isinstance(cell.value, (Picture, Stack)):
                if cell not in self._block_numbers:
                    self._block_numbers[cell] = self._add_block(cell.value, formats=True)
                return Slot(self._block_numbers[cell], False, is_tv_image)
            if isinstance(cell.value, Taped) and cell.value.tape is (
                self._tape or self._tracer.tape
            ):
                self._tape = cell.value.tape
                return Slot(cell.value.ref.entry, True, is_tv_image)
        realise(tensor, "a tensor kept from an earlier batch")
        return None

    def work(self, slabs: SlabPool) -> RenderRequest | None:
        """What makes the tensors of all the slots."""
        tape = self._tape or Tape()
        tape_inputs = [self._add_block(value, formats=False) for value in tape.inputs]
        if not self._rows:
            return None
        contents = [file.data or b"" for file in self.files]
        sizes = np.array(list(map(len, contents)), np.int64)
        sources, *sizes_after = np.array(self._rows, np.int64).T
        rows = rows_in_turn(np.array(list(map(len, self._steps)), np.int64))
        rows[:, 0] = sources
        return RenderRequest(
            lease=slabs.fill([*self._steps, *self._tables, *contents]),
            step_bytes=sum(map(len, self._steps)),
            table_bytes=sum(map(len, self._tables)),
            extents=np.stack([sizes.cumsum() - sizes, np.where(sizes, sizes, -1)], 1),
            names=[file.name for file in self.files],
            rows=rows,
            sizes=np.stack(sizes_after, 1),
            blocks=self._blocks,
            real_images=self._real_images,
            tape=list(tape.entries),
            tape_inputs=tape_inputs,
            has_format=self._dtype is not None or self._memory_format is not None,
        )

    def _add_block(self, value: Picture | Stack, formats: bool) -> int:
        number, dtype = len(self._blocks), value.dtype
        channels_last = isinstance(value, Picture) and value.table.is_interleaved
        if formats and len(value.shape) == 4 and (dtype.is_floating_point or dtype == torch.uint8):
            channels_last = self._memory_format == torch.channels_last
            if self._dtype is not None and self._dtype.is_floating_point:
                dtype = self._dtype
        images = [value] if isinstance(value, Picture) else value.images
        places, real = [], {}
        for place, image in enumerate(images):
            if isinstance(image, Picture):
                places.append(place)
                self._add_row(image, dtype, is_grey=value.shape[-3] == 1)
            else:
                real[place] = image
        if real:
            self._real_images.append(RealImages(number, list(real), torch.stack([*real.values()])))
        self._blocks.append(Block(value.shape, dtype, channels_last, places if real else None))
        return number

    def _add_row(self, picture: Picture, dtype: torch.dtype, is_grey: bool) -> None:
        recording, table, patches = picture
        table_number = self._tables.setdefault(table.packed(dtype), len(self._tables))
        source, chain = recording.program(self._number_of)
        chain += ops.convert(table_number, dtype.itemsize, is_grey)
        for rect, values in patches:
            uniform = math.prod(values.shape[1:]) == 1
            chain += ops.erase(*rect, uniform, bytes_of(values.to(dtype)))
        self._steps.append(chain)
        self._rows.append((source, *recording.size))

    def _number_of(self, file: File) -> int:
        return self.files.setdefault(file, len(self.files))
