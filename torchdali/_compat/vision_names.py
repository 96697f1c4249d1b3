"""The private helpers of torchvision that work out a kernel's geometry.

Each answers None where the helper is missing or refuses its arguments, and torchvision then gets
the whole call.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torchvision.transforms import InterpolationMode, _functional_tensor
from torchvision.transforms.v2.functional import _geometry

from torchdali._compat.user_patches import find_original, without_hooks
from torchdali._program.torch_operations import Api

_interpolate = find_original("torch.nn.functional", "interpolate")


def _ask(module: object, name: str, *arguments: object) -> Any:
    try:
        return getattr(module, name)(*arguments)
    except Exception:
        return None


def interpolate() -> Callable[..., torch.Tensor]:
    """torch's own function."""
    return without_hooks(_interpolate) if _interpolate else torch.nn.functional.interpolate


def interpolation_mode(interpolation: object) -> InterpolationMode | None:
    if type(interpolation) is InterpolationMode:
        return interpolation
    mode: InterpolationMode | None = _ask(_geometry, "_check_interpolation", interpolation)
    return mode


def resized_size(size: tuple[int, int], wanted: object, max_size: object) -> object:
    """It takes width and height, and gives height and width."""
    return _ask(_geometry, "_compute_resized_output_size", size[::-1], wanted, max_size)


def inverse_affine_matrix(
    centre: Sequence[float],
    angle: float,
    shift: Sequence[float],
    scale: float,
    shears: Sequence[float],
) -> list[float] | None:
    arguments = centre, angle, shift, scale, shears
    matrix: list[float] | None = _ask(_geometry, "_get_inverse_affine_matrix", *arguments)
    return matrix


def affine_size(
    api: Api, matrix: Sequence[float] | None, size: tuple[int, int]
) -> tuple[int, int] | None:
    """The width and height that hold all of the warped image."""
    module = _geometry if api == Api.V2 else _functional_tensor
    found: tuple[int, int] | None = _ask(module, "_compute_affine_output_size", matrix, *size)
    return found


def perspective_matrix(startpoints: object, endpoints: object, coefficients: object) -> object:
    return _ask(_geometry, "_perspective_coefficients", startpoints, endpoints, coefficients)


def matmul_precision() -> object:
    """A setting under which torch may multiply float32 matrices with fewer bits."""
    return _ask(torch._C, "_get_fp32_precision_getter", "mkldnn", "matmul")
