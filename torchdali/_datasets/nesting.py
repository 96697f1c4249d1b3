"""Finds the shards inside Subsets and ConcatDatasets."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Subset

from torchdali._datasets.image_shards import ImageShards

_Numbers = NDArray[np.int64]


def shards_in(dataset: object) -> list[ImageShards]:
    """Subclasses count too. They may have skipped their base's constructor."""
    if isinstance(dataset, Subset):
        return shards_in(getattr(dataset, "dataset", None))
    if isinstance(dataset, ConcatDataset):
        return [shards for part in getattr(dataset, "datasets", ()) for shards in shards_in(part)]
    return [dataset] if isinstance(dataset, ImageShards) else []


def is_read_in_blocks(dataset: object) -> bool:
    return any(shards._shuffle_bytes for shards in shards_in(dataset))


def samples_of_shards(dataset: Any, indices: _Numbers) -> Iterator[tuple[ImageShards, _Numbers]]:
    """The samples that these indices stand for, unless a subclass has other ideas."""
    if isinstance(dataset, ImageShards) and len(indices):
        yield dataset, indices
    elif isinstance(dataset, Subset):
        chosen = np.array(list(map(dataset.indices.__getitem__, indices.tolist())), np.int64)
        yield from samples_of_shards(dataset.dataset, chosen)
    elif isinstance(dataset, ConcatDataset):
        starts, indices = np.array([0, *dataset.cumulative_sizes]), indices % len(dataset)
        parts = starts.searchsorted(indices, "right") - 1
        for part in np.unique(parts).tolist():
            own = indices[parts == part] - starts[part]
            yield from samples_of_shards(dataset.datasets[part], own)


def places_in_storage(dataset: Any) -> _Numbers | None:
    """A number for each sample that sorts them as they are stored. None if their indices do."""
    places = None
    if isinstance(dataset, Subset):
        chosen = np.array(dataset.indices, np.int64) % len(whole := dataset.dataset)  # type: ignore[arg-type]
        places = chosen if (inner := places_in_storage(whole)) is None else inner[chosen]
    elif isinstance(dataset, ConcatDataset):
        parts = list(map(places_in_storage, dataset.datasets))
        if any(own is not None for own in parts):
            ends = itertools.pairwise([0, *dataset.cumulative_sizes])
            places = np.concatenate(
                [
                    np.arange(start, end) if own is None else start + own.argsort().argsort()
                    for own, (start, end) in zip(parts, ends, strict=True)
                ]
            )
    return places if places is not None and len(places) == len(dataset) else None
