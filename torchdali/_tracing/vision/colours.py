"""Plans torchvision's colour changes and blur of tensors. Each planner serves both v1 and v2."""

import functools
import struct
from collections.abc import Sequence

import torch

from torchdali._compat.modes import default_modes
from torchdali._compat.torch_rounding import fuses_all_of_a_sum
from torchdali._program import operations as ops
from torchdali._program import torch_operations as torch_ops
from torchdali._program.programs import bytes_of
from torchdali._program.schema import Node
from torchdali._program.torch_operations import MOST_THREADS, STEP, Api, Arithmetic
from torchdali._program.types import Arrangement
from torchdali._tracing.hooks.pillow.colours import BLUR, gaussian_of
from torchdali._tracing.vision.changes import Change, Function, Operand, is_number

_TOO_SHORT_FOR_VECTORS = 7


def _step(kind: Arithmetic, operand: float = 0) -> bytes:
    return STEP.pack(kind, operand, operand, operand)


INVERT_FLOATS = torch_ops.calculate(_step(Arithmetic.MULTIPLY, -1) + _step(Arithmetic.ADD, 1))
_TO_BYTES = torch_ops.to_bytes(_step(Arithmetic.MULTIPLY, 255.999))
_UNIT = struct.unpack("f", struct.pack("f", 1 / 255))[0]
_TO_FLOATS = torch_ops.look_up_floats(struct.pack("256f", *(n * _UNIT for n in range(256))) * 3)
EQUALIZE_FLOATS = _TO_BYTES + ops.equalize() + _TO_FLOATS
SHARPNESS_ON_FLOATS = "torchvision's adjust_sharpness on floats"


def posterize_floats(bits: int) -> Node:
    levels = 1 << bits
    steps = _step(Arithmetic.MULTIPLY, levels) + _step(Arithmetic.FLOOR)
    steps += _step(Arithmetic.AT_LEAST, 0) + _step(Arithmetic.AT_MOST, levels - 1)
    return torch_ops.calculate(steps + _step(Arithmetic.MULTIPLY, 1 / levels))


def solarize_floats(threshold: float) -> Node:
    return torch_ops.calculate(_step(Arithmetic.INVERT_FROM, threshold))


def _is_factor(factor: object) -> bool:
    return is_number(factor) and factor >= 0


@functools.lru_cache(512, typed=True)
def _table(function: Function, *arguments: float, piece: int = 256) -> Node | None:
    """For a function that treats each byte by itself."""
    try:
        with default_modes():
            pieces = torch.arange(256, dtype=torch.uint8).view(1, 1, -1).split(piece, -1)
            table = b"".join(bytes_of(function(each, *arguments)) for each in pieces)
    except Exception:  # The real call will raise it.
        return None
    return ops.look_up(table * 3) if len(table) == 256 else None


def brightness(image: Operand, brightness_factor: float) -> Change | None:
    if not _is_factor(brightness_factor):
        return None
    if image.is_floats:
        node = torch_ops.torch_brightness(brightness_factor)
    elif type(brightness_factor) is int:  # v2 multiplies the bytes themselves, which wrap around.
        node = _table(image.function, brightness_factor) or b""
    else:
        node = ops.brightness(brightness_factor)
    return Change(node, (brightness_factor,), (1.3,)) if node else None


def saturation(image: Operand, saturation_factor: float) -> Change | None:
    if image.channels == 1 or not _is_factor(saturation_factor):
        return None
    node = torch_ops.torch_saturation(saturation_factor, 1.0 - saturation_factor, image.api)
    return Change(node, (saturation_factor,), (1.3,), rounds=True)


def contrast(image: Operand, contrast_factor: float) -> Change | None:
    """The engine follows the order in which torch works through one dense image."""
    threads, is_grey = torch.get_num_threads(), image.channels == 1
    if not _is_factor(contrast_factor) or threads > MOST_THREADS:
        return None
    if (is_grey and image.is_floats and not image.is_dense) or (threads > 1 and not image.is_alone):
        return None
    if (fuses_all := image.api == Api.V2 and fuses_all_of_a_sum()) is None:
        return None
    arrangement = Arrangement.GREY if is_grey else Arrangement(image.is_interleaved)
    rest = 1.0 - contrast_factor
    node = torch_ops.torch_contrast(
        contrast_factor, rest, arrangement, threads, image.api, fuses_all
    )
    return Change(node, (contrast_factor,), (0.3,), rounds=True)


