"""One recipe's way through the native library."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from torchdali._engine.native import create_batch, ops
from torchdali._engine.nested import map_tensors
from torchdali._engine.outputs import UnequalSizes
from torchdali._engine.pillow import decode_with_pillow, most_pixels_allowed, warn_of_large_images
from torchdali._engine.recipe import Recipe, Source
from torchdali._engine.workers import Workers

_NO_EXTENTS = torch.empty(0, dtype=torch.int64, device="cpu")


@dataclass(frozen=True)
class Result:
    images: Any
    labels: Any
    count: int
    pillow_decoded: int


class Job:
    """Constructing it does the host's share of the work; `run` makes the pixels."""

    def __init__(self, recipe: Recipe, workers: Workers) -> None:
        self._recipe = recipe
        self._batch = create_batch()
        self._source_sizes = np.empty((len(recipe.sources), 2), np.int64)
        self._output_sizes = np.empty((len(recipe.rows), 2), np.int64)
        # The native batch points into both of these.
        self._staging = self._read(workers)
        self._supplied: list[torch.Tensor] = []

        warn_of_large_images(recipe.sources, self._source_sizes)
        self._ask_pillow((self._source_sizes[:, 0] == 0).nonzero()[0].tolist(), workers)
        self._plan()

    def run(self, workers: Workers) -> Result:
        recipe, device = self._recipe, workers.device
        try:
            images, addresses = recipe.layout.allocate(self._output_sizes, device)
        except UnequalSizes as error:
            raise RuntimeError(self._describe_unequal_sizes(error.row)) from None
        labels = map_tensors(recipe.labels, lambda label: label.to(device, non_blocking=True))
        destinations = torch.from_numpy(addresses)
        while damaged := workers.backend.run(self._batch, destinations, recipe.programs.tables):
            self._ask_pillow(damaged, workers)
        workers.staging.give_back(self._staging)
        return Result(images, labels, len(recipe.rows), len(self._supplied))

    def _read(self, workers: Workers) -> torch.Tensor:
        count = len(self._recipe.sources)
        paths, extents = _pack_sources(self._recipe.sources)
        staging = workers.staging.take(count)
        while True:
            needed = ops().read(
                self._batch.address,
                workers.pool.address,
                paths,
                extents,
                staging,
                most_pixels_allowed(),
                torch.from_numpy(self._source_sizes),
            )
            workers.staging.note_use(count, needed)
            if needed <= staging.numel():
                return staging
            staging = workers.staging.take(count, at_least=needed)

    def _ask_pillow(self, indices: list[int], workers: Workers) -> None:
        sources = [self._recipe.sources[index] for index in indices]
        decoded = workers.pillow.map(decode_with_pillow, sources)
        for index, source, pixels in zip(indices, sources, decoded, strict=True):
            planned = self._source_sizes[index].tolist()
            if planned not in ([0, 0], [pixels.shape[1], pixels.shape[0]]):
                raise OSError(f"cannot decode {source}: the file changed while it was being read")
            self._supplied.append(pixels)
            ops().supply(self._batch.address, index, pixels)

    def _plan(self) -> None:
        recipe = self._recipe
        failed_row = ops().plan(
            self._batch.address,
            torch.from_numpy(recipe.rows),
            recipe.programs.steps,
            int(recipe.pass_order),
            recipe.seed,
            recipe.first_position,
            torch.from_numpy(self._output_sizes),
        )
        if failed_row >= 0:
            problem = ops().plan_error(self._batch.address)
            raise ValueError(f"cannot transform {recipe.source_of(failed_row)}: {problem}")

    def _describe_unequal_sizes(self, other_row: int) -> str:
        first, other = (
            "{} gives {}x{}".format(self._recipe.source_of(row), *self._output_sizes[row])
            for row in (0, other_row)
        )
        return (
            f"each image of a batch must be of equal size, but {first} and {other} "
            "(width x height). End the geometry with a crop, or a resize to a fixed size."
        )


def _pack_sources(sources: Sequence[Source]) -> tuple[torch.Tensor, torch.Tensor]:
    """The `paths` and `extents` of the native `read`."""
    paths = [source if isinstance(source, str) else "" for source in sources]
    text = bytearray(os.fsencode("\0".join(paths) + "\0"))
    if text.count(0) != len(paths):
        bad = next(path for path in paths if "\0" in path)
        raise ValueError(f"the path {bad!r} contains a null character")
    extents = _NO_EXTENTS
    if "" in paths:
        # An empty path gets an empty extent, and then Pillow's error for it.
        pairs = [
            (0, 0) if isinstance(source, str) else (source.data.ctypes.data, source.data.size)
            for source, path in zip(sources, paths, strict=True)
            if not path
        ]
        extents = torch.from_numpy(np.array(pairs, np.int64))
    return torch.frombuffer(text, dtype=torch.uint8), extents
