"""The operations that work out a transform's parameters for each image, and branch on them.

Numbers are doubles, and each calculation rounds as Python's does. formulas.py writes these nodes.
"""

from enum import IntEnum
from typing import Annotated

from torchdali._program.schema import (
    Data,
    Double,
    Flag,
    Int,
    Traits,
    native_enum,
    operation,
    within,
)
from torchdali._program.types import Axis

MOST_VARIABLES = 4096
MOST_BRANCHES = 4096

Variable = Annotated[int, within(0, MOST_VARIABLES - 1)]
Count = Annotated[int, within(0, MOST_BRANCHES)]

_NO_IMAGE = Traits(takes=(), size=None)


@native_enum
class Calculation(IntEnum):
    """Those before NEGATE take two numbers, of which the second is the top. A test gives 0 or 1."""

    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    MODULO = 4  # It has the divisor's sign.
    LEAST = 5
    MOST = 6
    IS_LESS = 7
    IS_EQUAL = 8
    NEGATE = 9
    FLOOR = 10
    CEILING = 11
    TRUNCATE = 12
    ROUND = 13  # Halves go to even.
    ROUND_TO_15_PLACES = 14  # For numbers from -1 to 1.
    TO_FLOAT32 = 15
    ROOT = 16
    EXP = 17
    LOG = 18
    SIN = 19
    COS = 20
    TAN = 21
    ATAN = 22


@operation(_NO_IMAGE)
def constant(value: Double, /) -> None:
    """Pushes the value."""


@operation(_NO_IMAGE)
def image_size(axis: Axis, /) -> None:
    """Pushes the width or the height of the top image."""


@operation(_NO_IMAGE)
def store_number(variable: Variable, /) -> None:
    """Takes a number, and remembers it."""


@operation(_NO_IMAGE)
def load_number(variable: Variable, /) -> None:
    """Pushes a remembered number. One that was never stored is zero."""


@operation(_NO_IMAGE)
def compute(calculation: Calculation, /) -> None:
    """Replaces one or two numbers with the result."""


@operation(_NO_IMAGE)
def pick_number(values: Data, /) -> None:
    """Replaces an index with that one of the doubles."""


@operation(_NO_IMAGE)
def draw_integer(least: Int, most: Int, /) -> None:
    """Pushes a whole number. Both ends count."""


@operation(_NO_IMAGE)
def draw_indices(count: Count, may_repeat: Flag, weights: Data, /) -> None:
    """Pushes indices of the weights, which are doubles. The first that is drawn ends on top."""


@operation(_NO_IMAGE)
def choose(count: Count, branches: Data, /) -> None:
    """Takes a number and runs the branch of that index.

    The data has the end of each branch as a uint64, counted from the first, and then the branches.
    """


@operation(_NO_IMAGE)
def retry(attempts: Count, nodes: Data, /) -> None:
    """Runs the nodes and takes a number, until that is not zero or no attempt is left."""


@operation(_NO_IMAGE)
def refuse(reason: Data, /) -> None:
    """Ends the program with an error that has this text."""
