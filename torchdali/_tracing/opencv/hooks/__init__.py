"""The hooks read a call's arguments and stand-ins for the recorders. Importing registers them."""

from torchdali._tracing.opencv.hooks import layouts, pointwise, resampling

__all__ = ["layouts", "pointwise", "resampling"]
