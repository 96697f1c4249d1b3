"""Iterators that give a pipeline's outputs as torch tensors."""

from torchdali._dali.plugins.epochs import LastBatchPolicy
from torchdali._dali.plugins.iterators import (
    DALIClassificationIterator,
    DALIGenericIterator,
    DALIRaggedIterator,
    feed_ndarray,
)
from torchdali.ops import TorchPythonFunction
from torchdali.plugin.pytorch import experimental as experimental
from torchdali.plugin.pytorch import fn as fn

__all__ = [
    "DALIClassificationIterator",
    "DALIGenericIterator",
    "DALIRaggedIterator",
    "LastBatchPolicy",
    "TorchPythonFunction",
    "feed_ndarray",
]
