"""Resizes floats that are no longer images for the engine, as after noise, erasing or MixUp."""

import torch

from torchdali._compat import vision_names
from torchdali._tracing.proxies.memory.values import Approximate
from torchdali._tracing.proxies.tensor_ops.calls import new_tensor
from torchdali._tracing.proxies.tensor_ops.picking import operand_of
from torchdali._tracing.proxies.tensor_ops.rehearsal import rehearse, small
from torchdali._tracing.proxies.tensors import part_of
from torchdali._tracing.tracer import allows_inexact

_MOST_SHRINKING = 8  # CUDA's antialiasing keeps its weights in a block's shared memory.


def _interpolate(image: torch.Tensor, size: list[int], mode: str, antialias: bool) -> torch.Tensor:
    return vision_names.interpolate()(image, size, mode=mode, antialias=antialias)


def resized_on_device(
    input: object,
    size: object = None,
    scale_factor: object = None,
    mode: object = "nearest",
    align_corners: object = None,
    recompute_scale_factor: object = None,
    antialias: object = False,
) -> torch.Tensor | None:
    """Records `interpolate` for a batch of images. None leaves it to torch."""
    part, given = part_of(input), (size, size) if type(size) is int else size
    if part is None or part.value.dtype != torch.float32 or not isinstance(given, (tuple, list)):
        return None
    if scale_factor is not None or align_corners or recompute_scale_factor:
        return None
    window, sides = part.window, [side for side in given if type(side) is int and side > 1]
    if mode not in ("bilinear", "bicubic") or type(antialias) is not bool:
        return None
    if len(sides) != 2 or len(given) != 2 or min(window.shape[2:]) < 2:
        return None
    if any(old > _MOST_SHRINKING * new for old, new in zip(window.shape[2:], sides, strict=True)):
        return None
    options = list(map(small, sides)), str(mode), antialias
    outcome = rehearse(
        repr(options), lambda x: _interpolate(x, *options), [(window, torch.float32)]
    )
    target = outcome and outcome.window((*window.shape[:2], *sides), window)
    if target is None or not allows_inexact("torch's resize of floats that torch has made"):
        return None
    arguments = operand_of(input), sides, mode, antialias
    return new_tensor(
        Approximate(target, torch.float32, _interpolate, arguments, {}), target, input
    )
