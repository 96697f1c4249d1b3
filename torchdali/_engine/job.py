"""One recipe's way through the native engine: Python's answers to its events."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from torchdali._engine.context import Context
from torchdali._engine.lanes import LEAST_RUNNING, IndexNeeds, Lane
from torchdali._engine.outputs import UnequalSizes
from torchdali._engine.pillow import decode_with_pillow
from torchdali._engine.recipe import Recipe
from torchdali._engine.video.planes import Planes
from torchdali._io.pixel_limit import most_pixels_allowed, warn_of_large_images
from torchdali._io.read_errors import is_error, raise_read_error
from torchdali._io.sources import Bundle, DecodedFrames, Resident, pack_sources
from torchdali._program.types import Event, EventKind, PillowSource, Size
from torchdali._runtime.memory import NOTHING, PixelAllowance
from torchdali._runtime.native import ops, records_in
from torchdali._runtime.nested import map_tensors
from torchdali._runtime.streams import on_stream
from torchdali._runtime.threads import Task

_Resources = tuple[torch.Tensor, torch.Tensor, int, int]  # Scratch, pinned memory and two streams.
_NO_RESOURCES = NOTHING, NOTHING, 0, 0  # What the CPU back end takes in place of a lane's.


@dataclass(frozen=True)
class Result:
    images: Any
    labels: Any
    count: int
    pillow_decoded: int
    skipped: Sequence[str]
    clip_decoders: Mapping[str, int] = field(default_factory=dict)  # How many clips each took.
    has_only_short_clips: bool = False


class Superseded(Exception):
    """The job had bad sources, and its recipe has given another in its place."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe


