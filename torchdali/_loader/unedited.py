"""The loader that `torchdali run` puts in the place of torch's."""

from typing import TypeVar

from torchdali._loader import dataloader
from torchdali._loader.caching import CacheMode

_Sample = TypeVar("_Sample", covariant=True)


class DataLoader(dataloader.DataLoader[_Sample]):
    """A script that was never edited expects all but its accelerated images where they were."""

    _moves_labels = False

    def _cache_mode(self) -> CacheMode | None:
        """Its subclass of torch's loader may have a `cache` of its own."""
        return self.cache if isinstance(self.cache, str) else None
