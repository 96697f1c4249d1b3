"""The operators that an `if` on a node begins and ends with."""

from torchdali._dali.data.batch import Batch
from torchdali._dali.ops.arguments import Object
from torchdali._dali.ops.declaring import operator


@operator("_truth")
def truth(data: Batch, *, negates: Object = False) -> Batch:
    """A condition: one boolean for each sample."""
    if (data.sizes != 1).any():
        raise ValueError(f"a condition must be a scalar, got the shape {data.shapes[0].tolist()}")
    truths = data.data.bool()
    return Batch(~truths if negates else truths, data.shapes[:, :0])


@operator("_merge")
def merge_branches(if_true: Batch, if_false: Batch) -> Batch:
    """Joins two branches. The graph runs this itself, as it knows which samples each holds."""
    raise AssertionError("torchdali bug: a merge was run as an operator")
