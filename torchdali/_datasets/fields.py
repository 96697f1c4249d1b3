"""What a sample's fields are decoded to."""

import io
import json
import re
from collections.abc import Callable
from enum import IntEnum

import numpy as np


class FieldKind(IntEnum):
    """How a field's value is stored and decoded. Indexes store these numbers."""

    # The index holds the value itself.
    INT = 0
    FLOAT = 1
    BOOL = 2
    FLAWED = 3  # The value is the number of a message that says why there is none.
    # The index says where the bytes are.
    BYTES = 4
    TEXT = 5
    JSON = 6
    NPY = 7


# WebDataset's conventions. Its pickles stay bytes, since loading one runs its code.
_KINDS = {
    **dict.fromkeys(["cls", "cls2", "class", "count", "index", "inx", "id"], FieldKind.INT),
    **dict.fromkeys(["txt", "text", "transcript"], FieldKind.TEXT),
    **dict.fromkeys(["json", "jsn"], FieldKind.JSON),
    "npy": FieldKind.NPY,
}
DECODERS: dict[int, Callable[[bytes], object]] = {
    FieldKind.BYTES: bytes,
    FieldKind.TEXT: lambda data: data.decode("utf-8-sig"),
    FieldKind.JSON: json.loads,
    FieldKind.NPY: lambda data: np.lib.format.read_array(io.BytesIO(data), allow_pickle=False),
}


def kind_of_bytes(name: str) -> FieldKind:
    """Tells a field's kind from the last part of its extension, or of its feature's name."""
    return _KINDS.get(re.split(r"[./]", name.lower())[-1], FieldKind.BYTES)


def parse_int(data: bytes) -> int | None:
    try:
        value = int(data.decode("utf-8-sig"))
    except ValueError:
        return None
    return value if -(2**63) <= value < 2**63 else None


def as_npy(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()
