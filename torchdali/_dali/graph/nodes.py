"""A graph's operators and nodes, and the checks that can be made as it is written."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

import torchdali._dali.ops  # noqa: F401
from torchdali._dali.data.enums import DALIDataType, torch_type
from torchdali._dali.data.numbers import saturate
from torchdali._dali.graph.building import Scope, building, encloses
from torchdali._dali.graph.errors import UnknownArgument, blame, users_line
from torchdali._dali.graph.scalars import ScalarConstant, is_number, plain_array
from torchdali._dali.ops.declaring import DECLARATIONS, REQUIRED, Constants, Declaration

if TYPE_CHECKING:
    from torchdali._dali.dynamic.calls import Call
    from torchdali._dali.execution.tensors import TensorList

_numbers = itertools.count()


@dataclass(eq=False)
class Op:
    declaration: Declaration
    inputs: list["DataNode"]
    arguments: dict[str, Any]  # Plain data, or nodes.
    device: str
    where: str
    name: str | None = None
    seed: int | None = None
    scope: Scope | None = None
    branches: tuple[Scope, ...] = ()  # For a merge: the scope in which each input is taken.
    delivered: dict[int, Constants] = field(default_factory=dict)  # See Declaration.call.
    call: "Call | None" = None  # In dynamic and debug mode, its data.
    number: int = field(default_factory=lambda: next(_numbers))  # Later than all that it needs.

    def needs(self) -> list["DataNode"]:
        nodes = self.inputs + [v for v in self.arguments.values() if isinstance(v, DataNode)]
        if self.scope is None and not self.branches:
            return nodes
        return nodes + [scope.condition for scope in (self.scope, *self.branches) if scope]

    def outputs(self) -> list["DataNode"]:
        count = self.declaration.output_count(self.arguments, len(self.inputs))
        return [DataNode(self, k) for k in range(count)]


def _binary(function: str, reflected: bool = False) -> Callable[["DataNode", object], "DataNode"]:
    def method(self: "DataNode", other: Any) -> "DataNode":
        if not reflected:
            return arithmetic(function, self, other)
        # On the left of a DALI node, numpy turns its scalars into Python's.
        loses_type = is_number(other) and isinstance(other, (np.generic, np.ndarray))
        return arithmetic(function, other.item() if loses_type else other, self)

    return method


class DataNode:
    """A batch in a pipeline's graph. It takes Python's operators, and subscripts."""

    __array_ufunc__ = None  # Makes numpy leave `array + node` to us.

    def __init__(self, op: Op, index: int) -> None:
        self._op = op
        self._index = index
        self._value: TensorList | None = None
        self.device = "cpu" if op.device == "cpu" else "gpu"
        self.name = (op.name or f"{op.declaration.name}_{op.number}") + (f"[{index}]" * (index > 0))

    def __repr__(self) -> str:
        return f"DataNode(name={self.name!r}, device={self.device!r})"

    def gpu(self) -> "DataNode":
        """The same data on the GPU."""
        return self if self.device == "gpu" else _transfer(self, "gpu")

    def cpu(self) -> "DataNode":
        """The same data on the host."""
        return self if self.device == "cpu" else _transfer(self, "cpu")

    def shape(self, *, dtype: DALIDataType | None = None, device: str = "cpu") -> "DataNode":
        """Each sample's shape."""
        return call_one("shapes", self, dtype=dtype, device=device)

    def property(self, key: str, *, device: str = "cpu") -> "DataNode":
        """Each sample's "source_info" or "layout", as bytes."""
        return call_one("get_property", self, key=key, device=device)

    def source_info(self, *, device: str = "cpu") -> "DataNode":
        """The name of each sample's file, as bytes."""
        return self.property("source_info", device=device)

    def get(self) -> Any:
        """The node's TensorList, in a pipeline with ``debug=True``."""
        if self._value is None:
            raise RuntimeError("a node holds data only in a pipeline with debug=True")
        return self._value

    def __bool__(self) -> bool:
        raise TypeError(
            f"a node has no truth value (at {users_line()}). To branch on one, pass "
            "enable_conditionals=True to pipeline_def, and use a function whose source can be read"
        )

    def __iter__(self) -> Iterator[object]:
        raise TypeError(f"a node cannot be unpacked or iterated (at {users_line()})")

    def __getitem__(self, index: object) -> "DataNode":
        return _subscript(self, index if isinstance(index, tuple) else (index,))

    def __neg__(self) -> "DataNode":
        return arithmetic("negative", self)

    def __pos__(self) -> "DataNode":
        return self

    def __invert__(self) -> "DataNode":
        return arithmetic("~", self)

    def __abs__(self) -> "DataNode":
        return arithmetic("abs", self)

    __add__, __radd__ = _binary("+"), _binary("+", True)
    __sub__, __rsub__ = _binary("-"), _binary("-", True)
    __mul__, __rmul__ = _binary("*"), _binary("*", True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", True)
    __floordiv__, __rfloordiv__ = _binary("//"), _binary("//", True)
    __mod__, __rmod__ = _binary("%"), _binary("%", True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", True)
    __and__, __rand__ = _binary("&"), _binary("&", True)
    __or__, __ror__ = _binary("|"), _binary("|", True)
    __xor__, __rxor__ = _binary("^"), _binary("^", True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", True)
    # They give a node, where those of `object` give a bool.
    __eq__: Any = _binary("==")
    __ne__: Any = _binary("!=")
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __hash__ = object.__hash__


def check_scope(node: DataNode, scope: Scope | None, use: str) -> None:
    """A branch's node has only that branch's samples, so it must not be used outside it."""
    if not encloses(node._op.scope, scope):
        raise ValueError(
            f"the node made at {node._op.where} belongs to a branch of an `if`, and is used "
            f"outside it {use}. Assign it to a variable in both branches."
        )


def add(op: Op) -> list[DataNode]:
    needs = op.needs()
    for node, scope in zip(needs, op.branches or [op.scope] * len(needs), strict=False):
        check_scope(node, scope, f"at {op.where}")
    outputs = op.outputs()
    if building.run_at_once is not None:
        building.run_at_once(op, outputs)
    return outputs


def call(operator: str, /, *inputs: Any, **given: object) -> Any:
    """Adds an operator. Returns its node, a list of its nodes, or None."""
    declaration, where = DECLARATIONS[operator], users_line()
    sets = [len(item) for item in inputs if _is_node_list(item)]
    if sets:
        if len(set(sets)) > 1:
            raise ValueError(
                f"{operator} (at {where}): the lists of inputs have the lengths {sets}"
            )
        rows = zip(*(i if _is_node_list(i) else [i] * sets[0] for i in inputs), strict=True)
        return [call(operator, *row, **given) for row in rows]
    preserve = given.pop("preserve", False)
    try:
        op = _make_op(declaration, inputs, given, where)
    except (TypeError, ValueError) as error:
        blame(error, operator, where)
        raise
    outputs = add(op)
    if (preserve or not outputs) and building.pipelines:
        building.pipelines[-1]._sinks.append(op)
    return outputs[0] if len(outputs) == 1 else outputs or None


def call_one(operator: str, /, *inputs: object, **given: object) -> DataNode:
    """Adds an operator that has one output."""
    node: DataNode = call(operator, *inputs, **given)
    return node


def _is_node_list(item: object) -> bool:
    return isinstance(item, list) and any(isinstance(part, DataNode) for part in item)


def _make_op(
    declaration: Declaration, inputs: Sequence[object], given: dict[str, Any], where: str
) -> Op:
    device, name = given.pop("device", None), given.pop("name", None)
    seed = given.pop("seed", None)
    inputs = [item for item in inputs if item is not None]
    if not declaration.least_inputs <= len(inputs) <= declaration.most_inputs:
        raise ValueError(
            f"it takes the inputs ({', '.join(declaration.inputs)}), and got {len(inputs)}"
        )
    nodes = list(map(as_node, inputs))
    arguments = check_arguments(declaration, given)
    if missing := [
        k for k, v in declaration.arguments.items() if v.default is REQUIRED and k not in arguments
    ]:
        raise TypeError(f"the argument {missing[0]} is needed")
    if declaration.check is not None:
        declaration.check(arguments)
    device = _choose_device(declaration, nodes, device)
    scope = None if declaration.is_producer else building.scope
    return Op(declaration, nodes, arguments, device, where, name, seed_of(seed), scope)


def seed_of(seed: object) -> int | None:
    if seed is not None and not isinstance(seed, (int, np.integer)):
        raise TypeError(f"seed must be an integer, got {seed!r}")
    return None if seed is None or seed < 0 else int(seed) % 2**63


def check_arguments(declaration: Declaration, given: Mapping[str, object]) -> dict[str, object]:
    checked: dict[str, object] = {}
    for spelling, value in given.items():
        name = declaration.renamed.get(spelling, spelling)
        if name in declaration.hints:
            continue
        if name not in declaration.arguments:
            known = ", ".join(declaration.arguments) or "none"
            raise UnknownArgument(f"torchdali has no argument {name!r} here; it has: {known}")
        kind = declaration.arguments[name].kind
        value = _adopted(value) if kind.each else value
        if isinstance(value, DataNode) and not kind.each:
            raise TypeError(f"{name} must be a constant, not a node")
        if name in checked and value is not None:
            raise ValueError(f"{name} is given twice, under its old and its new name")
        if isinstance(value, ScalarConstant):
            value = value.value
        if kind.per_output and isinstance(value, (list, tuple)) and given.get("num_outputs"):
            value = [*value, None]  # Or a list of one would pass for a bare value.
        try:
            value = value if value is None or isinstance(value, DataNode) else kind.check(value)
        except (TypeError, ValueError, OverflowError) as error:
            problem = ValueError if isinstance(error, ValueError) else TypeError
            raise problem(f"{name} must be {kind}, got {str(value)[:200]!r}") from None
        if value is not None:
            checked[name] = value
    return checked


def _choose_device(declaration: Declaration, inputs: list[DataNode], device: str | None) -> str:
    on_gpu = [k for k, node in enumerate(inputs) if node.device == "gpu"]
    deciding = [k for k in on_gpu if k not in declaration.host_inputs]
    device = device or ("gpu" if deciding and "gpu" in declaration.devices else "cpu")
    if device not in declaration.devices:
        raise ValueError(f"device must be one of {declaration.devices}, got {device!r}")
    if device == "cpu" and set(deciding) - set(declaration.shape_inputs):
        raise ValueError("it runs on the CPU, and has an input on the GPU; use .cpu() on that")
    return device


def _transfer(node: DataNode, device: str) -> DataNode:
    return add(Op(DECLARATIONS["copy"], [node], {}, device, users_line(), scope=building.scope))[0]


def _adopted(value: object) -> object:
    return value if building.adopt is None else building.adopt(value)


def as_node(value: object) -> DataNode:
    value = _adopted(value)
    return value if isinstance(value, DataNode) else constant_node(value)


def constant_node(
    value: object,
    dtype: DALIDataType | None = None,
    shape: int | Sequence[int] | None = None,
    layout: str | None = None,
    **common: object,
) -> DataNode:
    if isinstance(value, ScalarConstant):
        value, dtype = value.value, value.dtype if dtype is None else dtype
    array = plain_array(value, narrows=dtype is None)
    if dtype is not None:
        array = saturate(torch.from_numpy(array), torch_type(dtype)).numpy()
    if shape is not None:
        array = (
            np.full(shape, array.item(), array.dtype) if array.size == 1 else array.reshape(shape)
        )
    return call_one("_array", value=array, layout=layout, **common)


def arithmetic(function: str, *operands: object) -> DataNode:
    described: list[list[float] | None] = []
    inputs = []
    for operand in operands:
        if is_number(operand):
            # A np.float64, which DALI refuses here, must not double the size of images.
            operand = ScalarConstant(float(operand) if isinstance(operand, float) else operand)
        if isinstance(operand, ScalarConstant):
            described.append([operand.value, int(operand.dtype)])
        else:
            described.append(None)
            inputs.append(as_node(operand))
    if not inputs:
        return arithmetic(function, constant_node(operands[0]), *operands[1:])
    return call_one("_arithmetic", *inputs, function=function, operands=described)


@dataclass(frozen=True)
class NewAxis:
    """As a subscript, inserts an axis. Call it with a letter to name the axis."""

    name: str = ""

    def __call__(self, name: str = "") -> "NewAxis":
        return NewAxis(name)


def _subscript(node: DataNode, items: tuple[object, ...]) -> DataNode:
    inputs: list[DataNode] = []

    def encode(part: object) -> object:
        if isinstance(part, DataNode):
            inputs.append(part)
            return "input"
        if not hasattr(part, "__index__"):
            raise TypeError(
                f"a subscript must be an integer or a node, got {part!r} (at {users_line()})"
            )
        return part.__index__()

    subscripts, new_axes, names, rank = [], [], "", 0
    for item in items:
        item = slice(None) if item is None else item  # As in DALI, it adds no axis.
        if isinstance(item, NewAxis):
            new_axes.append(rank)
            names += item.name
        else:
            parts = (item.start, item.stop, item.step) if isinstance(item, slice) else (item,)
            subscripts.append([None if part is None else encode(part) for part in parts])
        rank += isinstance(item, (slice, NewAxis))
    result: DataNode = (
        call("_subscript", node, *inputs, subscripts=subscripts) if subscripts else node
    )
    return call("expand_dims", result, axes=new_axes, new_axis_names=names) if new_axes else result
