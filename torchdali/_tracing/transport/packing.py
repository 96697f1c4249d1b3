"""Turns the deferred tensors of a collated batch into work for the engine."""

import dataclasses
import math

import numpy as np
import torch

from torchdali._engine.outputs import Block, FlatBlock
from torchdali._program import operations as ops
from torchdali._program.columns import rows_in_turn
from torchdali._program.programs import bytes_of
from torchdali._program.types import Arrangement
from torchdali._tracing.proxies.files import File
from torchdali._tracing.proxies.memory import pictures, tape
from torchdali._tracing.proxies.memory.cells import Cell
from torchdali._tracing.proxies.memory.floats import FloatTable
from torchdali._tracing.proxies.memory.values import Derived, Picture, Stack, Value
from torchdali._tracing.proxies.recording import Recording
from torchdali._tracing.proxies.tensors import DeferredTensor, realise, view_of
from torchdali._tracing.transport.batches import RealImages, RenderRequest
from torchdali._tracing.transport.clips import ClipPacker
from torchdali._tracing.transport.slabs import SlabPool
from torchdali._tracing.transport.waiting import Slot
from torchdali._tracing.video.videos import FrameFile


class Packer:
    """Packs one batch's deferred tensors. `dtype` and `memory_format` are the loader's."""

    def __init__(
        self, dtype: torch.dtype | None, memory_format: torch.memory_format | None
    ) -> None:
        self._dtype = dtype
        self._memory_format = memory_format
        self.files: dict[File, int] = {}
        self._tables: dict[bytes, int] = {}
        self._steps: list[bytes] = []
        self._recordings: list[Recording] = []  # Those of the rows.
        self._rows: list[tuple[int, ...]] = []  # File, width, height.
        self._blocks: list[Block | FlatBlock] = []
        self._block_numbers: dict[tuple[Cell, Block], int] = {}
        self._real_images: list[RealImages] = []
        self._output_numbers: dict[Cell, int] = {}
        self._outputs: list[Value] = []  # Those of the tape.
        self._has_files: dict[Cell, bool] = {}

    def slot_for(self, tensor: DeferredTensor) -> Slot | None:
        """Adds a tensor's work and returns its slot, or makes it real and returns None."""
        view, kind = view_of(tensor), tensor._stands_in_for
        if view is None or not self._needs_engine(view[0]):
            realise(tensor)
            return None
        cell, window = view
        value = cell.value
        if isinstance(value, Derived):
            if cell not in self._output_numbers:
                self._output_numbers[cell] = len(self._outputs)
                self._outputs.append(value)
            return Slot(self._output_numbers[cell], True, window, kind)
        assert not isinstance(value, torch.Tensor)
        block = _block_for(value)
        is_whole = block.shape == window.shape and window == value.window
        if is_whole and len(block.shape) == 4:
            block = self._in_format(block)
        if (cell, block) not in self._block_numbers:
            self._block_numbers[cell, block] = self._add_block(value, block)
        return Slot(self._block_numbers[cell, block], False, None if is_whole else window, kind)

    def _needs_engine(self, cell: Cell) -> bool:
        if cell not in self._has_files:
            value = cell.value
            self._has_files[cell] = (
                not isinstance(value, torch.Tensor) and value.numel > 0 and bool(value.files())
            )
        return self._has_files[cell]

    def _in_format(self, block: Block) -> Block:
        """The engine makes a batch of images as the loader is to deliver it."""
        dtype, channels_last = block.dtype, block.channels_last
        if not dtype.is_floating_point and dtype != torch.uint8:
            return block
        if self._memory_format is not None:
            channels_last = self._memory_format == torch.channels_last
        if self._dtype is not None and self._dtype.is_floating_point:
            dtype = self._dtype
        return Block(block.shape, dtype, channels_last)

    def work(self, slabs: SlabPool) -> RenderRequest | None:
        """What makes the tensors of all the slots."""
        inputs, recorded = tape.record(self._outputs)
        tape_inputs = list(map(self._add_input, inputs))
        if not self._rows:
            return None
        files = [file for file in self.files if not file.is_frame]
        contents = [file.data or b"" for file in files]
        sizes = np.array(list(map(len, contents)), np.int64)
        clips, of_clips, frame_count = None, list[bytes | memoryview](), 0
        if len(files) < len(self.files):
            packer = self._put_frames_last(files)
            (clips, of_clips), frame_count = packer.packed(int(sizes.sum())), packer.frame_count
        sources, *sizes_after = np.array(self._rows, np.int64).T
        rows = rows_in_turn(np.array(list(map(len, self._steps)), np.int64))
        rows[:, 0] = sources
        return RenderRequest(
            lease=slabs.fill([*self._steps, *self._tables, *contents, *of_clips]),
            step_bytes=sum(map(len, self._steps)),
            table_bytes=sum(map(len, self._tables)),
            extents=np.stack([sizes.cumsum() - sizes, np.where(sizes, sizes, -1)], 1),
            names=[file.name for file in files],
            clips=clips,
            frame_count=frame_count,
            rows=rows,
            sizes=np.stack(sizes_after, 1),
            blocks=self._blocks,
            real_images=self._real_images,
            tape=recorded,
            tape_inputs=tape_inputs,
            has_format=self._dtype is not None or self._memory_format is not None,
        )

    def _put_frames_last(self, others: list[File]) -> ClipPacker:
        """The engine numbers frames after the other files, so the rows are written again."""
        packer = ClipPacker((file for file in self.files if type(file) is FrameFile), len(others))
        numbers = {file: number for number, file in enumerate(others)}
        numbers.update(packer.numbers.items())
        for row, recording in enumerate(self._recordings):
            source, chain = recording.program(numbers.__getitem__)
            self._steps[row] = chain + self._steps[row][len(chain) :]
            self._rows[row] = source, *recording.size
        return packer

    def _add_input(self, value: tape.Input) -> int:
        if not isinstance(value, tape.Pool):
            return self._add_block(value, _block_for(value))
        dtype, counts, arrangements = value.pictures[0].dtype, [], []
        for picture in value.pictures:
            is_grey = picture.table.channels == 1
            self._add_row(picture, dtype, is_grey)
            counts.append(picture.numel)
            arrangements.append(
                Arrangement.GREY if is_grey else Arrangement(picture.is_interleaved)
            )
        self._blocks.append(FlatBlock(dtype, np.array(counts), np.array(arrangements)))
        return len(self._blocks) - 1

    def _add_block(self, value: Picture | Stack, block: Block) -> int:
        number, places, real = len(self._blocks), [], {}
        for place, image in enumerate(value.images):
            # What is left of a preallocated batch need not travel.
            if (
                isinstance(image, torch.Tensor)
                and (colour := pictures.colour_of(image)) is not None
            ):
                image = pictures.filled(tuple(image.shape), colour) or image
            if isinstance(image, Picture):
                places.append(place)
                self._add_row(image, block.dtype, is_grey=block.shape[-3] == 1)
            else:
                real[place] = image
        if real:
            self._real_images.append(RealImages(number, list(real), torch.stack([*real.values()])))
            block = dataclasses.replace(block, places=places)
        self._blocks.append(block)
        return number

    def _add_row(self, picture: Picture, dtype: torch.dtype, is_grey: bool) -> None:
        recording, table, patches, _ = picture
        source, chain = recording.program(self._number_of)
        if type(table) is FloatTable:
            chain += table.conversion(dtype, is_grey)
        else:
            table_number = self._tables.setdefault(table.packed(dtype), len(self._tables))
            chain += ops.convert(table_number, dtype.itemsize, is_grey)
        for rect, values in patches:
            uniform = math.prod(values.shape[1:]) == 1
            chain += ops.erase(*rect, uniform, bytes_of(values.to(dtype)))
        self._steps.append(chain)
        self._recordings.append(recording)
        self._rows.append((source, *recording.size))

    def _number_of(self, file: File) -> int:
        return self.files.setdefault(file, len(self.files))


def _block_for(value: Picture | Stack) -> Block:
    shape = value.shape if type(value) is Picture else (len(value.images), *value.shape[-3:])
    return Block(shape, value.dtype, value.is_interleaved)
