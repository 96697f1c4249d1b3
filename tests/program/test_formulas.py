"""Formulas and branches, as the engine works them out."""

import operator

import numpy as np
import pytest

from torchdali._program import formulas as f
from torchdali._program import number_operations as number_ops
from torchdali._program.builder import Builder
from torchdali._program.chains import one_of
from torchdali._program.formulas import Formula, nodes_of
from torchdali._runtime import native

NUMBERS = [*np.random.default_rng(0).uniform(-1, 1, 3000).tolist(), 0.5, -0.5, 1.0, 5e-16]


def evaluated(programs, numbers=1):
    words = np.stack([np.frombuffer(nodes, np.uint64) for nodes in programs])
    return native.evaluate(np.ones((len(words), 2)), words, numbers=numbers)[:, 2:]


def unknown(number):
    return Formula(number_ops.constant(number))


FUNCTIONS = {
    **{name: getattr(f, name) for name in ("rounded_to_15_places", "float32", "exp", "atan")},
    "rounding": lambda x: f.rounded(x * 5) + f.floor(x * 9) / 7 + f.ceiling(x) * f.truncate(x * 4),
    "trigonometry": lambda x: f.sin(f.radians(x * 400)) - f.cos(-x) * f.degrees(f.tan(x)),
    "roots": lambda x: f.root(2 + x) * f.log(1.5 - x),
    "modulo": lambda x: operator.mod(x * 1000, 360),
    "tests": lambda x: f.clamp(x, -0.2, 0.3) + f.is_less(x, 0.5) + 2 * f.is_equal(x, 1),
    "pick": lambda x: f.pick(f.floor(x + 1), [7, 8.5, 9]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_engine_rounds_as_python_does(name):
    found = evaluated([FUNCTIONS[name](unknown(number)).nodes for number in NUMBERS])
    assert found[:, 0].tolist() == list(map(FUNCTIONS[name], NUMBERS))


def test_indices_follow_their_weights_and_do_not_repeat():
    builder = Builder()
    drawn = builder.indices([1, 0, 2, 5], 2, may_repeat=False)
    pairs = evaluated([b"".join([*builder.nodes, *map(nodes_of, drawn)])] * 8000, 2).astype(int)
    shares = np.array([1, 0, 2, 5]) / 8
    expected = 8000 * np.outer(shares / (1 - shares), shares) * (1 - np.eye(4))
    counts = np.bincount(4 * pairs[:, 0] + pairs[:, 1], minlength=16).reshape(4, 4)
    assert (abs(counts - expected) <= 4 * np.sqrt(expected)).all()


MALFORMED = {
    "no such branch": number_ops.constant(2) + one_of([b"", b""]),
    "lies outside its node": number_ops.constant(0) + number_ops.choose(1, b"\xff" * 8),
    "no such value": f.pick(unknown(float("nan")), [1]).nodes,
    "no whole number from 3 to 2": number_ops.draw_integer(3, 2),
    "too few of the weights": number_ops.draw_indices(1, True, b""),
    "needs a number": number_ops.retry(1, b""),
    "this reason": number_ops.refuse(b"this reason"),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_a_malformed_program_is_an_error(message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        evaluated([MALFORMED[message]])
