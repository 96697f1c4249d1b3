"""The nodes of a pipeline's graph."""

from torchdali._dali.graph.nodes import DataNode, NewAxis

__all__ = ["DataNode", "newaxis"]

newaxis = NewAxis()
