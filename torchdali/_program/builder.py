"""Writes a program whose parameters are drawn and worked out for each image."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from torchdali._program import formulas
from torchdali._program import number_operations as number_ops
from torchdali._program import operations as ops
from torchdali._program.chains import one_of
from torchdali._program.formulas import Formula, Value, nodes_of
from torchdali._program.schema import Field, Node, Operation

Argument = Value | Sequence[Value] | bytes
_LOAD_SIZE = len(number_ops.load_number(0))


class Builder:
    """Each call adds nodes, so draws happen in the order of the calls."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._variables = 0

    def add(self, operation: "Operation[...]", *arguments: Argument) -> None:
        """Any number among the arguments may be a formula."""
        given, drawn = list(arguments), []
        for place, field in enumerate(operation.fields):
            values = _values_of(arguments[place])
            if any(isinstance(value, Formula) for value in values):
                self.nodes += map(nodes_of, values)
                drawn.append(field.name)
                values = [0] * len(values)
            given[place] = _encoded(field, values)
        self.nodes.append(operation.with_drawn(operation(*given), *drawn))

    def keep(self, value: Value) -> Value:
        """Works the value out here, once."""
        if not isinstance(value, Formula) or len(value.nodes) == _LOAD_SIZE:
            return value
        self.nodes.append(value.nodes)
        return self.take()

    def take(self) -> Formula:
        """Takes the number that the latest node has left."""
        variable, store = self.new_variable()
        self.nodes.append(store)
        return variable

    def new_variable(self) -> tuple[Formula, Node]:
        """Returns the variable, and the node that takes a number and stores it there."""
        number, self._variables = self._variables, self._variables + 1
        if number >= number_ops.MOST_VARIABLES:
            raise ValueError(f"the chain has over {number_ops.MOST_VARIABLES:,} drawn parameters")
        return Formula(number_ops.load_number(number)), number_ops.store_number(number)

    @contextmanager
    def writing_to(self, nodes: list[Node]) -> Iterator[None]:
        outer, self.nodes = self.nodes, nodes
        try:
            yield
        finally:
            self.nodes = outer

    def branch(self, index: Value, branches: Sequence[Sequence[Node]]) -> None:
        self.nodes += nodes_of(index), one_of([b"".join(nodes) for nodes in branches])

    def select(self, is_second: Value, *options: Callable[[], Value]) -> Value:
        """Only the chosen one of two options makes its draws."""
        variable, store = self.new_variable()
        branches: list[list[Node]] = [[], []]
        for option, nodes in zip(options, branches, strict=True):
            with self.writing_to(nodes):
                value = option()
            nodes += nodes_of(value), store
        self.branch(is_second, branches)
        return variable

    def retry(self, attempts: int, attempt: Callable[[], Value]) -> Value:
        """Repeats until the attempt's result is not zero, and returns the last result."""
        nodes: list[Node] = []
        with self.writing_to(nodes):
            result = self.keep(attempt())
        self.add(number_ops.retry, attempts, b"".join([*nodes, nodes_of(result)]))
        return result

    def refuse_if(self, condition: Value, reason: str) -> None:
        """For what the library raises an error on. The condition is zero or one."""
        if isinstance(condition, Formula):
            self.branch(condition, [[], [number_ops.refuse(reason.encode())]])
        elif condition:
            raise ValueError(reason)

    # Draws. _loader/compile/checking/draws.py gives the libraries the same ones.

    def uniform(self, low: Value = 0, high: Value = 1) -> Formula:
        self.add(ops.draw_uniform, low, high)
        return self.take()

    def uniform32(self, low: Value, high: Value) -> Value:
        """As a tensor's `uniform_`."""
        return self.keep(formulas.float32(self.uniform(low, high)))

    def happens(self, probability: float) -> Value:
        return formulas.is_less(self.uniform(), probability)

    def integer(self, least: Value, most: Value) -> Formula:
        self.add(number_ops.draw_integer, least, most)
        return self.take()

    def normal(self, mean: float, deviation: float) -> Value:
        radius = formulas.root(-2 * formulas.log(1 - self.uniform()))
        return self.keep(mean + deviation * (radius * formulas.cos(self.uniform(0, math.tau))))

    def indices(self, weights: Sequence[float], count: int, may_repeat: bool) -> list[Formula]:
        usable = sum(weight > 0 for weight in weights)
        if not all(0 <= weight < math.inf for weight in weights):
            raise ValueError(f"the weights {weights!r} are not all finite and at least zero")
        if usable < (min(count, 1) if may_repeat else count):
            raise ValueError(f"too few of the weights {weights!r} are above zero")
        data = struct.pack(f"{len(weights)}d", *weights)
        self.add(number_ops.draw_indices, count, may_repeat, data)
        return [self.take() for _ in range(count)]

    def permutation(self, count: int) -> list[Formula]:
        return self.indices([1] * count, count, may_repeat=False)


def _values_of(argument: Argument) -> Sequence[Value]:
    return argument if isinstance(argument, Sequence) else [argument]


def _encoded(field: Field, values: Sequence[Value]) -> Argument:
    """Arithmetic may have left a whole number as a float."""
    if field.type.count > 1:
        return values
    value = values[0]
    return int(value) if isinstance(value, float) and field.type.code not in "fd" else value
