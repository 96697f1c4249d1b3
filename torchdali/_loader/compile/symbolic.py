"""What the compiler knows of an image, as it follows a chain of transforms."""

import enum
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

from torchdali._loader.compile.refusal import NotCompilable
from torchdali._program import number_operations as number_ops
from torchdali._program import operations as ops
from torchdali._program import torch_operations as torch_ops
from torchdali._program.builder import Builder
from torchdali._program.formulas import Formula, Value, least, nodes_of
from torchdali._program.programs import Program, bytes_of, identity_table
from torchdali._program.schema import Node
from torchdali._program.types import Axis
from torchdali._tracing.proxies.memory.float_steps import steps_of

Ramp = Image.Image | torch.Tensor
Action = Callable[[], object]


class Layout(enum.IntEnum):
    """How torch's tensor would lie in memory, which decides last bits of v2's contrast."""

    PLANAR = 0
    INTERLEAVED = 1
    CUT = 2  # Interleaved, with gaps between the rows.


class State(NamedTuple):
    """The engine keeps bytes for as long as it can, and converts them with one table at the end.

    So a value of `holds_floats` differs between images, if only some of them have needed floats.
    """

    # What the conversions so far make of a row of all 256 levels.
    ramp: Ramp
    holds_floats: Value = 0
    layout: Value = Layout.PLANAR
    size: tuple[int, int] | None = None  # Width and height, if all images have the same.
    may_be_transposed: bool = False  # In torch's memory.