def sharpness(image: Operand, sharpness_factor: float) -> Change | None:
    if min(image.size) <= 2 or not _is_factor(sharpness_factor):
        return None
    node = torch_ops.torch_sharpness(sharpness_factor, 1.0 - sharpness_factor, image.api)
    inexact = SHARPNESS_ON_FLOATS if image.is_floats else None
    return Change(node, (sharpness_factor,), (1.3,), inexact=inexact)


def hue(image: Operand, hue_factor: float) -> Change | None:
    if image.channels == 1 or not (is_number(hue_factor) and -0.5 <= hue_factor <= 0.5):
        return None
    return Change(torch_ops.torch_hue(hue_factor, image.api), (hue_factor,), (-0.2,), rounds=True)


def grey(image: Operand, num_output_channels: int = 1) -> Change | None:
    """Three channels are a view of one."""
    if image.channels == 1 or type(num_output_channels) is not int:
        return None
    if num_output_channels not in (1, 3):
        return None
    node = torch_ops.torch_grey(image.api)
    return Change(node, (1,), (num_output_channels,), channels=1, rounds=True)


def gamma(image: Operand, gamma: float, gain: float = 1.0) -> Change | None:
    """torch's vector and scalar code for `pow` may round differently, so both must agree."""
    if image.is_floats or not (_is_factor(gamma) and is_number(gain)):
        return None
    node = _table(image.function, gamma, gain)
    if node is None or node != _table(image.function, gamma, gain, piece=_TOO_SHORT_FOR_VECTORS):
        return None
    return Change(node, (gamma, gain), (2.0, 1))


def gamma_v1(image: Operand, exponent: float, gain: float = 1) -> Change | None:
    """As `gamma`, with v1's default: an int. Defaults are compared with the library's."""
    return gamma(image, exponent, gain)


def posterize(image: Operand, bits: int) -> Change | None:
    if type(bits) is not int or not 0 <= bits <= 8:
        return None
    if not image.is_floats:
        is_untouched = bits == 8 and image.api == Api.V2  # It returns the image itself.
        node = None if is_untouched else _table(image.function, bits)
        return Change(node, (bits,), (3,)) if node else None
    return Change(posterize_floats(bits), (bits,), (3,)) if image.is_exact else None


def solarize(image: Operand, threshold: float) -> Change | None:
    if not is_number(threshold):
        return None
    if not image.is_floats:
        node = _table(image.function, threshold)
        return Change(node, (threshold,), (99,)) if node else None
    node = solarize_floats(threshold)
    return Change(node, (threshold,), (0.4,)) if image.is_exact and threshold <= 1 else None


def invert(image: Operand) -> Change | None:
    node = INVERT_FLOATS if image.is_floats else _table(image.function)
    return Change(node, (), ()) if node else None


def autocontrast(image: Operand) -> Change | None:
    """Takes only an exact image, since it would magnify an earlier difference."""
    node = torch_ops.torch_autocontrast(image.api)
    return Change(node, (), (), rounds=True) if image.is_exact else None


def equalize(image: Operand) -> Change | None:
    node = EQUALIZE_FLOATS if image.is_floats else ops.equalize()
    return Change(node, (), ()) if image.is_exact else None


def permute_channels(image: Operand, permutation: object) -> Change | None:
    order = permutation.tolist() if type(permutation) is torch.Tensor else permutation
    if image.channels == 1 or not isinstance(order, (tuple, list)) or len(order) != 3:
        return None
    if getattr(permutation, "dtype", torch.int64) != torch.int64:
        return None
    if not all(type(channel) is int and 0 <= channel < 3 for channel in order):
        return None
    return Change(ops.shuffle_channels(*order), (tuple(order),), ((1, 2, 0),))


def _are_integer_tensors(sizes: Sequence[object]) -> bool:
    kinds = torch.int32, torch.int64
    return all(type(n) is torch.Tensor and n.ndim == 0 and n.dtype in kinds for n in sizes)


def gaussian_blur(image: Operand, kernel_size: object, sigma: object = None) -> Change | None:
    given = None
    if isinstance(kernel_size, (list, tuple)) and _are_integer_tensors(kernel_size):
        # OWLv2's processor gives such sizes. They change the weights' last bits in a replay.
        given, kernel_size = [n.clone() for n in kernel_size], list(map(int, kernel_size))
    if (given and sigma is None) or not (gaussian := gaussian_of(image.size, kernel_size, sigma)):
        return None
    sizes, sigmas = gaussian
    blur = torch_ops.gaussian_blur_floats if image.is_floats else ops.torch_gaussian_blur
    node = blur(sizes[0] // 2, sizes[1] // 2, sigmas[0], sigmas[1])
    return Change(node, (given or sizes, sigmas), ((5, 3), (1.3, 0.7)), inexact=BLUR)
