"""The torch calls that a deferred tensor takes without its values. Importing registers them."""

from torchdali._tracing.proxies.tensor_ops import (
    arithmetic,
    asking,
    assigning,
    joining,
    padding,
    picking,
    reshaping,
    viewing,
)
from torchdali._tracing.proxies.tensor_ops.calls import returns_tv_tensors
from torchdali._tracing.proxies.tensor_ops.joining import stack
from torchdali._tracing.proxies.tensor_ops.pointwise import pointwise

__all__ = [
    "arithmetic",
    "asking",
    "assigning",
    "joining",
    "padding",
    "picking",
    "pointwise",
    "reshaping",
    "returns_tv_tensors",
    "stack",
    "viewing",
]
