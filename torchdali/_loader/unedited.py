"""The loader that `torchdali run` puts in the place of torch's."""

from typing import TypeVar

from torchdali._loader import dataloader

_Sample = TypeVar("_Sample", covariant=True)


class DataLoader(dataloader.DataLoader[_Sample]):
    """A script that was never edited expects all but its accelerated images where they were."""

    _moves_labels = False
    _attributes_are_options = False
    _strict_state = False
