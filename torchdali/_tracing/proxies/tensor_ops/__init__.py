"""The torch calls that a deferred tensor takes without its values. Importing registers them."""

from torchdali._tracing.proxies.tensor_ops import (
    arithmetic,
    asking,
    assigning,
    functions,
    joining,
    padding,
    picking,
    reducing,
    reshaping,
    viewing,
)
from torchdali._tracing.proxies.tensor_ops.joining import stack
from torchdali._tracing.proxies.tensor_ops.pointwise import pointwise

__all__ = [
    "arithmetic",
    "asking",
    "assigning",
    "functions",
    "joining",
    "padding",
    "picking",
    "pointwise",
    "reducing",
    "reshaping",
    "stack",
    "viewing",
]
