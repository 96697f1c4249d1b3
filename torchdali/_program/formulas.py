"""Arithmetic on numbers that only the engine will know, such as draws and images' sizes.

A formula is written as for floats. What involves only floats is worked out at once.
"""

import math
import operator
import struct
from collections.abc import Callable, Sequence

from torchdali._program import number_operations as number_ops
from torchdali._program.number_operations import Calculation
from torchdali._program.schema import Node


class Formula:
    """Nodes that push one number. They draw nothing, so they may run any number of times."""

    __slots__ = ("nodes",)

    def __init__(self, nodes: Node) -> None:
        self.nodes = nodes

    def __bool__(self) -> bool:
        raise TypeError("a formula has no value yet")

    def __neg__(self) -> "Value":
        return _negate(self)

    def __add__(self, other: "Value") -> "Value":
        return _add(self, other)

    def __radd__(self, other: "Value") -> "Value":
        return _add(other, self)

    def __sub__(self, other: "Value") -> "Value":
        return _subtract(self, other)

    def __rsub__(self, other: "Value") -> "Value":
        return _subtract(other, self)

    def __mul__(self, other: "Value") -> "Value":
        return _multiply(self, other)

    def __rmul__(self, other: "Value") -> "Value":
        return _multiply(other, self)

    def __truediv__(self, other: "Value") -> "Value":
        return _divide(self, other)

    def __rtruediv__(self, other: "Value") -> "Value":
        return _divide(other, self)

    def __mod__(self, other: "Value") -> "Value":
        return _modulo(self, other)


Value = float | Formula


def nodes_of(value: Value) -> Node:
    return value.nodes if isinstance(value, Formula) else number_ops.constant(value)


def _of_one(calculation: Calculation, now: Callable[[float], float]) -> Callable[[Value], Value]:
    node = number_ops.compute(calculation)
    return lambda value: Formula(value.nodes + node) if isinstance(value, Formula) else now(value)


def _of_two(
    calculation: Calculation, now: Callable[[float, float], float]
) -> Callable[[Value, Value], Value]:
    node = number_ops.compute(calculation)

    def calculate(first: Value, second: Value) -> Value:
        if isinstance(first, Formula) or isinstance(second, Formula):
            return Formula(nodes_of(first) + nodes_of(second) + node)
        return now(first, second)

    return calculate


_FLOAT32 = struct.Struct("f")

_add = _of_two(Calculation.ADD, operator.add)
_subtract = _of_two(Calculation.SUBTRACT, operator.sub)
_multiply = _of_two(Calculation.MULTIPLY, operator.mul)
_divide = _of_two(Calculation.DIVIDE, operator.truediv)
_modulo = _of_two(Calculation.MODULO, operator.mod)
_negate = _of_one(Calculation.NEGATE, operator.neg)
least = _of_two(Calculation.LEAST, min)
most = _of_two(Calculation.MOST, max)
is_less = _of_two(Calculation.IS_LESS, operator.lt)
is_equal = _of_two(Calculation.IS_EQUAL, operator.eq)
floor = _of_one(Calculation.FLOOR, math.floor)
ceiling = _of_one(Calculation.CEILING, math.ceil)
truncate = _of_one(Calculation.TRUNCATE, math.trunc)
rounded = _of_one(Calculation.ROUND, round)
rounded_to_15_places = _of_one(Calculation.ROUND_TO_15_PLACES, lambda value: round(value, 15))
float32 = _of_one(Calculation.TO_FLOAT32, lambda value: _FLOAT32.unpack(_FLOAT32.pack(value))[0])
root = _of_one(Calculation.ROOT, math.sqrt)
exp = _of_one(Calculation.EXP, math.exp)
log = _of_one(Calculation.LOG, math.log)
sin = _of_one(Calculation.SIN, math.sin)
cos = _of_one(Calculation.COS, math.cos)
tan = _of_one(Calculation.TAN, math.tan)
atan = _of_one(Calculation.ATAN, math.atan)


def radians(angle: Value) -> Value:
    return angle * (math.pi / 180)


def degrees(angle: Value) -> Value:
    return angle * (180 / math.pi)


def clamp(value: Value, low: Value, high: Value) -> Value:
    return most(low, least(value, high))


def pick(index: Value, values: Sequence[float]) -> Value:
    if not isinstance(index, Formula):
        return values[int(index)]
    return Formula(index.nodes + number_ops.pick_number(struct.pack(f"{len(values)}d", *values)))
