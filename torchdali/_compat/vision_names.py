"""The private helpers of torchvision that work out a kernel's geometry, and its transforms' state.

A helper answers None where it is missing or refuses its arguments, and torchvision then gets
the whole call.
"""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, _functional_tensor
from torchvision.transforms.v2 import functional
from torchvision.transforms.v2.functional import _geometry, _utils

from torchdali._compat.originals import find_original, is_original
from torchdali._compat.python_functions import without_hooks
from torchdali._program.torch_operations import Api

# By name: the magnitudes, if the operation has any, and whether they get a random sign.
AugmentationSpace = dict[str, tuple[list[float] | None, bool]]

# The function of v2 that each operation of a policy calls.
_POLICY_FUNCTIONS = {
    **dict.fromkeys(("ShearX", "ShearY", "TranslateX", "TranslateY"), "affine"),
    **{name: name.lower() for name in ("Rotate", "Posterize", "Solarize", "Equalize", "Invert")},
    **{name: f"adjust_{name.lower()}" for name in ("Brightness", "Contrast", "Sharpness")},
    **{"Color": "adjust_saturation", "AutoContrast": "autocontrast"},
}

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
    """The height and width that Resize gives an image of this width and height."""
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


def augmentation_space(policy: Any, bins: int, size: tuple[int, int]) -> AugmentationSpace:
    """The operations of RandAugment and its kin, for an image of this width and height."""
    if hasattr(policy, "_AUGMENTATION_SPACE"):
        space = policy._AUGMENTATION_SPACE.items()
        found = {name: (make(bins, *size[::-1]), signed) for name, (make, signed) in space}
    elif type(policy).__name__ == "TrivialAugmentWide":
        found = policy._augmentation_space(bins)
    else:
        found = policy._augmentation_space(bins, size[::-1])
    return {
        name: (magnitudes.tolist() if getattr(magnitudes, "ndim", 0) else None, signed)
        for name, (magnitudes, signed) in found.items()
    }


def pillow_kernel_of(operation: str) -> object:
    """The kernel that is now registered for this operation of a v2 policy."""
    function = getattr(functional, _POLICY_FUNCTIONS.get(operation, ""), None)
    return getattr(_utils, "_KERNEL_REGISTRY", {}).get(function, {}).get(Image.Image)


def pillow_kernels_of_policies() -> list[FunctionType]:
    kernels = map(pillow_kernel_of, _POLICY_FUNCTIONS)
    return [kernel for kernel in kernels if type(kernel) is FunctionType and is_original(kernel)]


def magnitude_makers(policy: object) -> list[object]:
    """v2 keeps them in a dictionary, which users edit."""
    return [make for make, _ in getattr(policy, "_AUGMENTATION_SPACE", {}).values()]


def sub_policies(policy: Any) -> Sequence[Sequence[tuple[str, float, int | None]]]:
    """The sub-policies of an AutoAugment."""
    return policy._policies if hasattr(policy, "_policies") else policy.policies  # type: ignore[no-any-return]


def fill_of(transform: Any, kind: type) -> object:
    """The fill that a transform uses for this type of input. v2 ignores later edits of `fill`."""
    if not hasattr(transform, "_fill"):
        return transform.fill
    return transform._fill.get(kind, transform._fill.get("others"))


def log_ratio(transform: object) -> list[float] | None:
    """The logarithms of a transform's `ratio`.

    v2 works it out once, and does not see a later edit of `ratio`.
    """
    kept = getattr(transform, "_log_ratio", None)
    return None if kept is None else list(kept.tolist())


def transforms_type(transform: object, kind: type) -> bool:
    """A v2 transform passes some types of input on unchanged."""
    types = getattr(transform, "_transformed_types", [object])
    return any(isinstance(each, type) and issubclass(kind, each) for each in types)


def matmul_precision() -> object:
    """A setting under which torch may multiply float32 matrices with fewer bits."""
    return _ask(torch._C, "_get_fp32_precision_getter", "mkldnn", "matmul")


def _ask_for_return_type() -> bool:
    return type(tv_tensors.Image(torch.empty(1, 1, 1, device="cpu"))[0]) is tv_tensors.Image


# Whether `tv_tensors.set_return_type` has asked for TVTensors. The private way is quicker.
returns_tv_tensors: Callable[[], bool] = getattr(
    getattr(tv_tensors, "_torch_function_helpers", None),
    "_must_return_subclass",
    _ask_for_return_type,
)
