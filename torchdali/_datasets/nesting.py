"""Finds our datasets inside Subsets, ConcatDatasets and users' wrappers.

The shards decide only the order and what is read ahead, so a wrong guess there costs only time.
"""

import itertools
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset

from torchdali._datasets.base import ImageDataset
from torchdali._datasets.image_shards import ImageShards
from torchdali._datasets.video_clips import ClipDataset

_Numbers = NDArray[np.int64]
_DEEPEST = 8  # A wrapper may refer to itself.


def shards_in(dataset: object, depth: int = _DEEPEST) -> list[ImageShards]:
    """The ImageShards within a dataset.

    Subclasses count too. They may have skipped their base's constructor.
    """
    if isinstance(dataset, ImageShards):
        return [dataset]
    if isinstance(dataset, Subset):
        parts = [getattr(dataset, "dataset", None)]
    elif isinstance(dataset, ConcatDataset):
        parts = list(getattr(dataset, "datasets", ()))
    else:
        parts = [inner] if (inner := _only_dataset_in(dataset)) is not None else []
    found = [shards for part in parts if depth for shards in shards_in(part, depth - 1)]
    return found if found and (_is_torchs(dataset) or _wraps(dataset, parts[0])) else []


def own_datasets_in(dataset: object, depth: int = _DEEPEST) -> list[ImageDataset]:
    """The datasets of ours that a dataset is or holds. They use the disk cache on any route."""
    if isinstance(dataset, ImageDataset):
        return [dataset]
    is_concatenation = isinstance(dataset, ConcatDataset)
    parts = getattr(dataset, "datasets", []) if is_concatenation else _datasets_in(dataset)
    return [own for part in parts if depth for own in own_datasets_in(part, depth - 1)]


def has_clips(dataset: object) -> bool:
    return any(isinstance(own, ClipDataset) for own in own_datasets_in(dataset))


def _datasets_in(dataset: object) -> list[object]:
    attributes = getattr(dataset, "__dict__", {}).values()
    return [value for value in attributes if issubclass(type(value), Dataset)]


def _only_dataset_in(dataset: object) -> object:
    inner = _datasets_in(dataset)
    return inner[0] if len(inner) == 1 else None


def _is_torchs(dataset: object) -> bool:
    return isinstance(dataset, (Subset, ConcatDataset))


def _wraps(dataset: object, inner: Any) -> bool:
    """One of the same length is taken to pass its indices on."""
    is_map = isinstance(dataset, Sized) and not isinstance(dataset, IterableDataset)
    return is_map and len(dataset) == len(inner)  # type: ignore[arg-type]


def is_read_in_blocks(dataset: object) -> bool:
    return any(shards._shuffle_bytes for shards in shards_in(dataset))


def samples_of_shards(dataset: object, indices: _Numbers) -> Iterator[tuple[ImageShards, _Numbers]]:
    """The samples that these indices stand for, unless a subclass has other ideas."""
    if isinstance(dataset, ImageShards):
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
    elif shards_in(dataset):
        yield from samples_of_shards(_only_dataset_in(dataset), indices)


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
    elif not isinstance(dataset, ImageShards) and shards_in(dataset):
        places = places_in_storage(_only_dataset_in(dataset))
    return places if places is not None and len(places) == len(dataset) else None
