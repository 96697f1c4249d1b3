"""Random erasing."""

from collections.abc import Callable, Sequence

import torch
import torchvision.transforms as v1

from torchdali._compat import vision_names
from torchdali._loader.compile import arguments
from torchdali._loader.compile.rules import TORCHVISION, compiles, is_v2
from torchdali._loader.compile.symbolic import SymbolicImage
from torchdali._loader.compile.torchvision.containers import sometimes
from torchdali._program import formulas as f
from torchdali._program import torch_operations as torch_ops
from torchdali._program.formulas import Value
from torchdali._program.torch_operations import Erasure

_ATTEMPTS = 10


def with_box(
    image: SymbolicImage,
    draw_shape: Callable[[Value], tuple[Value, Value]],
    erase: Callable[[Value, Value], None],
) -> None:
    """Erases the first drawn box that is smaller than the image.

    `draw_shape` takes the image's area, and gives the box's area and its height over its width.
    """
    full_width, full_height = image.size()
    sides: list[Value] = []

    def attempt() -> Value:
        area, aspect = map(image.keep, draw_shape(full_width * full_height))
        sides.extend(image.keep(f.rounded(f.root(each))) for each in (area / aspect, area * aspect))
        return f.is_less(sides[0], full_width) * f.is_less(sides[1], full_height)

    image.when(image.retry(_ATTEMPTS, attempt), lambda: erase(*sides))


def draw_corner(image: SymbolicImage, width: Value, height: Value) -> tuple[Value, Value]:
    """The left and the top of a box within the image."""
    full_width, full_height = image.size()
    top = image.integer(0, full_height - height)
    return image.integer(0, full_width - width), top


@compiles(TORCHVISION, "RandomErasing", calls_tensor_code=True)
def _random_erasing(image: SymbolicImage, item: v1.RandomErasing) -> None:
    if not (image.is_tensor or is_v2(item)):
        raise TypeError("v1 erases only tensors; move it behind the conversion")
    scale = arguments.interval(item.scale, "scale")
    logs = vision_names.log_ratio(item) or torch.tensor(item.ratio).log().tolist()
    arguments.interval(item.ratio, "ratio")
    is_noise = item.value is None or isinstance(item.value, str)

    def draw_shape(whole: Value) -> tuple[Value, Value]:
        return whole * image.uniform32(*scale), f.float32(f.exp(image.uniform32(*logs)))

    def erase(width: Value, height: Value) -> None:
        is_floats = image.as_operand(any_floats=True)
        levels: Sequence[float] = arguments.levels(0 if is_noise else item.value, is_floats)
        erasure, key = (Erasure.NOISE, image.uniform()) if is_noise else (Erasure.LEVELS, 0)
        box = *draw_corner(image, width, height), width, height
        image.add(torch_ops.torch_erase, *box, erasure, levels, key)
        if not item.inplace:
            image.copied()

    sometimes(image, item.p, lambda: with_box(image, draw_shape, erase))
