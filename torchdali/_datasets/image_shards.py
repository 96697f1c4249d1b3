"""A dataset whose images lie within a few large files."""

import os
import warnings
from collections.abc import Iterable, Sequence

from torchdali._datasets.base import ImageDataset, Transform
from torchdali._datasets.index import Index
from torchdali._datasets.reading.handover import handover_for
from torchdali._datasets.reading.selection import Selection
from torchdali._datasets.samples import Samples
from torchdali._datasets.scanning.scan import DEFAULT_IMAGE, Columns
from torchdali._io.patterns import find_files
from torchdali._io.stores.read_ahead import MEMORY_BUDGET
from torchdali._io.stores.reading import current_cache
from torchdali._io.stores.urls import absolute

Pattern = str | os.PathLike[str]
_LEAST_SHUFFLE_BYTES = 1 << 16
_MOST_WARNINGS = 3


class ImageShards(ImageDataset):
    """Images within WebDataset tar, Parquet, TFRecord or RecordIO files, local or in a bucket.

    A sample is ``(image, *fields)``. The image is a Pillow image in RGB, or what ``transform``
    makes of it. The shards are indexed on first use, and the index is kept in the cache.

    Args:
        urls: A path or a URL, a glob, a brace pattern such as ``"train-{000..146}.tar"``, or a
            list of those.
        image: The image's extension, column or feature. ``"jpg;png"`` takes the first that a
            sample has. The default also finds a Parquet file's only image column, and a
            TFRecord's ``image/encoded`` or ``image``.
        fields: The extensions, columns or features that follow the image. ``cls`` gives an int,
            ``txt`` a string, ``json`` its value and ``npy`` an array. Other bytes stay bytes.
        transform: Is given each image.
        shuffle_bytes: The memory in which torchdali's loader reads ahead and shuffles, a block at
            a time. By default it is 2 GiB for remote shards, while local ones are read a sample
            at a time and shuffled fully. Give it for local shards on storage that seeks slowly.
    """

    __module__ = "torchdali.datasets"

    def __init__(
        self,
        urls: Pattern | Iterable[Pattern],
        image: str = DEFAULT_IMAGE,
        fields: str | Iterable[str] = (),
        transform: Transform | None = None,
        *,
        shuffle_bytes: float | None = None,
    ) -> None:
        super().__init__(transform)
        columns = Columns(
            image, (fields,) if isinstance(fields, str) else _listed(fields, "fields")
        )
        for name in (image, *columns.fields):
            if not isinstance(name, str) or not all(name.split(";")):
                raise ValueError(f"image and fields must be names such as 'jpg', got {name!r}")
        is_number = isinstance(shuffle_bytes, (int, float))
        if shuffle_bytes is not None and not (
            is_number and _LEAST_SHUFFLE_BYTES <= shuffle_bytes < 2**63
        ):
            raise ValueError(
                f"shuffle_bytes must be a number of at least {_LEAST_SHUFFLE_BYTES}, got "
                f"{shuffle_bytes!r}"
            )
        patterns = [urls] if isinstance(urls, (str, os.PathLike)) else _listed(urls, "urls")
        if not patterns:
            raise ValueError("urls is empty")
        shards = find_files(map(os.path.expanduser, map(os.fsdecode, patterns)))
        self._index = Index([shard._replace(url=absolute(shard.url)) for shard in shards], columns)
        if len(self._index) == 0:
            raise ValueError(f"the shards hold no sample; the first is {shards[0]}")
        default = MEMORY_BUDGET if self._index.has_remote_files else None
        self._shuffle_bytes = default if shuffle_bytes is None else int(shuffle_bytes)
        if found := self._index.warnings:
            more = [f"({len(found) - _MOST_WARNINGS:,} more are left out.)"]
            shown = found[:_MOST_WARNINGS] + more * (len(found) > _MOST_WARNINGS)
            warnings.warn("\n".join(shown), stacklevel=2)

    def __len__(self) -> int:
        return len(self._index)

    def __repr__(self) -> str:
        return f"ImageShards({len(self):,} samples in {len(self._index.shards):,} shards)"

    def _fetch(self, indices: Sequence[int]) -> Samples:
        selection = Selection(self._index, indices)
        if handover := handover_for(self._index.key):
            selection.take_over(handover)
        selection.download(selection.has_bytes if current_cache.get() else selection.is_remote)
        return selection.samples()

    def _name_of(self, index: int) -> str:
        return self._index.name_of(int(self._index.checked([index])[0]))


def _listed(items: Iterable[Pattern], argument: str) -> tuple[str, ...]:
    if isinstance(items, (set, frozenset)):
        raise TypeError(f"{argument} must be in an order, which a set is not")
    if not isinstance(items, Iterable):
        raise TypeError(f"{argument} must be a string or a list of strings, got {items!r}")
    return tuple(items)  # type: ignore[arg-type]
