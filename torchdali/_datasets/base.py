"""What ImageFiles and ImageShards share: how Pillow makes a sample."""

import contextlib
import contextvars
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from PIL import Image
from torch.utils.data import Dataset

from torchdali._datasets.samples import Samples
from torchdali._io.sources import Source

Transform = Callable[[Image.Image], object]
# While a dataset makes a batch: the dataset, its samples, and each index's row.
_batch = contextvars.ContextVar[tuple[object, Samples, Mapping[int, int]] | None](
    "batch", default=None
)


class ImageDataset(Dataset[Any]):
    transform: Transform | None

    def __init__(self, transform: Transform | None) -> None:
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be callable, got {transform!r}")
        self.transform = transform

    def __getitem__(self, index: int) -> Any:
        batch = _batch.get()
        if batch and batch[0] is self and index in batch[2]:
            samples, row = batch[1], batch[2][index]
        else:
            samples, row = self._fetch([index]), 0
        samples.check(row)
        image: Any = self._load(samples.sources[row], index)
        fields = (own[row] if isinstance(own, list) else int(own[row]) for own in samples.fields)
        return self._arrange(image if self.transform is None else self.transform(image), *fields)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """Fetches the batch's bytes at once, and then calls `__getitem__` for each sample."""
        batch = None
        with contextlib.suppress(IndexError, TypeError):  # A subclass may have other indices.
            batch = self, self._fetch(indices), {index: row for row, index in enumerate(indices)}
        token = _batch.set(batch)
        try:
            return [self[index] for index in indices]
        finally:
            _batch.reset(token)

    def _fetch(self, indices: Sequence[int]) -> Samples:
        raise NotImplementedError

    def _load(self, source: Source, index: int) -> object:
        return _open_as_rgb(source)

    def _arrange(self, image: object, *fields: object) -> object:
        return image, *fields

    def _name_of(self, index: int) -> str:
        raise NotImplementedError


class _NamedBytes(io.BytesIO):
    """A stream with a name, so that Pillow's errors and our reports name the sample."""

    name: str

    def __repr__(self) -> str:
        return repr(self.name)


def _open_as_rgb(source: Source) -> Image.Image:
    """Opens an image as ImageFolder's loader does."""
    if isinstance(source, str):
        with open(source, "rb") as file:
            return Image.open(file).convert("RGB")
    stream = _NamedBytes(source.data.data)
    stream.name = source.name
    return Image.open(stream).convert("RGB")