class SymbolicImage(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.state = State(Image.fromarray(np.arange(256, dtype=np.uint8)[None]).convert("RGB"))
        self.inexact: set[str] = set()
        self.applied: list[tuple[object, Ramp]] = []  # The transforms to probe, with their inputs.

    @property
    def kind(self) -> type:
        return type(self.state.ramp)

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.state.ramp, torch.Tensor)

    @property
    def is_tv_image(self) -> bool:
        return self.kind is tv_tensors.Image

    def know(self, **facts: object) -> None:
        self.state = self.state._replace(**facts)  # type: ignore[arg-type]

    def size(self) -> tuple[Value, Value]:
        if self.state.size is not None:
            return self.state.size
        self.nodes += number_ops.image_size(Axis.Y), number_ops.image_size(Axis.X)
        return self.take(), self.take()

    def resized(self, width: Value, height: Value) -> None:
        if isinstance(width, Formula) or isinstance(height, Formula):
            self.know(size=None)
        else:
            self.know(size=(int(width), int(height)))

    def copied(self, layout: Value | None = None) -> None:
        """torch has made a new tensor, by default with the axes in the same order."""
        if layout is not None:
            self.know(layout=layout, may_be_transposed=False)
        elif self.is_tensor:
            self.know(layout=self.keep(least(self.state.layout, Layout.INTERLEAVED)))

    # Branches.

    def choose(self, index: Value, actions: Sequence[Action]) -> None:
        if not isinstance(index, Formula):
            actions[int(index)]()
            return
        start = self.state
        branches: list[list[Node]] = [[] for _ in actions]
        ends = [self._follow(*pair, start) for pair in zip(actions, branches, strict=True)]
        if len({(type(end.ramp), _dtype_of(end.ramp)) for end in ends}) > 1:
            raise ValueError("its branches give images of different types")
        if not all(_are_equal(end.ramp, ends[0].ramp) for end in ends):
            look_up = functools.partial(self.as_operand, any_floats=True)
            ends = [self._follow(look_up, *pair) for pair in zip(branches, ends, strict=True)]
        self.state = State(
            ramp=ends[0].ramp,
            holds_floats=self._merge([end.holds_floats for end in ends], branches),
            layout=self._merge([end.layout for end in ends], branches),
            size=ends[0].size if len({end.size for end in ends}) == 1 else None,
            may_be_transposed=any(end.may_be_transposed for end in ends),
        )
        self.branch(index, branches)

    def when(self, condition: Value, action: Action, otherwise: Action = lambda: None) -> None:
        """The condition is zero or one."""
        self.choose(condition, [otherwise, action])

    def _follow(self, action: Action, nodes: list[Node], start: State) -> State:
        self.state = start
        with self.writing_to(nodes):
            action()
        return self.state

    def _merge(self, values: Sequence[Value], branches: Sequence[list[Node]]) -> Value:
        if all(value == values[0] for value in values):
            return values[0]
        variable, store = self.new_variable()
        for value, nodes in zip(values, branches, strict=True):
            nodes += nodes_of(value), store
        return variable

    # Values.

    def convert(self, conversion: Callable[[Ramp], Ramp], name: str) -> None:
        """Runs the user's own conversion on every level, so that its rounding is reproduced."""
        before = self.state.ramp
        try:
            after = conversion(before.clone() if isinstance(before, torch.Tensor) else before)
        except Exception as error:
            raise NotCompilable(f"{name} fails on an RGB image: {error}") from error
        self.know(ramp=after)
        if not isinstance(after, torch.Tensor):
            return
        if after.shape != (3, 1, 256) or after.element_size() > 8:
            raise NotCompilable(f"the transform gives {after.dtype} of shape {list(after.shape)}")
        if not isinstance(before, torch.Tensor):
            self.know(layout=Layout(after.stride(0) == 1))
        elif self.state.holds_floats != 0:
            self._convert_floats(conversion, before)

    def _convert_floats(self, conversion: Callable[[Ramp], Ramp], before: torch.Tensor) -> None:
        def convert(values: torch.Tensor) -> torch.Tensor:
            converted = conversion(values.as_subclass(type(before)))
            assert isinstance(converted, torch.Tensor)
            return converted.as_subclass(torch.Tensor)

        if (found := steps_of(convert, 3, before.dtype)) is None:
            raise ValueError(f"after other work on floats it cannot convert {before.dtype}")
        steps, dtype = found
        data = b"".join(torch_ops.STEP.pack(kind, *(each * 3)[:3]) for kind, each in steps)

        def to_bytes() -> None:
            self.add(torch_ops.to_bytes, data)
            self._restart_ramp()

        if dtype == torch.uint8:
            self.when(self.state.holds_floats, to_bytes, self._look_up_bytes)
            self.know(holds_floats=0)
        elif data:
            self.when(self.state.holds_floats, lambda: self.add(torch_ops.calculate, data))
        if data:
            self.copied()

    def as_operand(self, any_floats: bool = False) -> bool:
        """Gives the engine's image the library's values, and tells whether those are floats."""
        dtype = _dtype_of(self.state.ramp)
        if dtype == torch.uint8:
            self._look_up_bytes()
            return False
        if dtype not in (torch.float32, *((torch.float16, torch.bfloat16) * any_floats)):
            raise TypeError(f"it gets {dtype}, but works on uint8 or float32; convert after it")
        table = bytes_of(self._table().float())
        self.when(1 - self.state.holds_floats, lambda: self.add(torch_ops.look_up_floats, table))
        self.know(holds_floats=1)
        return True

    def _look_up_bytes(self) -> None:
        if self.is_tensor and not torch.equal(self._table(), identity_table()):
            self.add(ops.look_up, bytes_of(self._table()))
            self._restart_ramp()

    def _restart_ramp(self) -> None:
        self.know(ramp=identity_table()[:, None].as_subclass(self.kind))

    def _table(self) -> torch.Tensor:
        ramp = self.state.ramp
        assert isinstance(ramp, torch.Tensor)
        return ramp.detach().as_subclass(torch.Tensor).reshape(3, 256).cpu()

    def program(self) -> Program:
        ramp, holds_floats = self.state.ramp, self.state.holds_floats
        if not isinstance(ramp, torch.Tensor):
            raise NotCompilable(
                "the transform does not convert the image to a tensor; end it with ToTensor() or "
                "ToImage()"
            )
        if type(torch.stack([ramp])) is not torch.Tensor:
            raise NotCompilable(
                "tv_tensors.set_return_type keeps a batch a TVTensor; end the transform with "
                "ToPureTensor()"
            )
        return Program(
            self.nodes, self._table(), b"" if holds_floats == 0 else nodes_of(holds_floats)
        )


def _dtype_of(ramp: Ramp) -> torch.dtype:
    return ramp.dtype if isinstance(ramp, torch.Tensor) else torch.uint8


def _are_equal(first: Ramp, second: Ramp) -> bool:
    if isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor):
        return first is second or torch.equal(first, second)
    return True
