"""Decoders that pass through numpy on their way from a Pillow image to a tensor."""

from collections.abc import Callable

from torchdali._compat.frameworks import hugging_face
from torchdali._tracing.arrays.scopes import array_scope, confine
from torchdali._tracing.hooks.patching import Purpose, intercepts
from torchdali._tracing.proxies.images import DeferredImage

_Function = Callable[..., object]


@intercepts("webdataset.autodecode", "ImageHandler.__call__", Purpose.WATCHING)
def _decode_member(original: _Function, self: object, key: str, data: bytes) -> object:
    """The other kinds give the dataset a Pillow image, or an array."""
    if not str(getattr(self, "imagespec", "")).startswith("torch"):
        return original(self, key, data)
    with array_scope():
        return confine(original(self, key, data))


@intercepts(*hugging_face.DATASETS_TO_TENSOR, Purpose.WATCHING)
def _format_for_torch(original: _Function, self: object, value: object) -> object:
    if not isinstance(value, DeferredImage):
        return original(self, value)
    with array_scope():
        return confine(original(self, value))
