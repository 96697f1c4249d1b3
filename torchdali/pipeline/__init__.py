"""Pipelines, with DALI's interface."""

from torchdali._graph.defining import pipeline_def
from torchdali._graph.nodes import DataNode
from torchdali._graph.pipeline import Pipeline
from torchdali._graph.report import PipelineReport
from torchdali._graph.rewriting import do_not_convert
from torchdali.pipeline import experimental

__all__ = [
    "DataNode",
    "Pipeline",
    "PipelineReport",
    "do_not_convert",
    "experimental",
    "pipeline_def",
]
