"""Turns the operations' declared examples into whole programs, for probes and tests."""

from collections.abc import Iterator
from typing import NamedTuple

from PIL import Image

from torchdali._program import operations as ops
from torchdali._program.schema import OPERATIONS, DType, Example, Node, Operation
from torchdali._program.types import Axis

SIZE = 97, 61  # Of the image that the examples suit.


class Case(NamedTuple):
    operation: "Operation[...]"
    example: Example

    def nodes(self) -> Node:
        """Returns the nodes that make an image of bytes from the program's source."""
        takes, nodes = self.operation.traits.takes, self.example.before + ops.keep(0)
        if takes[:1] == (DType.FLOATS,):
            nodes += ops.weigh(0.7)
        if len(takes) == 2:
            nodes += ops.recall(0) + ops.flip(Axis.X)
        nodes += self.operation(*self.example.arguments)
        if self.operation.traits.gives == DType.FLOATS:
            nodes += ops.truncate()
        return nodes if takes else nodes + ops.paste(0, 0)

    def by_pillow(self, image: Image.Image) -> Image.Image:
        assert self.example.pillow is not None
        inputs = image, image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return self.example.pillow(*inputs[: len(self.operation.traits.takes)]).convert("RGB")


def cases() -> Iterator[Case]:
    return (Case(own, example) for own in OPERATIONS for example in own.traits.examples)
