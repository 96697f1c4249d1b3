"""The description of a TFRecord's features."""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from torchdali._io.formats.record_files import ListType

INT64, STRING, FLOAT32 = range(3)  # DALI's numbers.
LIST_TYPES = {INT64: ListType.INT64, STRING: ListType.STRING, FLOAT32: ListType.FLOAT32}
DTYPES: dict[int, type[np.generic]] = {INT64: np.int64, STRING: np.uint8, FLOAT32: np.float32}


class Feature(NamedTuple):
    """Plain data, so that a pipeline can store it. Made by FixedLenFeature and VarLenFeature."""

    is_fixed: bool
    shape: list[int]  # If it is not fixed, without the first axis.
    dtype: int
    default: list[int] | list[float] | None  # Flat. A string's is its bytes.


def describe(is_fixed: bool, shape: Iterable[int], dtype: int, default: Any) -> Feature:
    if dtype not in DTYPES:
        raise ValueError(f"the type must be tfrecord.int64, string or float32, got {dtype!r}")
    shape = list(map(operator.index, shape))
    size = math.prod(shape)
    if min(shape, default=1) < (0 if is_fixed else 1):
        raise ValueError(f"a feature cannot have the shape {shape}")
    if dtype == STRING and not (is_fixed and size == 1):
        raise ValueError("a string feature must be a FixedLenFeature of shape [] or [1]")
    if default is None:
        return Feature(bool(is_fixed), shape, int(dtype), None)
    if dtype == STRING:
        if not isinstance(default, (str, bytes, list)):
            raise TypeError(f"a string feature's default must be str or bytes, got {default!r}")
        values = list(default.encode() if isinstance(default, str) else bytes(default))
        return Feature(True, shape, STRING, values)
    flat = np.ravel(default)
    if flat.size and flat.dtype.kind not in ("biu" if dtype == INT64 else "biuf"):
        raise TypeError(f"the default {default!r} is not of type {np.dtype(DTYPES[dtype])}")
    if flat.size != 1 and (flat.size != size if is_fixed else flat.size % size):
        raise ValueError(f"a default of {flat.size} values does not fit the shape {shape}")
    return Feature(bool(is_fixed), shape, int(dtype), flat.astype(DTYPES[dtype]).tolist())


def as_argument(features: object) -> Any:
    """The user's dict as a list of pairs. `features_in` reports what is wrong with it."""
    return list(features.items()) if isinstance(features, Mapping) else features


def features_in(argument: Any) -> dict[str, Feature]:
    try:
        features = {name: describe(*fields) for name, fields in argument}
    except (TypeError, ValueError):
        features = {}
    if not features or not all(isinstance(name, str) for name in features):
        raise TypeError(
            "features must be a dict from names to results of tfrecord.FixedLenFeature or "
            f"VarLenFeature, got {str(argument)[:200]}"
        )
    return features
