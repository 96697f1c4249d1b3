"""The weights of filters that the engine has no rule for, as nodes that resample floats.

An axis goes from `old` samples to `new`, and `step` is the distance of two new ones in old ones.
"""

import numpy as np
from numpy.typing import NDArray

from torchdali._program import torch_operations as torch_ops
from torchdali._program.schema import Node
from torchdali._program.types import Axis

Places = NDArray[np.floating]
_CUBIC = -0.75


def _node(axis: Axis, firsts: Places, weights: Places) -> Node:
    """The weights are [tap, position]."""
    data = firsts.astype("<i4").tobytes() + weights.astype("<f4").tobytes()
    return torch_ops.resample_by_weights(axis, len(firsts), len(weights), data)


def centres(new: int, step: float) -> Places:
    """Where the new pixels' centres lie among the old. torch and OpenCV round them to float32."""
    return ((np.arange(new) + 0.5) * step - 0.5).astype(np.float32)


def _split(places: Places, old: int) -> tuple[Places, Places]:
    below = np.minimum(np.floor(places), old - 1)
    return below, np.minimum(places - below, 1)


def linear(axis: Axis, old: int, places: Places) -> Node:
    below, past = _split(places, old)
    return _node(axis, below, np.array([1 - past, past]))


def cubic(axis: Axis, old: int, places: Places) -> Node:
    below, past = _split(places, old)
    near, far = np.array([past, 1 - past], float), np.array([1 + past, 2 - past], float)
    inner = ((_CUBIC + 2) * near - (_CUBIC + 3)) * near * near + 1
    outer = _CUBIC * (((far - 5) * far + 8) * far - 4)
    return _node(axis, below - 1, np.array([outer[0], *inner, outer[1]]))


def lanczos(axis: Axis, old: int, places: Places) -> Node:
    """Resamples with OpenCV's Lanczos filter, which has eight taps."""
    below, past = _split(places, old)
    distances = past + np.arange(3.0, -5, -1)[:, None]
    weights = np.sinc(distances) * np.sinc(distances / 4)
    return _node(axis, below - 3, weights / weights.sum(0))


def means(axis: Axis, starts: Places, ends: Places, least_share: float = 0) -> Node:
    """Over spans, in which a sample may lie in part. One with a smaller share is left out."""
    firsts = np.floor(starts)
    edges = firsts + np.arange(int((np.ceil(ends) - firsts).max()))[:, None]
    shares = np.minimum(edges + 1, ends) - np.maximum(edges, starts)
    return _node(axis, firsts, np.where(shares > least_share, shares, 0) / (ends - starts))


def filtered(axis: Axis, new: int, kernel: Places) -> Node:
    """Filters an axis that is padded on both sides, by as much as the kernel reaches."""
    return _node(axis, np.arange(float(new)), kernel[:, None].repeat(new, 1))
