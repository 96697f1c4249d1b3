"""Records OpenCV's resize, affine warp and Gaussian blur of floats. None leaves them to OpenCV.

Their last bits depend on OpenCV's build, so none is exact. The engine works in float32.
"""

import functools
import sys
from collections.abc import Callable, Sequence

import numpy as np
import torch

from torchdali._program import torch_operations as torch_ops
from torchdali._program.opencv_operations import MOST_TAPS, CvFilter
from torchdali._program.programs import bytes_of
from torchdali._program.schema import Node
from torchdali._program.torch_operations import STEP, Api, Arithmetic
from torchdali._program.types import Axis, PadMode
from torchdali._tracing.opencv import geometry, probing
from torchdali._tracing.opencv.arguments import BORDER_CONSTANT, Pair, fits
from torchdali._tracing.opencv.geometry import Zoom, scaling
from torchdali._tracing.opencv.probing import Function
from torchdali._tracing.opencv.warps import INTER_LINEAR, Floats, entries_of, stays_near
from torchdali._tracing.proxies.media import OnArray, OnTensor
from torchdali._tracing.proxies.memory import weights
from torchdali._tracing.proxies.memory.floats import float_table
from torchdali._tracing.proxies.memory.tables import Table, byte_table
from torchdali._tracing.proxies.memory.values import Picture
from torchdali._tracing.proxies.recording import Recording, Size
from torchdali._tracing.tracer import allows_inexact
from torchdali._tracing.vision.probe import render

# It takes the image's size and then the arguments of OpenCV's function, and gives the nodes.
_Writer = Callable[..., Node]

_KERNELS = {
    CvFilter.LINEAR: weights.linear,
    CvFilter.CUBIC: weights.cubic,
    CvFilter.LANCZOS: weights.lanczos,
}
_PROBE_SIZES = ((43, 23), None, 0, 0), ((130, 50), None, 0, 0)
_PROBE_ZOOMS = (None, None, 0.77, 0.61), (None, None, 1.3, 1.7), (None, None, 0.5, 0.5)
_PROBE_MATRIX = (0.9, 0.3, -7.1), (-0.2, 1.1, 4.3)
_MOST_PROBE_ERROR = 0.05  # In grey levels.
_LARGEST_VALUE = 1e30


def _call(image: Floats, original: Function, *arguments: object) -> Floats:
    """A matrix is kept as tuples."""
    is_matrix = type(first := arguments[0]) is tuple and type(first[0]) is tuple
    return original(image, np.array(first) if is_matrix else first, *arguments[1:])  # type: ignore[return-value]


@probing.remembered
def _agrees(
    original: Function, write: _Writer, channels: int, dtype: torch.dtype, *arguments: object
) -> bool:
    levels = torch.tensor(np.atleast_3d(probing.noise(channels)))
    theirs = np.atleast_3d(_call(levels.to(dtype).numpy(), original, *arguments))
    theirs = theirs.transpose(2, 0, 1)
    nodes = _as_node(byte_table(3)) + write(probing.SIZE, *arguments)
    ours = render(levels.permute(2, 0, 1), nodes, theirs.shape, torch.float32)
    return bool(np.abs(ours.numpy() - theirs).max() <= _MOST_PROBE_ERROR)


@functools.lru_cache(64)
def _as_node(table: Table) -> Node:
    values = table.values.expand(3, -1, -1).float()
    is_finite = bool(values.abs().max() < _LARGEST_VALUE)
    return torch_ops.look_up_floats(bytes_of(values)) if is_finite else b""


def _as_floats(picture: Picture) -> Recording | None:
    """A replay has the picture's own dtype."""
    recording, table, _, _ = picture
    if table.holds_floats:
        return recording.then(b"", (OnTensor(torch.Tensor.to), table.dtype))
    node = _as_node(table)
    return recording.then(node, (OnTensor(table.look_up),)) if node else None


def _changed(
    picture: Picture,
    original: Function,
    write: _Writer,
    arguments: Sequence[object],
    size: Size,
    probes: Sequence[Sequence[object]],
) -> Picture | None:
    channels, dtype = picture.table.channels, picture.dtype
    if picture.patches or not (fits(picture.recording.size) and fits(size)):
        return None
    if not all(_agrees(original, write, channels, dtype, *each) for each in probes):
        return None
    before = _as_floats(picture)
    if before is None or not allows_inexact(f"cv2.{original.__name__} of floats"):
        return None
    nodes = write(before.size, *arguments)
    after = before.then(nodes, (OnArray(_call), original, *arguments), size)
    return None if after is None else Picture(after, float_table(channels, dtype, False))


