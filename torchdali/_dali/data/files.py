"""The contents of files, which stay where they were read so that the decoder needs no copy."""

import functools
from collections.abc import Sequence

import numpy as np
import torch

from torchdali._dali.data.batch import Batch
from torchdali._dali.data.op_context import CPU, op_context
from torchdali._dali.data.source_info import name_in_errors
from torchdali._engine.pillow import read_file
from torchdali._io.formats.record_files import gather
from torchdali._io.sources import Bundle, InMemory, Names
from torchdali._io.stores import reading
from torchdali._io.stores.urls import has_urls, redact


class Files(Batch):
    def __init__(self, bundle: Bundle) -> None:
        self._describe(bundle.extents[:, 1:], "", torch.uint8, CPU)
        self.bundle = bundle
        self.source_info = bundle.names

    def _make_data(self) -> torch.Tensor:
        op_context().note_data(int(self.sizes.sum()), len(self))
        return gather(self.bundle.memory, self.bundle.extents)


class UnreadFiles(Batch):
    """Paths that the engine will read, in a fused graph. It has no shapes and no data."""

    def __init__(self, paths: list[str]) -> None:
        self.source_info = self.paths = paths
        self.layout, self.dtype, self.device = "", torch.uint8, CPU

    def __len__(self) -> int:
        return len(self.paths)


def read_files(paths: Sequence[str]) -> Batch:
    if has_urls(paths):
        with op_context().waiting():
            return fetched_files(paths, reading.read_files(paths))
    return read_local_files(paths)


def read_local_files(paths: Sequence[str]) -> Batch:
    if op_context().only_plans:
        return UnreadFiles(list(paths))
    with op_context().waiting():
        memory, slots = op_context().pool.read(paths, pinned=op_context().stream is not None)
    files: Batch = Files(Bundle(memory.numpy(), slots, paths, memory))
    unread = np.flatnonzero(slots[:, 1] == 0).tolist()
    if not unread:
        return files
    samples = files.samples()
    for row in unread:  # Empty or huge; otherwise this raises the error.
        samples[row] = torch.from_numpy(np.frombuffer(read_file(paths[row]), np.uint8).copy())
    return files.passing_info_to(Batch.of_samples(samples))


def fetched_files(paths: Sequence[str], fetched: reading.Fetched) -> Files:
    for error in fetched.errors.values():
        raise error
    return Files(Bundle(fetched.memory, fetched.extents, list(map(redact, paths))))


def bundle_of(batch: Batch) -> Bundle:
    if isinstance(batch, Files):
        return batch.bundle
    if batch.dtype.itemsize != 1:
        raise TypeError(f"encoded data must be bytes, as uint8 or int8, got {batch.dtype}")
    names = Names(functools.partial(name_in_errors, batch), np.arange(len(batch)))
    return Bundle(batch.elements().view(np.uint8), np.stack([batch.offsets, batch.sizes], 1), names)


def contents_of(batch: Batch) -> list[InMemory]:
    """Each sample's bytes and name."""
    bundle = bundle_of(batch)
    return [bundle[row] for row in range(len(bundle))]
