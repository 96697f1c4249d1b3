"""What the iterators of all frameworks share."""

from torchdali._dali.plugins.epochs import LastBatchPolicy

__all__ = ["LastBatchPolicy"]