class Job:
    """The native job points into this object's arrays and its recipe's, until it is done or
    discarded. So an array must own its memory, or keep alive whatever does."""

    def __init__(self, recipe: Recipe, context: Context) -> None:
        self._recipe = recipe
        self._source_count = recipe.source_count
        self._sizes = np.empty((self._source_count + len(recipe.rows), len(Size._fields)), np.int64)
        self._packed = pack_sources(recipe.sources)
        self._lent = _staging_of(recipe)
        own = self._lent is None
        self._staging = context.staging.take(len(recipe.sources)) if own else self._lent
        self._supplied: list[torch.Tensor] = []
        self._pillow_decoded: set[int] = set()
        self._pillow_sizes: dict[int, tuple[int, int]] = {}  # Of the sources that it has opened.
        self.planned: Event | None = None  # While it waits for its start, or for that of its index.
        self._most_indexing_cost = context.balance.most_cost
        self._index_needs = IndexNeeds()
        self._indexes: list[torch.Tensor] = []
        self._outputs: tuple[object, object] | None = None  # Images and labels.
        self._destinations = NOTHING
        self._lane: Lane | None = None
        self.decodes: dict[int, Task[torch.Tensor]] = {}  # By source.
        self.result: Result | None = None
        self.ticket = -1  # The native engine gets the job once its clips are decoded.
        self.clips: list[Task[Planes]] = []  # Until then.
        self._planes: list[Planes] = []
        self._frames = self._packed.frames
        context.jobs.add(self)  # First: Ctrl-C may strike as the call returns.
        try:
            if recipe.clips:
                self._start_clips(context)
            else:
                self._submit(context)
        except RuntimeError:  # The engine has refused it.
            self._release(context)
            raise

    def _submit(self, context: Context) -> None:
        recipe, (paths, extents, memory, pieces, _) = self._recipe, self._packed
        self.ticket = ops().submit(
            context.engine,
            paths,
            extents,
            memory,
            torch.from_numpy(recipe.rows),
            recipe.programs.nodes,
            recipe.programs.tables,
            int(recipe.pass_order),
            recipe.seed,
            recipe.first_position,
            most_pixels_allowed(),
            recipe.cache.handle if recipe.cache else 0,
            self._staging,
            torch.from_numpy(self._sizes),
            pieces,
            self._frames,
            recipe.rows_per_sample,
            self._most_indexing_cost,
        )

    def _start_clips(self, context: Context) -> None:
        clips, decoders = self._recipe.clips, context.clip_decoders
        context.depth_for_clips = context.depth_for_clips or decoders.depth(len(clips))
        decoders.start_processes_if_needed()
        self.clips = list(map(decoders.submit, clips))

    def wait_for_clips(self, seconds: float) -> None:
        for task in reversed(self.clips):
            if not task.done():
                return task.wait(seconds)

    def _submit_frames(self, context: Context) -> None:
        tasks, self.clips = self.clips, []
        self._recover_from(dict(enumerate(tasks, len(self._recipe.sources))))
        self._planes = [task.result() for task in tasks]
        self._frames = torch.from_numpy(np.concatenate([own.records for own in self._planes]))
        held = sum(own.nbytes for own in self._planes)
        context.depth_for_clips = context.clip_decoders.depth(len(tasks), held)
        self._submit(context)

    def answer(self, event: Event, context: Context) -> None:
        """If this or `advance` raises, the native job is at rest and must be discarded."""
        sources = self._recipe.sources
        self._leave_lane()
        if event.kind == EventKind.DONE:
            assert self._outputs is not None
            counts = (
                len(self._recipe.rows) // self._recipe.rows_per_sample,
                len(self._pillow_decoded),
            )
            decoders = Counter(own.decoder for own in self._planes) if self._planes else {}
            is_short = bool(self._planes) and all(own.was_short for own in self._planes)
            self.result = Result(*self._outputs, *counts, self._recipe.skipped, decoders, is_short)
            self._release(context)
        elif event.kind == EventKind.PLANNED:
            context.staging.note_use(len(sources), event.staging_bytes)
            if self._most_indexing_cost:
                self._index_needs = IndexNeeds(*ops().needs_of_index(context.engine, self.ticket))
            if self._index_needs.scratch:
                context.depth_for_indexes = context.sharing.depth(len(sources))
            elif self._outputs is None:
                sizes = self._sizes[: len(sources)]
                warn_of_large_images(sources, sizes, event.largest_source_pixels)
            self.planned = event
        elif event.kind == EventKind.NEEDS_STAGING:
            context.staging.note_use(len(sources), event.staging_bytes)
            self._staging = context.staging.take(len(sources), at_least=event.staging_bytes)
            ops().read_again(context.engine, self.ticket, self._staging)
        elif event.kind == EventKind.NEEDS_PILLOW:
            fields = ops().sources_for_pillow(context.engine, self.ticket)
            self._start_decodes(
                records_in(fields, PillowSource, len(PillowSource._fields)), context
            )
        elif event.failed_row >= 0:
            source = self._recipe.source_of(event.failed_row)
            raise ValueError(f"cannot transform {source}: {self.discard(context)}")
        else:
            raise RuntimeError(f"torchdali could not make a batch: {self.discard(context)}")

    def advance(self, place: int, context: Context) -> None:
        """Starts what can start. `place` is the number of jobs and results ahead of this one."""
        if self.clips and all(task.done() for task in self.clips):
            self._submit_frames(context)
        if self.decodes:
            context.pillow_processes.start_if_needed()
            if all(decode.done() for decode in self.decodes.values()):
                self._supply(context)
        if self.planned is None:
            return
        if context.streams is None:
            if place < LEAST_RUNNING:
                self._start(context)
            return
        allocation = context.streams.allocation
        if self._index_needs.scratch:
            held = sum(index.numel() for job in context.jobs for index in job._indexes)
            if lane := context.lanes.idle_lane_for_index(self._index_needs, place, held):
                with on_stream(allocation):
                    self._indexes.append(lane.memory_for_index(self._index_needs))
                self._start_index(context, self._occupy(lane, self._indexes[-1], allocation))
        elif lane := context.lanes.idle_lane(self.planned, place):
            with on_stream(allocation):
                lane.make_room(self.planned)
                self._start(context, self._occupy(lane, lane.scratch, allocation))

    def discard(self, context: Context) -> str:
        """Returns the native job's error message."""
        if self not in context.jobs:
            return ""
        self._release(context)
        return str(ops().discard(context.engine, self.ticket)) if self.ticket >= 0 else ""

    def _release(self, context: Context) -> None:
        context.jobs.remove(self)
        self._indexes.clear()
        self._planes = []
        if self._staging is not self._lent:
            context.staging.give_back(self._staging)
        self._leave_lane()

    def _occupy(
        self, lane: Lane, scratch: torch.Tensor, allocation: torch.cuda.Stream
    ) -> _Resources:
        self._lane, lane.is_busy = lane, True
        return scratch, lane.pinned, lane.stream.cuda_stream, allocation.cuda_stream

    def _leave_lane(self) -> None:
        if self._lane is not None:
            self._lane.is_busy, self._lane = False, None

    def _start_decodes(self, waiting: Sequence[PillowSource], context: Context) -> None:
        """Starts as many decodes as fit in memory. The native job then asks for the rest."""
        self._supplied.clear()
        recipe, room = self._recipe, PixelAllowance()
        decode: Callable[..., torch.Tensor]
        decode = functools.partial(
            decode_with_pillow, processes=context.pillow_processes, opener=recipe.opener
        )
        if recipe.cache:
            decode = functools.partial(recipe.cache.decode, decode)
        admitted = set()  # The groups that have room. Each needs all its sources at once.
        for index, group, status, error_number in waiting:
            if is_error(status):  # It counts with the errors of this round's decodes.
                failure = str(recipe.sources[index]), status, error_number
                self.decodes[index] = context.pillow.submit(raise_read_error, *failure)
                continue
            how: tuple[object, ...] = (recipe.upright and not self._sizes[index].any(),)
            width, height = self._known_size(index)
            if width == 0:
                how += (room.claim,)
            elif not room.claim(width * height) and group not in admitted:
                continue
            elif group >= 0:
                admitted.add(group)
            self.decodes[index] = context.pillow.submit(
                decode, recipe.sources[index], recipe.to_rgb, *how
            )

    def _known_size(self, index: int) -> tuple[int, ...]:
        return self._pillow_sizes.get(index) or tuple(self._sizes[index].tolist())

    def _recover_from(self, decodes: Mapping[int, Task[object]]) -> None:
        errors = {
            index: error
            for index, decode in decodes.items()
            if isinstance(error := decode.exception(), Exception)
            and not isinstance(error, MemoryError)
        }
        if errors and self._recipe.recover is not None:
            raise Superseded(self._recipe.recover(errors))

    def _supply(self, context: Context) -> None:
        decodes, self.decodes = self.decodes, {}
        self._recover_from(decodes)
        for index, decode in decodes.items():
            pixels = decode.result()
            size = pixels.shape[1], pixels.shape[0]
            if self._known_size(index) not in ((0, 0), size):
                source = self._recipe.sources[index]
                raise OSError(f"cannot decode {source}: the file changed while it was being read")
            self._pillow_sizes[index] = size
            if pixels.numel():
                self._supplied.append(pixels)
                self._pillow_decoded.add(index)
            ops().supply(context.engine, self.ticket, index, pixels)
        ops().resume(context.engine, self.ticket)

    def _start_index(self, context: Context, resources: _Resources) -> None:
        self.planned = None
        ops().start_index(context.engine, self.ticket, *resources)

    def _start(self, context: Context, resources: _Resources = _NO_RESOURCES) -> None:
        assert self.planned is not None
        staged, self.planned = self.planned.staging_bytes, None
        if self._outputs is None:  # A job that runs again fills the same tensors.
            self._allocate(context.device)
            if staged and (cache := self._recipe.cache) and cache.device:
                cache.take_in(context.engine, self.ticket, self._staging)
        assert self._outputs is not None
        images = self._outputs[0]
        outputs = images if isinstance(images, list) else [images]
        ops().start(context.engine, self.ticket, self._destinations, outputs, *resources)

    def _allocate(self, device: torch.device) -> None:
        recipe = self._recipe
        sizes = self._sizes[self._source_count :]
        try:
            images, destinations = recipe.layout.allocate(sizes, device)
        except UnequalSizes as error:
            first, other = (
                "{} gives {}x{}".format(recipe.source_of(row), *sizes[row])
                for row in (0, error.row)
            )
            raise RuntimeError(
                f"each image of a batch must be of equal size, but {first} and {other} "
                "(width x height). End the geometry with a crop, or a resize to a fixed size."
            ) from None
        self._destinations = torch.from_numpy(destinations)
        labels = recipe.labels
        if recipe.moves_labels:
            labels = map_tensors(labels, lambda label: label.to(device, non_blocking=True))
        self._outputs = images, labels


def _staging_of(recipe: Recipe) -> Any:
    if isinstance(recipe.sources, Resident | DecodedFrames):
        return NOTHING
    return recipe.sources.staging if isinstance(recipe.sources, Bundle) else None
