"""Writes the compiled route's recipes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate

from torchdali._engine.outputs import Stacked
from torchdali._engine.recipe import Recipe
from torchdali._io.caching import FileCache
from torchdali._io.stores.messages import DiskCache
from torchdali._loader.compile.compiling import Compiled
from torchdali._loader.errors.bad_samples import MOST_REPLACEMENTS, BadSample, OnError, replacements
from torchdali._loader.errors.failures import is_outage
from torchdali._loader.routes.formats import ImageFormat
from torchdali._loader.state.randomness import mix
from torchdali._loader.state.sampling import Order
from torchdali._program.programs import Program, Programs
from torchdali._runtime.nested import map_tensors


@dataclass(frozen=True)
class Delivery:
    """How batches are to be handed over, and what becomes of their files."""

    format: ImageFormat
    pin_memory: bool
    moves_labels: bool
    on_error: OnError
    drawable_samples: int
    cache: FileCache | None
    disk_cache: DiskCache | None


class RecipeWriter:
    """Turns an epoch's batches of indices into recipes, in order."""

    def __init__(self, compiled: Compiled, delivery: Delivery, order: Order) -> None:
        self._delivery = delivery
        self._seed = order.progress.seed_for_this_rank()
        self._position = order.first_position
        self._previous: Any = order.behind[-1] if order.behind else ()
        self._use(compiled)

    def _use(self, compiled: Compiled) -> None:
        format = self._delivery.format
        programs = [Program(p.steps, format.cast(p.table)) for p in compiled.dataset.programs]
        self._compiled = compiled
        self._programs = Programs(programs)
        memory_format = format.memory_format or torch.contiguous_format
        self._layout = Stacked(programs[0].table.dtype, memory_format, self._delivery.pin_memory)
        self._transforms_targets = any(t is not None for t in compiled.dataset.target_transforms)
        self._folders: list[int] = []
        self._rows = self._programs.rows([])

    @property
    def place(self) -> tuple[int, Sequence[Any]]:
        """The next batch's position in the epoch, and the indices of the batch before it."""
        return self._position, self._previous

    def rewind(self, place: tuple[int, Sequence[Any]], compiled: Compiled) -> None:
        self._use(compiled)
        self._position, self._previous = place

    @property
    def reads_from_device(self) -> bool:
        return bool(self._delivery.cache and self._delivery.cache.device)

    def write(self, indices: Sequence[Any]) -> Recipe:
        if len(indices) == 0:
            raise IndexError("the batch sampler gave an empty batch")
        position, self._position = self._position, self._position + len(indices)
        others = None
        if self._delivery.on_error == "replace":
            neighbours, self._previous = [*self._previous, *indices], indices
            drawable = self._delivery.drawable_samples
            others = replacements(drawable, neighbours, mix(self._seed, position))
        return self._recipe(indices, position, others, range(len(indices)), skipped=(), attempt=0)

    def _recipe(
        self,
        indices: Sequence[Any],
        position: int,
        others: Iterator[Any] | None,
        places: Sequence[int | None],
        skipped: tuple[BadSample, ...],
        attempt: int,
    ) -> Recipe:
        """This runs on the training thread, so its loops over samples are all in C."""
        dataset = self._compiled.dataset
        entries, folders = dataset.gather(indices)
        paths, targets = (list(map(itemgetter(field), entries)) for field in (0, 1))
        if set(map(type, paths)) != {str}:
            paths = list(map(os.fsdecode, paths))
        if self._transforms_targets:
            targets = self._transform_targets(targets, folders, position)
        labels = _collate(targets) if targets else None
        if self._layout.pin_memory:
            labels = map_tensors(labels, torch.Tensor.pin_memory)

        def recover(errors: Mapping[int, Exception]) -> Recipe:
            for error in filter(is_outage, errors.values()):
                raise error
            lost = (BadSample.of(paths[row], errors[row], places[row]) for row in sorted(errors))
            kept = [
                (index, place) if row not in errors else (next(others), None)  # type: ignore[arg-type]
                for row, (index, place) in enumerate(zip(indices, places, strict=True))
                if row not in errors or others is not None
            ]
            new_indices, new_places = ([pair[field] for pair in kept] for field in (0, 1))
            return self._recipe(
                new_indices, position, others, new_places, (*skipped, *lost), attempt + 1
            )

        recovers = self._delivery.on_error != "raise" and attempt < MOST_REPLACEMENTS
        return Recipe(
            sources=paths,
            programs=self._programs,
            rows=self._rows_for(folders),
            layout=self._layout,
            pass_order=self._compiled.pass_order,
            seed=self._seed,
            first_position=position,
            labels=labels,
            moves_labels=self._delivery.moves_labels,
            recover=recover if recovers else None,
            skipped=skipped,
            cache=self._delivery.cache,
        )

    def _rows_for(self, folders: list[int]) -> NDArray[np.int64]:
        if folders != self._folders:  # With one folder, only the last batch differs.
            numbers = self._compiled.dataset.program_numbers
            self._rows = self._programs.rows(list(map(numbers.__getitem__, folders)))
            self._folders = folders
        return self._rows

    def _transform_targets(
        self, targets: list[Any], folders: list[int], position: int
    ) -> list[Any]:
        transforms = map(self._compiled.dataset.target_transforms.__getitem__, folders)
        # In a stock worker, a target_transform would not draw from this process's generator.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(mix(self._seed, position))
            return [
                target if transform is None else transform(target)
                for target, transform in zip(targets, transforms, strict=True)
            ]


def _collate(targets: list[Any]) -> Any:
    """torch hands each field over as a tuple, and text labels come back in it."""
    if set(map(type, targets)) == {int}:
        return torch.from_numpy(np.array(targets, np.int64))  # The same, but quicker.
    return default_collate(tuple(targets))  # type: ignore[arg-type]
