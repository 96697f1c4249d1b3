"""Compares each kind of change with the installed library, when it is first met.

torch's rounding depends on its version, on the CPU and on the number of threads. So this runs in
the process that would have made the call.
"""

import functools
from collections.abc import Hashable, Sequence

import numpy as np
import torch

from torchdali._compat import vision_names
from torchdali._compat.modes import default_modes
from torchdali._engine.engine import Engine
from torchdali._engine.outputs import Block, Blocks
from torchdali._engine.recipe import Recipe
from torchdali._io.sources import Resident
from torchdali._program import operations as ops
from torchdali._program import torch_operations as torch_ops
from torchdali._program.columns import rows_in_turn
from torchdali._program.programs import PackedPrograms, bytes_of, identity_table, pack_table
from torchdali._program.schema import Node
from torchdali._program.torch_operations import Api, FloatType
from torchdali._tracing.vision.changes import Change, Function, Operand, Planner, call_in_layout

_SIZES = (37, 29), (131, 101)  # Width and height.
_SHARED_SIZE = 211, 181  # Large enough for torch to share a sum between threads.
LAST_BITS = 1e-6  # On a scale from zero to one.


def is_trusted(planner: Planner, operand: Operand, change: Change) -> bool:
    function, api, _, channels, _, is_interleaved, *_ = operand
    kind = planner, function, api, channels, is_interleaved, change.rehearsal
    settings = torch.get_num_threads(), vision_names.matmul_precision()
    if not _agrees(*kind, operand.is_floats, settings):
        return False
    return operand.is_floats or not change.rounds or _agrees(*kind, True, settings)


@functools.cache
def _agrees(
    planner: Planner,
    function: Function,
    api: Api,
    channels: int,
    is_interleaved: bool,
    rehearsal: tuple[Hashable, ...],
    is_floats: bool,
    settings: Hashable,
) -> bool:
    with default_modes():
        for size in (*_SIZES, _SHARED_SIZE) if torch.get_num_threads() > 1 else _SIZES:
            operand = Operand(function, api, size, channels, is_floats, is_interleaved)
            if (change := planner(operand, *rehearsal)) is None:
                return False
            pixels = _noise(*size)[:channels]
            given = pixels / 255 if is_floats else pixels.clone()
            try:
                theirs = call_in_layout(given, function, is_interleaved, change.arguments)
            except Exception:  # The real call will raise it.
                return False
            start = torch_ops.look_up_floats(_unit_tables()) if is_floats else b""
            if theirs.dtype != (torch.float32 if is_floats else torch.uint8):
                return False
            shape = change.channels or channels, *(change.size or size)[::-1]
            ours = render(pixels, start + change.nodes, shape, theirs.dtype)
            if theirs.shape != shape or not _are_alike(ours, theirs, change.inexact is None):
                return False
    return True


def _are_alike(ours: torch.Tensor, theirs: torch.Tensor, is_exact: bool) -> bool:
    if is_exact:
        return torch.equal(ours, theirs)
    tolerance = LAST_BITS if ours.is_floating_point() else 1
    return bool((ours.float() - theirs.float()).abs().max() <= tolerance)


@functools.cache
def _noise(width: int, height: int) -> torch.Tensor:
    """A random image without the darkest and lightest levels, so that autocontrast has work."""
    return torch.from_numpy(np.random.default_rng(0).integers(3, 250, (3, height, width), np.uint8))


@functools.cache
def _unit_tables() -> bytes:
    return bytes_of(identity_table() / 255)


def render(
    pixels: torch.Tensor,
    nodes: Node,
    shape: Sequence[int],
    dtype: torch.dtype,
    device: torch.device | None = None,
) -> torch.Tensor:
    """Runs nodes on a [C, H, W] tensor of bytes. They must leave bytes, or floats of that shape."""
    device, is_grey = device or torch.device("cpu"), shape[0] == 1
    if dtype == torch.uint8:
        nodes += ops.convert(0, 1, is_grey)
    else:
        nodes += torch_ops.convert_floats(FloatType[str(dtype)[6:].upper()], is_grey)
    rgbx = pixels.expand(3, -1, -1)[[0, 1, 2, 0]].permute(1, 2, 0).contiguous().to(device)
    source = Resident(rgbx.view(-1), np.array([[0, rgbx.numel(), rgbx.shape[1]]], np.int64))
    parts = nodes, pack_table(identity_table())
    programs = PackedPrograms(*(torch.frombuffer(bytearray(p), dtype=torch.uint8) for p in parts))
    rows = rows_in_turn(np.array([len(nodes)], np.int64))
    rows[:, 0] = 0
    layout = Blocks([Block(tuple(shape), dtype)], np.array([[shape[2], shape[1]]], np.int64))
    engine = Engine(device, threads=1)
    try:
        engine.add(Recipe(source, programs, rows, layout))
        image: torch.Tensor = engine.take().images[0]
    finally:
        engine.close()
    return image
