"""What the iterators of all frameworks share."""

from torchdali._graph.epochs import LastBatchPolicy

__all__ = ["LastBatchPolicy"]
