"""Runs a pipeline for the samples of an ordinary Dataset."""

from torchdali._dali.plugins.proxying import (
    DALIOutputBatchRef,
    DALIOutputSampleRef,
    DALIServer,
    DataLoader,
)

__all__ = ["DALIOutputBatchRef", "DALIOutputSampleRef", "DALIServer", "DataLoader"]
