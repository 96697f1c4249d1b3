"""timm's random erasing."""

import functools
from typing import TYPE_CHECKING

import torch

from torchdali._loader.compile import arguments
from torchdali._loader.compile.rules import TIMM, compiles
from torchdali._loader.compile.symbolic import SymbolicImage
from torchdali._loader.compile.torchvision.containers import sometimes
from torchdali._loader.compile.torchvision.erasing import draw_corner, with_box
from torchdali._program import formulas as f
from torchdali._program import torch_operations as torch_ops
from torchdali._program.formulas import Value
from torchdali._program.torch_operations import Erasure

if TYPE_CHECKING:
    from timm.data.random_erasing import RandomErasing


@compiles(TIMM, "RandomErasing")
def _random_erasing(image: SymbolicImage, item: "RandomErasing") -> None:
    if not image.is_tensor or torch.device(item.device).type != "cpu":
        raise ValueError("in a dataset it needs a tensor, and device='cpu'")
    fewest, most = (arguments.whole(n, "a count", 0) for n in (item.min_count, item.max_count))
    areas = arguments.interval((item.min_area, item.max_area), "the area")
    erasure = Erasure.NOISE if item.per_pixel else Erasure(item.rand_color)

    def draw_shape(count: Value, whole: Value) -> tuple[Value, Value]:
        return image.uniform(*areas) * whole / count, f.exp(image.uniform(*item.log_aspect_ratio))

    def erase(width: Value, height: Value) -> None:
        if not image.as_operand(any_floats=True) and erasure != Erasure.LEVELS:
            raise TypeError("its noise needs floats")
        box = *draw_corner(image, width, height), width, height
        key = 0 if erasure == Erasure.LEVELS else image.uniform()
        image.add(torch_ops.torch_erase, *box, erasure, (0, 0, 0), key)

    def erase_all() -> None:
        count = fewest if fewest == most else image.integer(fewest, most)
        erase_one = functools.partial(with_box, image, functools.partial(draw_shape, count), erase)
        for number in range(most):
            image.when(f.is_less(number, count), erase_one)

    sometimes(image, item.probability, erase_all)
