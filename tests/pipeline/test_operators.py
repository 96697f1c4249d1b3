"""Each operator against the real DALI on the CPU, and our GPU against our CPU."""

import functools

import numpy as np
import pytest
import torch
from support.operator_cases import CASES, DATA
from support.pipelines import assert_close, feed, feed_each, run_graph

pytestmark = pytest.mark.filterwarnings("ignore")
each_case = pytest.mark.parametrize(("data", "tolerance", "call"), CASES)


def run_case(data, call, package="torchdali", where="cpu"):
    def graph(dali):
        each = functools.partial(feed_each, dali)
        x = feed(dali, *DATA[data], where)
        return eval(call, {**vars(dali), "np": np, "torch": torch, "each": each, "x": x})

    return run_graph(graph, 3, package)[0]


@each_case
def test_against_dali(data, tolerance, call):
    assert_close(run_case(data, call), run_case(data, call, "nvidia.dali"), tolerance)


@pytest.mark.gpu
@each_case
def test_the_gpu_against_the_cpu(data, tolerance, call):
    assert_close(run_case(data, call, where="gpu"), run_case(data, call), tolerance)


def test_a_numpy_double_counts_as_a_python_float():
    assert_close(run_case("images", "x * np.sqrt(2)"), run_case("images", "x * 2**0.5"), 0)
