"""A dataset made from a list of files."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from torchdali._datasets.base import ImageDataset, Transform
from torchdali._datasets.reading.file_reader import fetch_files
from torchdali._datasets.samples import Field, Samples
from torchdali._io.stores.urls import is_url, redact

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class ImageFiles(ImageDataset):
    """Images that are named in a list, such as a column of a CSV file.

    A sample is ``(image, label)`` or, without labels, the image alone. The image is a Pillow image
    in RGB, or what ``transform`` makes of it.

    Args:
        paths: Local paths, or ``s3://``, ``gs://``, ``az://`` and ``http(s)://`` URLs.
        labels: One for each path, in a list, an array, a tensor or a pandas Series.
        transform: Is given each image.
    """

    __module__ = "torchdali.datasets"

    def __init__(
        self,
        paths: Iterable[Path],
        labels: Iterable[object] | None = None,
        transform: Transform | None = None,
    ) -> None:
        super().__init__(transform)
        if isinstance(paths, (str, bytes, os.PathLike)):
            name = redact(os.fsdecode(paths))
            raise TypeError(f"paths must be a list of paths, got the single path {name!r}")
        if callable(labels):
            raise TypeError("labels must be a sequence, got a callable; pass that as transform=")
        self._paths = tuple(map(_as_text, enumerate(paths)))
        self._has_urls = any(map(is_url, self._paths))
        self.labels = None if labels is None else _by_position(labels)
        if self.labels is not None and len(self.labels) != len(self._paths):
            raise ValueError(f"there are {len(self.labels)} labels for {len(self._paths)} paths")

    @property
    def paths(self) -> tuple[str, ...]:
        return self._paths

    def __len__(self) -> int:
        return len(self._paths)

    def __repr__(self) -> str:
        return f"ImageFiles({len(self):,} files)"

    def _listed(self, indices: Sequence[int]) -> Samples:
        labels = self.labels
        fields: list[Field] = [] if labels is None else [list(map(labels.__getitem__, indices))]
        return Samples(list(map(self._paths.__getitem__, indices)), fields, {})

    def _fetch(self, indices: Sequence[int]) -> Samples:
        return fetch_files(self._listed(indices), self._has_urls)

    def _arrange(self, image: object, *fields: object) -> object:
        return (image, *fields) if fields else image

    def _name_of(self, index: int) -> str:
        return redact(self._paths[index])


def _as_text(numbered: tuple[int, Path]) -> str:
    try:
        return os.fsdecode(numbered[1])
    except TypeError:
        raise TypeError("paths[{}] is {!r}, which is not a path".format(*numbered)) from None


def _by_position(labels: Iterable[object]) -> Any:
    """A Series is indexed by its labels. Python's integers are the quickest to collate."""
    if isinstance(labels, (str, dict, set)):
        raise TypeError(f"labels must be a sequence, got a {type(labels).__name__}")
    labels = labels.to_numpy(copy=True) if hasattr(labels, "to_numpy") else labels
    if isinstance(labels, torch.Tensor):
        is_class = not labels.is_floating_point() and labels.dtype != torch.bool
    elif isinstance(labels, np.ndarray):
        is_class = labels.dtype.kind in "iuUSO"
    else:
        return list(labels)
    return labels.tolist() if is_class and labels.ndim == 1 else labels
