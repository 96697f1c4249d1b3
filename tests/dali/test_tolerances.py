"""The comparisons notice a small bias, and the known bias of resizing does not grow."""

from dataclasses import replace

import numpy as np
import pytest
from support.cases.operator_cases import CASES, run_case
from support.oracles.pipelines import assert_close, feed, run_graph
from support.oracles.tolerances import (
    EXACT,
    FLOAT,
    ROUNDED,
    ROUNDED_TWICE,
    between_devices,
    difference,
)

from torchdali._dali.ops.image import colour, resampling

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.integers(8, 248, (256, 256, 3), np.uint8)


def first_case(data, start):
    """Its tolerance and its call."""
    return next(case[1:] for case in CASES if case[0] == data and case[2].startswith(start))


@pytest.mark.parametrize(
    ("data", "operator", "shift"),
    [
        ("images", "color_twist", -0.9),
        ("images", "color_twist", 0.02),
        ("images", "hue", -0.1),
        ("images", "brightness", 0.1),
        ("floats", "color_twist", 5e-6),
    ],
)
def test_a_bias_in_the_colour_operators_is_noticed(data, operator, shift, monkeypatch):
    tolerance, call = first_case(data, f"fn.{operator}(")
    expected, mix = run_case(data, call, "nvidia.dali"), colour.mix
    monkeypatch.setattr(colour, "mix", lambda x, m, offset, to: mix(x, m, offset + shift, to))
    with pytest.raises(AssertionError, match=r"a bias of|off by more than 0;"):
        assert_close(run_case(data, call), expected, tolerance)


@pytest.mark.parametrize(("data", "gain"), [("planar", 0.9995), ("floats", 1 + 7e-6)])
def test_a_bias_in_the_weights_of_a_resize_is_noticed(data, gain, monkeypatch):
    tolerance, call = first_case(data, "fn.resize(")
    expected, filter_axes = run_case(data, call, "nvidia.dali"), resampling.filter_axes

    def biased(source, axes, weights, *others):
        weights[0] *= gain
        return filter_axes(source, axes, weights, *others)

    monkeypatch.setattr(resampling, "filter_axes", biased)
    with pytest.raises(AssertionError, match="a bias of"):
        assert_close(run_case(data, call), expected, tolerance)


@pytest.mark.parametrize("shift", [-0.1, 0.25])
def test_a_bias_in_the_engines_resize_is_noticed(shift):
    tolerance, call = first_case("images", "fn.resize(")
    ((_, ours),), ((_, theirs),) = (
        run_case("images", call, p) for p in ("torchdali", "nvidia.dali")
    )
    random = np.random.default_rng(0)
    for sample, wanted in zip(ours, theirs, strict=True):
        moves = (random.random(sample.shape) < abs(shift)) & (sample == wanted)
        sample[moves] = sample[moves] + np.sign(shift)
    assert "a bias of" in difference(ours, theirs, tolerance)


def test_only_errors_of_random_sign_pass_between_devices():
    tolerance, rare = between_devices(ROUNDED_TWICE), RANDOM.random(NOISE.shape) < 0.005
    signs = RANDOM.choice([-1, 1], NOISE.shape)
    assert difference([(NOISE + rare * signs).astype(np.uint8)], [NOISE], tolerance) is None
    assert "a bias of" in difference([NOISE + rare], [NOISE], tolerance)


def test_opposite_biases_in_two_channels_do_not_cancel():
    tinted = (NOISE + np.array([1, 0, -1])).astype(np.uint8)
    assert "a mean error of" in difference([tinted], [NOISE], ROUNDED_TWICE)


@pytest.mark.parametrize(
    ("value", "wanted", "tolerance"),
    [
        (np.float32(1 + 2**-23), np.float32(1), EXACT),
        (np.int64(2**60 + 1), np.int64(2**60), FLOAT),
        (np.float32("nan"), np.float32(1), FLOAT),
        (np.float32(1), np.float32("inf"), FLOAT),
    ],
)
def test_one_wrong_value_is_noticed(value, wanted, tolerance):
    assert difference([np.array(wanted)], [np.array(wanted)], tolerance) is None
    assert "1 of 1 values" in difference([np.array(value)], [np.array(wanted)], tolerance)


@pytest.mark.parametrize(
    ("side", "antialias", "steps"),
    [(199, True, 256), (128, True, 8), (512, True, 4), (128, False, 2)],
)
def test_the_bias_of_rounding_halves_up(side, antialias, steps, where):
    """Weights that are multiples of 1/steps give a half, on each axis, once in so many steps."""

    def resized(package, device):
        def graph(dali):
            images = feed(dali, [NOISE], "HWC", device)
            return dali.fn.resize(images, size=[side, side], antialias=antialias)

        return run_graph(graph, 1, package)[0]

    bias = ROUNDED.bias[0], 1 / steps
    tolerance = replace(ROUNDED_TWICE, mean=ROUNDED_TWICE.mean + 1 / steps, bias=bias)
    assert_close(resized("torchdali", where), resized("nvidia.dali", "cpu"), tolerance)
