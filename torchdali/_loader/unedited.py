"""The loader that `torchdali run` puts in the place of torch's."""

from collections.abc import Iterator
from typing import Any, TypeVar

import torch

from torchdali._loader import dataloader

_Sample = TypeVar("_Sample", covariant=True)


class DataLoader(dataloader.DataLoader[_Sample]):
    """A script that was never edited expects all but its accelerated images where they were."""

    _moves_labels = False

    def _stock_epoch(self) -> Iterator[Any]:
        if self.device is not None:
            return super()._stock_epoch()
        return self._stock_epoch_on(torch.device("cpu"))
