"""Pipelines, with DALI's interface."""

from torchdali._dali.execution.pipeline import Pipeline
from torchdali._dali.graph.defining import pipeline_def
from torchdali._dali.graph.nodes import DataNode
from torchdali._dali.graph.report import PipelineReport
from torchdali._dali.graph.rewriting import do_not_convert
from torchdali.pipeline import experimental

__all__ = [
    "DataNode",
    "Pipeline",
    "PipelineReport",
    "do_not_convert",
    "experimental",
    "pipeline_def",
]
