"""The compiled route: batches of indices become recipes, with no worker processes."""

import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import torch
import torch.distributed
from torch.utils.data import DataLoader, default_collate

from torchdali._engine.devices import default_threads
from torchdali._engine.engine import MOST_IN_FLIGHT, Engine
from torchdali._engine.nested import map_tensors
from torchdali._engine.outputs import Stacked
from torchdali._engine.probe import describe_mismatch, pillow_pass_order
from torchdali._engine.recipe import Program, Programs, Recipe
from torchdali._engine.steps import PassOrder
from torchdali._loader.datasets import CompiledDataset
from torchdali._loader.formats import ImageFormat
from torchdali._loader.report import Ledger
from torchdali._loader.transforms import NotCompilable, class_name


@dataclass(frozen=True)
class Compiled:
    dataset: CompiledDataset
    pass_order: PassOrder


def compile_loader(loader: DataLoader[Any]) -> Compiled:
    """Raises NotCompilable. It draws no random numbers."""
    dataset = CompiledDataset(loader.dataset)
    if loader.batch_sampler is None:
        raise NotCompilable("batch_size=None turns batching off")
    if loader.collate_fn is not default_collate:
        raise NotCompilable(f"collate_fn {class_name(loader.collate_fn)} is not the default one")
    pass_order = pillow_pass_order()
    if pass_order is None:
        raise NotCompilable(describe_mismatch())
    return Compiled(dataset, pass_order)


@dataclass(frozen=True)
class Seed:
    """The stock loader's base seed, and the epochs for which persistent workers have kept it."""

    base: int
    epochs_kept: int = 0

    def for_this_rank(self) -> int:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            rank = torch.distributed.get_rank()
        else:
            rank = int(os.environ.get("RANK", 0))
        return _mix(self.base, self.epochs_kept, rank)


def _mix(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0]) >> 1


def start_sampling(loader: DataLoader[Any], kept: Seed | None) -> tuple[Iterator[Any], Seed]:
    """Uses the sampler and the generator exactly as the stock loader does when it has workers."""
    batch_sampler: Any = loader.batch_sampler
    if kept is not None:
        return iter(batch_sampler), Seed(kept.base, kept.epochs_kept + 1)
    iter(batch_sampler)  # The stock loader discards its first iterator, which may have drawn.
    base = torch.empty((), dtype=torch.int64).random_(generator=loader.generator).item()
    return iter(batch_sampler), Seed(int(base))


class RecipeWriter:
    """Turns an epoch's batches of indices into recipes, in order."""

    def __init__(self, compiled: Compiled, format: ImageFormat, pin: bool, seed: int) -> None:
        programs = [Program(p.steps, format.cast(p.table)) for p in compiled.dataset.programs]
        self._compiled = compiled
        self._programs = Programs(programs)
        memory_format = format.memory_format or torch.contiguous_format
        self._layout = Stacked(programs[0].table.dtype, memory_format, pin)
        self._transforms_targets = any(t is not None for t in compiled.dataset.target_transforms)
        self._seed = seed
        self._position = 0

    def write(self, indices: Sequence[Any]) -> Recipe:
        """This runs on the training thread, so its loops over samples are all in C."""
        dataset = self._compiled.dataset
        first_position = self._position
        self._position += len(indices)
        entries, folders = dataset.gather(indices)
        paths, targets = (list(map(itemgetter(field), entries)) for field in (0, 1))
        if set(map(type, paths)) != {str}:
            paths = list(map(os.fsdecode, paths))
        if self._transforms_targets:
            targets = self._transform_targets(targets, folders, first_position)
        labels = _collate(targets)
        if self._layout.pin_memory:
            labels = map_tensors(labels, torch.Tensor.pin_memory)
        return Recipe(
            sources=paths,
            programs=self._programs,
            rows=self._programs.rows(list(map(dataset.program_numbers.__getitem__, folders))),
            layout=self._layout,
            pass_order=self._compiled.pass_order,
            seed=self._seed,
            first_position=first_position,
            labels=labels,
        )

    def _transform_targets(
        self, targets: list[Any], folders: list[int], position: int
    ) -> list[Any]:
        transforms = map(self._compiled.dataset.target_transforms.__getitem__, folders)
        # In a stock worker, a target_transform would not draw from this process's generator.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(_mix(self._seed, position))
            return [
                target if transform is None else transform(target)
                for target, transform in zip(targets, transforms, strict=True)
            ]


def _collate(targets: list[Any]) -> Any:
    if set(map(type, targets)) == {int}:
        return torch.from_numpy(np.array(targets, np.int64))  # The same, in a third of the time.
    return default_collate(targets)


class CompiledEpoch:
    def __init__(
        self,
        loader: DataLoader[Any],
        index_batches: Iterator[Any],
        writer: RecipeWriter,
        device: torch.device,
        ledger: Ledger,
    ) -> None:
        self._batch_sampler: Any = loader.batch_sampler
        self._index_batches: Iterator[Any] | None = index_batches
        self._writer = writer
        self._on_gpu = device.type == "cuda"
        self._ledger = ledger
        self._timeout = loader.timeout or None
        self._engine = Engine(device, loader.num_workers or default_threads(device))
        # The sampler runs as far ahead as the stock loader's would, in case it shares a generator
        # with the training loop. The engine needs only the nearest of those batches.
        self._sampled: deque[Any] = deque()
        for _ in range((loader.prefetch_factor or 0) * loader.num_workers or MOST_IN_FLIGHT):
            self._sample()
        self._feed()

    def __iter__(self) -> "CompiledEpoch":
        return self

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __next__(self) -> list[Any]:
        engine = self._engine
        if len(engine) == 0:
            raise StopIteration
        started = time.perf_counter()
        queued = len(engine)
        try:
            return self._deliver()
        finally:
            if len(engine) < queued:
                self._sample()
                self._feed()
            self._ledger.wait_seconds += time.perf_counter() - started

    def _deliver(self) -> list[Any]:
        result = self._engine.take(self._timeout)
        self._ledger.samples += result.count
        self._ledger.pillow_decoded += result.pillow_decoded
        if self._on_gpu:
            self._ledger.recent_batches.append(result)
        return [result.images, result.labels]

    def _sample(self) -> None:
        if self._index_batches is None:
            return
        try:
            # A copy, as some samplers refill one list.
            self._sampled.append(list(next(self._index_batches)))
        except StopIteration:
            self._index_batches = None
        except Exception as error:
            self._sampled.append(error)

    def _feed(self) -> None:
        engine = self._engine
        engine.run_ahead()
        while self._sampled and len(engine) < MOST_IN_FLIGHT:
            indices = self._sampled.popleft()
            try:
                if isinstance(indices, Exception):
                    raise indices
                engine.add(self._writer.write(indices))
            except Exception as error:
                engine.add_failure(error)
        if len(engine) == 0:
            engine.close()
