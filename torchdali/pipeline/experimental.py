"""DALI's second home for pipeline_def."""

from torchdali._dali.graph.defining import pipeline_def

__all__ = ["pipeline_def"]
