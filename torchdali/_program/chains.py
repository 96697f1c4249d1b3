"""The nodes of torchvision's random transforms, which are a draw and then its use."""

import itertools
import struct
from collections.abc import Sequence

from torchdali._program import number_operations as number_ops
from torchdali._program import operations as ops
from torchdali._program.schema import Node
from torchdali._program.types import Axis

BOX = "left", "top", "width", "height"


def sometimes(probability: float, nodes: Node) -> Node:
    return ops.draw_uniform(0, 1) + ops.when_below(probability, nodes)


def one_of(branches: Sequence[Node]) -> Node:
    """Takes a number, and runs the branch of that index."""
    ends = struct.pack(f"{len(branches)}Q", *itertools.accumulate(map(len, branches)))
    return number_ops.choose(len(branches), b"".join([ends, *branches]))


def random_flip(axis: Axis, probability: float) -> Node:
    return sometimes(probability, ops.flip(axis))


def random_area(scale: tuple[float, float], ratio: tuple[float, float]) -> Node:
    """The crop of RandomResizedCrop, which a resize must follow."""
    crop = ops.crop_for_resize
    return ops.draw_area(*scale, *ratio) + crop.with_drawn(crop(0, 0, 0, 0), *BOX)