@functools.lru_cache(512)
def _along(axis: Axis, old: int, new: int, zoom: float, filter: int, shrinks: bool) -> Node:
    if filter in _KERNELS:
        return _KERNELS[CvFilter(filter)](axis, old, weights.centres(new, 1 / zoom))
    starts = np.arange(new) * (1 / zoom)
    if shrinks:
        return weights.means(axis, starts, np.minimum(starts + 1 / zoom, old), 0.001)
    below = np.floor(starts)
    past = (np.arange(1, new + 1) - (below + 1) * zoom).astype(np.float32)
    return weights.linear(axis, old, below + np.maximum(past, 0) % 1)


def _resizing(
    old: Size, size: Size | None, dst: None, across: float, down: float, filter: int
) -> Node:
    new, zoom = scaling(old, size, (across, down))
    return b"".join(_along(a, old[a], new[a], zoom[a], filter, max(zoom) <= 1) for a in Axis)


def resize(
    picture: Picture, original: Function, size: Size | None, zoom: Zoom, filter: int
) -> Picture | None:
    """The zoom counts only without a size."""
    recording, table, patches, _ = picture
    new, _ = scaling(recording.size, size, zoom)
    if new == recording.size and 0 <= filter <= CvFilter.LANCZOS:
        return picture
    if filter == CvFilter.NEAREST and not (table.holds_floats or patches):  # It only picks values.
        picked = geometry.resize(recording, original, size, zoom, filter)
        return None if picked is None else picture._replace(recording=picked)
    # With a zoom, the area filter has several rules for the last cells.
    if filter not in _KERNELS and (filter != CvFilter.AREA or size is None):
        return None
    probes = [(*each, filter) for each in (_PROBE_ZOOMS if size is None else _PROBE_SIZES)]
    return _changed(picture, original, _resizing, (size, None, *zoom, filter), new, probes)


def _adding(levels: Sequence[float]) -> Node:
    return torch_ops.calculate(STEP.pack(Arithmetic.ADD, *levels)) if any(levels) else b""


def _warping(
    old: Size,
    matrix: Sequence[Sequence[float]],
    size: Size,
    dst: None,
    flags: int,
    border: int,
    fill: Sequence[float],
) -> Node:
    """torch's warp works from the centres, and has zeros outside."""
    entries = entries_of(np.array(matrix), flags)
    assert entries is not None
    (a, b, c, d, e, f), (x, y) = entries[:6], ((side - 1) / 2 for side in size)
    across, down = a * x + b * y + c - (old[0] - 1) / 2, d * x + e * y + f - (old[1] - 1) / 2
    centred = a, b, across, d, e, down, 0, 0
    node = torch_ops.torch_warp(*size, centred, False, True, False, (0, 0, 0), True, Api.V2)
    return _adding([-level for level in fill]) + node + _adding(fill)


def warp_affine(
    picture: Picture,
    original: Function,
    matrix: Floats,
    size: Size,
    flags: int,
    fill: Sequence[float],
) -> Picture | None:
    """Records a warp with a constant border. OpenCV 4 rounds its places, and so fails the probe."""
    entries = entries_of(matrix.astype(np.float64), flags) if flags == INTER_LINEAR else None
    if entries is None or not fits(size) or not stays_near(entries, size):
        return None
    options, rows = (None, flags, BORDER_CONSTANT), tuple(map(tuple, matrix.tolist()))
    probe = _PROBE_MATRIX, probing.SIZE, *options, (9.0, 9.0, 9.0)
    return _changed(picture, original, _warping, (rows, size, *options, fill), size, [probe])


def _blurring(old: Size, taps: Pair, across: float, dst: None, down: float) -> Node:
    (left, top), nodes = (count // 2 for count in taps), []
    for axis, sigma in zip(Axis, (across, down if down > 0 else across), strict=True):
        bell = sys.modules["cv2"].getGaussianKernel(taps[axis], sigma)
        nodes.append(weights.filtered(axis, old[axis], bell.ravel()))
    return torch_ops.pad_floats(left, top, left, top, PadMode.REFLECT, [0] * 3) + b"".join(nodes)


def gaussian_blur(
    picture: Picture, original: Function, taps: Pair, across: float, down: float
) -> Picture | None:
    """Records a blur with a given size, and the default border."""
    size = picture.recording.size
    if not all(n % 2 and 0 < n <= min(side, MOST_TAPS) for n, side in zip(taps, size, strict=True)):
        return None
    probes = ((5, 3), 0, None, 0), ((7, 11), 1.3, None, 0)
    return _changed(picture, original, _blurring, (taps, across, None, down), size, probes)
