"""Where DALI truncates, wraps or rounds a number, and what it makes of no numbers at all."""

import io

import numpy as np
import pytest
from PIL import Image
from support.oracles.pipelines import feed, run_graph
from support.sweep.running import run

LEAST, GREATEST = float(np.finfo("f4").min), float(np.finfo("f4").max)
MASK, PIXEL = "data('uint8', 'W', [(1,)] * 2, (7, 7))", "data('uint8', 'HWC', [(1, 1, 3)] * 2)"
OUTSIDE = "start=[0], shape=[2], axes=[0], out_of_bounds_policy='pad'"
NOTHING = "data('float32', 'W', [(0,), (2,)])"
SIDES = "data('uint8', 'HWC', [(192, 195, 3)] * 2)"  # 195 * 224 / 192 is 227.5.
WITH_NAN = "each([[np.nan, 2, -1]] * 2, 'f4')"

# Each call, and its first sample.
CASES = [
    (f"fn.pad({MASK}, shape=[2], fill_value=-1)", [7, 255]),
    (f"fn.pad({MASK}, shape=[2], fill_value=300.9)", [7, 44]),
    (f"fn.slice({MASK}, {OUTSIDE}, fill_values=-1)", [7, 255]),
    (f"fn.slice({MASK}, {OUTSIDE}, fill_values=-1.5, dtype=types.FLOAT)", [7, -1.5]),
    (
        f"fn.erase({PIXEL}, anchor=[0, 0], shape=[1, 1], fill_value=[123.675, 116.28, 103.53])",
        [[[123, 116, 103]]],
    ),
    (
        "fn.slice(each([[1.6, 2.9, -4, 999]] * 2, 'f4'), start=[0], shape=[4], axes=[0], "
        "dtype=types.UINT8)",
        [1, 2, 0, 255],
    ),
    ("fn.cast(each([[1.6, 2.5, -4, 999]] * 2, 'f4'), dtype=types.UINT8)", [2, 3, 0, 255]),
    (
        "fn.one_hot(each([1, 0], 'i4'), num_classes=2, on_value=2.7, off_value=-1, "
        "dtype=types.UINT8)",
        [255, 2],
    ),
    (
        f"fn.noise.salt_and_pepper({PIXEL}, prob=1, salt_vs_pepper=1, salt_val=9.9)",
        [[[9, 9, 9]]],
    ),
    (
        "fn.warp_affine(data('float32', 'HWC', [(1, 2, 1)] * 2, (1, 1)), size=[1, 3], "
        "matrix=[1, 0, -1.5, 0, 1, 0], fill_value=300, dtype=types.UINT8)",
        [[[255], [128], [1]]],
    ),
    ("fn.coord_transform(data('float32', 'NC', [(0, 2)] * 2), M=2.0).shape()", [0, 0]),
    ("fn.coord_flip(fn.coord_transform(data('float32', '', [(0, 2)] * 2))).shape()", [0, 0]),
    (
        "fn.gaussian_blur(data('uint8', 'FHWC', [(0, 6, 7, 1), (2, 4, 5, 1)]), "
        "sigma=fn.per_frame(data('float32', '', [(0,), (2,)], (1, 2)))).shape()",
        [0, 6, 7, 1],
    ),
    (f"fn.resize({SIDES}, resize_shorter=224).shape()", [224, 227, 3]),
    (f"fn.reductions.mean({NOTHING})", np.nan),
    (f"fn.reductions.max({NOTHING})", LEAST),
    (f"fn.reductions.min({NOTHING})", GREATEST),
    (f"fn.reductions.sum({NOTHING})", 0),
    (f"fn.reductions.max({WITH_NAN})", 2),
    (f"fn.reductions.min({WITH_NAN})", -1),
]


@pytest.mark.parametrize(("call", "expected"), CASES)
def test_a_conversion(call, expected, where):
    ((_, samples),) = run(call, where=where)
    np.testing.assert_array_equal(samples[0], expected)


def test_the_expected_values_are_those_of_dali():
    pytest.importorskip("nvidia.dali")
    for call, expected in CASES:
        np.testing.assert_array_equal(run(call, "nvidia.dali")[0][1][0], expected, call)


@pytest.mark.parametrize(
    "formula",
    ["a < b", "a >= b", "a // b", "a % b", "a // np.uint64(7)", "min(a, b)", "max(a, b)", "abs(a)"],
)
def test_the_upper_half_of_uint64(formula, where):
    edges = [1, 2, 7, 2**62 + 5, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 2, 2**64 - 1]
    a, b = np.repeat(np.array(edges, "u8"), len(edges)), np.tile(np.array(edges, "u8"), len(edges))
    expected = eval(formula, {"np": np, "a": a, "b": b, "min": np.minimum, "max": np.maximum})

    def graph(dali):
        nodes = {"a": feed(dali, [a], where=where), "b": feed(dali, [b], where=where)}
        return eval(formula, {**vars(dali.math), "np": np, **nodes})

    assert run_graph(graph, 1)[0][0][1][0].tolist() == expected.tolist()


@pytest.mark.parametrize(("dtype", "black"), [("UINT16", [4096, 32768]), ("FLOAT", [0.0625, 0.5])])
def test_black_in_ycbcr(dtype, black):
    Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "PNG")
    encoded = f"each([{list(file.getvalue())}] * 2, 'u1')"
    call = f"fn.decoders.image({encoded}, output_type=types.YCbCr, dtype=types.{dtype})"
    assert run(call)[0][1][0].ravel().tolist() == [*black, black[1]]


def test_shot_noise_counts_in_twelves(where):
    ((_, samples),) = run(
        "fn.noise.shot(data('float32', 'W', [(500,)] * 2, (50, 50)))", where=where
    )
    assert np.gcd.reduce(samples[0].astype(int)) == 12


def test_a_range_that_wraps_around_is_told():
    with pytest.warns(UserWarning, match="does not fit torch.uint8"):
        run("fn.random.uniform(range=[0, 256], dtype=types.UINT8)")
