"""WebDataset: tar archives in which neighbours with one base name make a sample."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from torchdali._dali.data.batch import Batch
from torchdali._dali.formats.records import RecordFiles, Records, payloads_of
from torchdali._io.formats.record_files import Listing, Loaded
from torchdali._io.sources import Names
from torchdali._program.types import RecordFormat

_HEADER_BYTES = 512


class WebDataset(Records):
    """A sample has a part for each output. A missing one is at offset zero."""

    def __init__(
        self,
        paths: Sequence[str],
        index_paths: Sequence[str] | None,
        outputs: Sequence[str],
        dtypes: Sequence[torch.dtype],
        case_sensitive: bool,
        when_missing: str,
    ) -> None:
        self._files = RecordFiles(RecordFormat.WEBDATASET, paths, index_paths)
        self._outputs = outputs
        self._dtypes = dtypes
        self._fold = str if case_sensitive else str.lower
        self._when_missing = when_missing
        extents, name_offsets, self._names = zip(*self._files.map(self._list), strict=True)
        self._name_offsets = np.concatenate(name_offsets)
        super().__init__(self._files, extents)

    def outputs(self, loaded: Loaded, indices: Any) -> tuple[Batch, ...]:
        batches = []
        for output, dtype in enumerate(self._dtypes):
            names = Names(functools.partial(self._component_name, output), indices)
            batch: Batch = payloads_of(loaded, output, names)
            if dtype != torch.uint8:
                shapes = batch.shapes // dtype.itemsize
                batch = batch.passing_info_to(Batch(batch.data.view(dtype), shapes))
            batches.append(batch)
        return tuple(batches)

    def _component_name(self, output: int, index: int) -> str:
        file, offset = self.file_of(index), self.extents[index, output, 0]
        if offset == 0:
            return ""
        names, start = self._names[file], int(self._name_offsets[index, output])
        name = os.fsdecode(names[start : names.index(0, start)])
        return f"{self._files.paths[file]}:{offset}:{name}"

    def _list(self, file: int) -> tuple[Any, Any, bytes]:
        extents, name_offsets, names = [], [], bytearray()
        for listing in self._files.listings(file):
            members = self._choose(file, listing)
            extents.append(np.append(listing.extents, [[0, 0]], 0)[members])
            name_offsets.append(np.append(listing.members[:, 2] + len(names), 0)[members])
            names += listing.names
        narrow = np.concatenate(name_offsets).astype(np.min_scalar_type(len(names)))
        return np.concatenate(extents), narrow, bytes(names)

    def _choose(self, file: int, listing: Listing) -> Any:
        """For each sample and output, the first member that has one of its extensions, or -1."""
        (offsets, sizes), (samples, extensions, _) = listing.extents.T, listing.members.T
        if (misplaced := (offsets % _HEADER_BYTES != 0) | (offsets == 0)).any():
            raise self._files.error(file, offsets[misplaced.argmax()], "no member can start here")
        chosen = np.full((samples.max(initial=-1) + 1, len(self._outputs)), -1)
        path, found = self._files.paths[file], list(map(self._fold, listing.extensions))
        for output, ext in enumerate(self._outputs):
            wanted = set(self._fold(ext).split(";")) - {""}
            members = np.flatnonzero(np.array([x in wanted for x in found], bool)[extensions])
            members = members[np.diff(samples[members], prepend=-1) != 0]
            chosen[samples[members], output] = members
        if self._when_missing == "error" and (chosen < 0).any():
            sample, output = np.argwhere(chosen < 0)[0]
            raise ValueError(
                f"{path} at offset {offsets[samples.searchsorted(sample)]}: the sample has no "
                f"component {self._outputs[output]!r}"
            )
        if self._when_missing == "skip":
            chosen = chosen[(chosen >= 0).all(1)]
        widths = [dtype.itemsize for dtype in self._dtypes]
        if (odd := (chosen >= 0) & (sizes[chosen] % widths != 0)).any():
            sample, output = np.argwhere(odd)[0]
            member = chosen[sample, output]
            raise ValueError(
                f"{path} at offset {offsets[member]}: {sizes[member]} bytes are not a whole "
                f"number of {self._dtypes[output]}"
            )
        return chosen
