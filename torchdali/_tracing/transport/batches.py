"""A collated batch as it travels: the batch itself, and the work that its tensors wait for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._compat.modes import default_modes
from torchdali._engine.outputs import Block, Blocks, FlatBlock
from torchdali._engine.recipe import Recipe
from torchdali._io.sources import Bundle
from torchdali._program.programs import PackedPrograms
from torchdali._program.types import PassOrder
from torchdali._runtime.codecs import needs_host
from torchdali._tracing.proxies.memory.tape import Tape, play
from torchdali._tracing.tracer import Tally
from torchdali._tracing.transport.clips import PackedClips
from torchdali._tracing.transport.slabs import Lease
from torchdali._tracing.transport.waiting import Slot, WaitingBatch


class RealImages(NamedTuple):
    """The images of a block that were made in the worker."""

    block: int
    places: list[int]
    images: torch.Tensor


@dataclass(frozen=True)
class RenderRequest:
    """The slab holds the steps, the tables, the files and the clips, in that order."""

    lease: Lease
    step_bytes: int
    table_bytes: int
    extents: NDArray[np.int64]
    names: list[str]
    clips: PackedClips | None
    frame_count: int  # The frames that the dataset has asked for to get those clips.
    rows: NDArray[np.int64]
    sizes: NDArray[np.int64]
    blocks: list[Block | FlatBlock]
    real_images: list[RealImages]
    tape: Tape
    tape_inputs: list[int]  # Blocks.
    has_format: bool  # The loader has a `dtype` or a `memory_format`.

    def recipe(
        self, pass_order: PassOrder, pin_memory: bool, on_damage: Callable[[str, int], None]
    ) -> Recipe:
        """The recipe for the engine.

        `on_damage` is told of each clip that its library has decoded after all.
        """
        memory, end_of_tables = self.lease.memory, self.step_bytes + self.table_bytes
        steps, tables = memory[: self.step_bytes], memory[self.step_bytes : end_of_tables]
        recipe = Recipe(
            Bundle(memory[end_of_tables:], self.extents, self.names),
            PackedPrograms(torch.from_numpy(steps), torch.from_numpy(tables)),
            self.rows,
            Blocks(self.blocks, self.sizes, pin_memory),
            pass_order,
        )
        if self.clips is None:
            return recipe
        return self.clips.add_to(recipe, memory[end_of_tables:], on_damage)

    def keeps_host_busy(self) -> bool:
        """Whether, going by its first files, more than a few are not for the GPU's decoder."""
        if self.clips is not None:
            return True
        files = self.lease.memory[self.step_bytes + self.table_bytes :]
        sample = [files[start : start + size] for start, size in self.extents[:64] if size > 0]
        return 16 * sum(map(needs_host, sample)) > len(sample)

    @property
    def needs_torch(self) -> bool:
        return bool(self.real_images or self.tape.entries)

    def fill(
        self,
        batch: WaitingBatch,
        blocks: Sequence[torch.Tensor],
        finish: Callable[[torch.Tensor], torch.Tensor],
    ) -> tuple[object, list[torch.Tensor]]:
        """Returns the finished batch, and the tensors that it has gained. Call it only once."""
        gained: dict[int, torch.Tensor] = {}  # By id.

        def tensor_for(slot: Slot) -> torch.Tensor:
            tensor = (played if slot.on_tape else blocks)[slot.number]
            tensor = finish(tensor if slot.window is None else tensor.as_strided(*slot.window))
            if id(tensor) in gained:  # Aliases share their memory, but not their shape.
                tensor = tensor.detach()
            gained[id(tensor)] = tensor
            return tensor if slot.kind is torch.Tensor else tensor.as_subclass(slot.kind)

        with default_modes(keeps_inference=True):
            for number, places, images in self.real_images:
                block = blocks[number]
                flat = block if block.ndim == 4 else block.view(-1, *block.shape[-3:])
                flat[places] = images.to(block.device, block.dtype)
            inputs = [blocks[number] for number in self.tape_inputs]
            played = play(self.tape, inputs, blocks[0].device)
            finished = batch.finish(tensor_for, is_stock=blocks[0].is_cpu and not self.has_format)
        return finished, list(gained.values())


@dataclass(frozen=True)
class Manifest:
    """What a batch needs from the engine. The class hides it from torch's pin-memory thread."""

    work: RenderRequest | None
    tally: Tally
    worker: int
    serial: int  # How many batches the worker has made, with this one.
    # The distinct files that go to the engine, whose `Result.pillow_decoded` counts those of them
    # that it then leaves to Pillow. The sum over batches never exceeds that of `Tally.opened`.
    accelerated: int


class TracedBatch(NamedTuple):
    batch: Any  # A WaitingBatch if the manifest has work, and otherwise the finished batch.
    manifest: Manifest
