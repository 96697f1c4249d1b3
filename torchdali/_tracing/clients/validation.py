"""Skips huggingface_hub's check of arguments that it has passed before.

A processor checks each of its options at every call, which costs more than deferring the image.
"""

import enum
from collections.abc import Callable, Hashable

from torchdali._compat.frameworks.hugging_face import is_hugging_face
from torchdali._tracing.hooks.patching import intercepts

_PLAIN = frozenset([str, int, bool, type(None)])
_MOST_REMEMBERED = 256
_passed: set[Hashable] = set()


class MayChange(Exception):
    pass


def frozen(value: object) -> Hashable:
    """A hashable form of the value. It includes the types, since a check may tell 1 from True."""
    kind: type = type(value)
    if kind is float:
        return kind, repr(value)  # The two zeros are equal, and NaN is not even itself.
    if kind in _PLAIN or isinstance(value, enum.Enum):
        return kind, value
    if type(value) is dict:
        return kind, *map(frozen, value), *map(frozen, value.values())
    if type(value) is list or type(value) is tuple:
        return kind, *map(frozen, value)
    raise MayChange


@intercepts("huggingface_hub.dataclasses", "validate_typed_dict")
def _validate(original: Callable[[type, object], None], schema: type, data: object) -> None:
    try:
        key = schema, frozen(data)
    except MayChange:
        return original(schema, data)
    if key not in _passed:
        original(schema, data)
        if len(_passed) >= _MOST_REMEMBERED:
            _passed.clear()
        if is_hugging_face(schema.__module__):  # The user's own checks may do anything.
            _passed.add(key)
    return None
