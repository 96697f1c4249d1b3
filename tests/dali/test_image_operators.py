"""What the sweep cannot show of the filters and distortions: DALI's GPU operators, and refusals."""

import io

import numpy as np
import pytest
from PIL import Image
from support.cases.image_operators import CASES, on_planes
from support.oracles.pipelines import assert_close
from support.oracles.tolerances import EXACT, POSITIONS, ROUNDED, Tolerance
from support.sweep.running import run, samples

pytestmark = pytest.mark.filterwarnings("ignore")
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.call.split(".")[2][:6])

IMAGES = "data('uint8', 'HWC', [(40, 52, 3), (33, 70, 3)])"
FLOATS = "data('float32', 'HWC', [(40, 52, 3), (33, 70, 3)])"
CLIPS = "data('uint8', 'FHWC', [(2, 12, 14, 3), (2, 12, 14, 3)])"
MOSAICS = "data('uint8', 'HW', [(24, 40), (2, 4)])"
# Each pixel holds its own column and row, counted from one.
PLACES = "feed([np.dstack(np.mgrid[1:121, 1:141][::-1]).astype(np.uint8)] * 2, 'HWC')"


@pytest.fixture
def place(device):
    return "gpu" if device == "cuda" else "cpu"


def pixels(source, place, package="torchdali"):
    return run(source, package, place)[0][1]


@each_case
def test_against_opencv(case, place):
    cv2 = pytest.importorskip("cv2")
    dtype, layout, shapes, _ = case.data
    expected = [
        on_planes(sample, layout, lambda plane: case.by_opencv(cv2, plane))
        for sample in samples(dtype, shapes)
    ]
    assert_close(run(case.source(place), where=place), [(layout, expected)], case.tolerance)


def jitter_steps(arguments, place, package="torchdali"):
    """How far each pixel has moved, away from the edges."""
    moved = pixels(f"fn.jitter({PLACES}{'.gpu()' * (place == 'gpu')}, {arguments})", place, package)
    return (np.array(moved, int) - np.dstack(np.mgrid[1:121, 1:141][::-1]))[:, 9:-9, 9:-9]


@pytest.mark.parametrize("choices", [1, 2, 5])
def test_jitter_draws_each_step_equally_often_and_independently(choices, place):
    steps = jitter_steps(f"nDegree={choices}", place) + choices // 2
    for first, second in [
        (steps[..., 0], steps[..., 1]),
        (steps[0], steps[1]),
        (steps[:, 1:], steps[:, :-1]),
        (steps[:, :, 1:], steps[:, :, :-1]),
    ]:
        counts = np.bincount((first * choices + second).ravel())
        assert len(counts) == choices**2
        assert np.abs(counts - counts.mean()).max() < 5 * counts.mean() ** 0.5


def test_jitter_follows_its_seed_and_its_mask(place):
    masked = jitter_steps("seed=3, mask=each([0, 1], 'int32')", place)
    assert not masked[0].any()
    assert np.array_equal(masked[1], jitter_steps("seed=3", "cpu")[1])
    assert not np.array_equal(masked[1], jitter_steps("seed=4", place)[1])


def debayer_as_npp(mosaic, red_row, red_column):
    """From NPP's description of nppiCFAToRGB, with the rounding that its results show."""
    padded, made = np.pad(mosaic.astype(int), 2, "reflect"), np.empty((*mosaic.shape, 3), int)
    for y, x in np.ndindex(mosaic.shape):
        row, column = padded[y + 2, x : x + 5], padded[y : y + 5, x + 2]
        across, down = (row[1] + row[3]) // 2, (column[1] + column[3]) // 2
        if (y % 2 == red_row) != (x % 2 == red_column):
            colours = across, row[2], down
        else:
            bends = [abs(2 * line[2] - line[0] - line[4]) for line in (row, column)]
            green = [(across + down) // 2, down, across][np.sign(bends[0] - bends[1])]
            pairs = padded[y + 1 : y + 4 : 2, x + 1 : x + 4 : 2].sum(y % 2) // 2
            colours = row[2], green, pairs.sum() // 2
        made[y, x] = colours if y % 2 == red_row else colours[::-1]
    return made.astype(mosaic.dtype)


@pytest.mark.parametrize("cell", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_debayer_as_npp(cell, place):
    made = pixels(f"fn.debayer({MOSAICS}, blue_position={cell}, algorithm='default_npp')", place)
    mosaics = samples("uint8", [(24, 40), (2, 4)])
    np.testing.assert_equal(made, [debayer_as_npp(mosaic, *cell) for mosaic in mosaics])


@pytest.mark.parametrize("border", ["constant", "reflect_101", "wrap"])
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_volume_is_filtered_as_by_scipy(dtype, border, place):
    ndimage = pytest.importorskip("scipy.ndimage")
    shapes, weights = [(5, 14, 40, 2), (2, 3, 4, 2)], samples("float32", [(3, 2, 3)], (0, 0.1))[0]
    call = f"np.float32({weights.tolist()}), each([7, 7], {dtype!r}), {border=}, dtype=types.FLOAT"
    mode = border.replace("reflect_101", "mirror")
    expected = [
        ndimage.correlate(volume, weights[..., None], np.float32, mode, cval=7)
        for volume in samples(dtype, shapes)
    ]
    made = run(f"fn.filter(data({dtype!r}, 'DHWC', {shapes}), {call})", where=place)
    assert_close(made, [("DHWC", expected)], ROUNDED)


def test_a_photo_gets_the_artefacts_of_pillows_file(place):
    rows, columns = np.mgrid[:75, :101]
    photo = np.dstack([rows * 3, columns * 2, (rows > columns) * 255]).astype(np.uint8)
    source = f"feed([np.uint8({photo.tolist()})] * 2, 'HWC'){'.gpu()' * (place == 'gpu')}"
    made = pixels(
        f"fn.jpeg_compression_distortion({source}, quality=each([4, 93], 'int32'))", place
    )
    for sample, quality in zip(made, (4, 93), strict=True):
        Image.fromarray(photo).save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=2)
        assert np.array_equal(sample, Image.open(file))


def test_each_frame_has_its_own_mask_and_maps(place):
    clips = samples("uint8", [(2, 12, 14, 3)] * 2)
    sizes = "fn.per_frame(each([[[1, 1], [99, 99]]] * 2, 'int32'))"
    made = pixels(f"fn.experimental.dilate({CLIPS}, mask_size={sizes})", place)
    for sample, clip in zip(made, clips, strict=True):
        assert np.array_equal(sample[0], clip[0])
        assert (sample[1] == clip[1].max((0, 1))).all()
    places = "fn.per_frame(each([[[[0]], [[5]]]] * 2, 'float32'))"
    call = f"fn.experimental.remap({CLIPS}, {places}, {places}, pixel_origin='center')"
    for sample, clip in zip(pixels(call, place), clips, strict=True):
        assert np.array_equal(sample[:, 0, 0], clip[[0, 1], [0, 5], [0, 5]])


def test_sequences_are_pasted_frame_by_frame(place):
    anchors = "fn.per_frame(each([[[[0, 0], [1, 2]], [[0, 0], [7, 6]]]] * 2, 'int32'))"
    shapes = "np.int32([[12, 14], [3, 4]])"
    ids = "each([[0, 1], [1, 0]], 'int32')"
    call = f"fn.multi_paste({CLIPS}, in_ids={ids}, shapes={shapes}, out_anchors={anchors})"
    clips = np.array(samples("uint8", [(2, 12, 14, 3)] * 2))
    expected = clips.copy()
    expected[:, 0, 1:4, 2:6] = clips[::-1, 0, :3, :4]
    expected[:, 1, 7:10, 6:10] = clips[::-1, 1, :3, :4]
    assert np.array_equal(pixels(call, place), expected)


def test_a_constant_mask_of_zero_changes_nothing(place):
    made = pixels(f"fn.water({IMAGES}, mask=0, interp_type=types.INTERP_LINEAR)", place)
    np.testing.assert_equal(made, pixels(IMAGES, place))


def test_the_laplacian_of_halves_is_summed_in_floats(place):
    halves = "data('float16', 'HW', [(9, 0), (16, 32)], (0, 9))"
    made, expected = (
        run(f"fn.laplacian({x}, window_size=15, dtype=types.FLOAT)", where=place)
        for x in (halves, f"fn.cast({halves}, dtype=types.FLOAT)")
    )
    assert_close(made, expected)
    assert made[0][1][0].shape == (9, 0) and np.abs(made[0][1][1]).max() > 65504


def test_a_filters_fill_is_for_every_channel(place):
    black = "data('uint8', 'HWC', [(1, 1, 4)] * 2, (0, 1))"
    call = f"fn.filter({black}, np.ones((3, 3), 'f'), each([1, 2], 'uint8'), border='constant')"
    assert np.array_equal(np.squeeze(pixels(call, place)), [[8] * 4, [16] * 4])


@pytest.mark.parametrize(
    "call",
    [
        "sphere(data('uint8', 'HWC', [(1, 1, 3), (9, 7, 3)]), fill_value=9)",
        "experimental.warp_perspective(data('uint8', 'HWC', [(9, 9, 2)] * 2), "
        "matrix=[1, 0, 0.5, 0, 1, 0.01, 0, 0, 1])",
        "tensor_resize(data('int16', 'W', [(6,), (13,)]), sizes=0, mode='not_larger', max_size=9)",
        "tensor_resize(data('uint8', 'HWC', [(0, 4, 3), (2, 2, 3)]), sizes=2, axes=[0, 1])",
    ],
)
def test_what_the_sweep_seldom_draws(call, place):
    pytest.importorskip("nvidia.dali")
    assert_close(run(f"fn.{call}", where=place), run(f"fn.{call}", "nvidia.dali"))


REFUSED = {
    "water(data('int16', 'HWC', [(2, 2, 1)] * 2))": "must be uint8 or float32",
    "sphere(X, interp_type=types.INTERP_CUBIC)": "INTERP_NN or INTERP_LINEAR",
    "jitter(X, nDegree=0)": "nDegree must be positive",
    "grid_mask(X, tile=each([3, 0], 'int32'))": "tile must be positive",
    f"grid_mask({CLIPS})": "layout must be one of HWC",
    "jpeg_compression_distortion(X[:, :, :2])": "that of RGB",
    "clahe(X[:, :, :2], tiles_x=2, tiles_y=2, clip_limit=2)": "1 or 3 channels",
    "clahe(X, tiles_x=99999, tiles_y=99999, clip_limit=2)": "tiles are too many",
    "debayer(X[:, :, 0], blue_position=0)": "even in height and width",
    f"debayer({MOSAICS}, blue_position=[0, 2])": "within a cell",
    f"debayer({MOSAICS}, blue_position=0, algorithm='best')": "algorithm must be one of",
    "filter(X, np.ones(3, np.float32))": "2 spatial axes",
    "filter(X, np.ones((0, 3), np.float32))": "free of zeros",
    "filter(X, np.ones((2, 2), np.int32))": "must be float32",
    "filter(X, np.ones((2, 2), np.float32), np.int32([1]))": "fill_value must be torch.uint8",
    "filter(X, np.ones((2, 2), np.float32), anchor=2)": "within the filter",
    "filter(X, np.ones((34, 2), np.float32), mode='valid')": "within the input's",
    "filter(X, np.ones((2, 2), np.float32), border='mirror')": "border must be one of",
    "laplacian(X, window_size=33)": "from 3 to 31",
    "laplacian(X, scale=2, normalized_kernel=True)": "exclude each other",
    "laplacian(data('uint8', 'HCW', [(2, 2, 2)] * 2))": "one to three axes",
    "multi_paste(X)": "output_size is needed",
    "multi_paste(X, in_ids=[2], output_size=99)": "in_ids must be from 0 to 1",
    "multi_paste(X, output_size=50)": r"\[40, 52\] at \[0, 0\] does not lie within its output",
    "multi_paste(X, output_size=99, in_anchors=np.int32([[-1, 0]]))": "within its source",
    "multi_paste(X, X, output_size=99, shapes=np.int32([[1, 1]]))": "two for each region",
    "multi_paste(X, X[:, :, :1], output_size=99)": "in frames and channels",
    "multi_paste(X, output_size=99, shapes_rel=np.float32([[np.nan, 1]]))": "from 0 to 1",
    "tensor_resize(X, sizes=[np.nan, 3, 3])": "sizes must be numbers",
    "tensor_resize(X, scales=0.5, mode='not_larger')": "scales exclude",
    f"tensor_resize({CLIPS}, sizes=5)": "three neighbouring axes",
    "experimental.dilate(X, mask_size=[0, 3])": "mask_size must be positive",
    "experimental.erode(X, anchor=[3, 0])": "within the mask",
    "experimental.median_blur(X, window_size=[3, 4])": "window_size must be odd",
    "experimental.remap(X, *[each([[[1]]] * 2, 'int32')] * 2)": "must be float32",
    "experimental.remap(X, np.ones((2, 3), 'f'), np.ones((3, 2), 'f'))": "the shape of mapy",
    "experimental.warp_perspective(X, matrix=[1] * 6)": "9 values",
    "experimental.warp_perspective(X, matrix=[1] * 9, fill_value=[1, 2])": "as fill_value is",
}


@pytest.mark.parametrize("call", REFUSED)
def test_a_bad_argument_is_named(call):
    with pytest.raises((TypeError, ValueError), match=REFUSED[call]):
        run(f"fn.{call.replace('X', IMAGES)}")


# Against DALI's own GPU operators.

_TILT = [0.9, 0.2, 3.0, -0.1, 1.1, 2.0, 0.002, -0.003, 1.0]
# DALI's GPU takes halves to the even neighbour where its CPU, and so we, may not.
_ONE_LEVEL = Tolerance(share=1e-4, levels=1, mean=0.15, bias=(-0.15, 0.15))
ON_DALIS_GPU = {
    f"fn.water({FLOATS}, ampl_x=3.3, phase_x=0.4, interp_type=types.INTERP_LINEAR)": POSITIONS,
    f"fn.sphere({FLOATS}, interp_type=types.INTERP_LINEAR, fill_value=9)": POSITIONS,
    f"fn.grid_mask({IMAGES}, tile=16, ratio=0.4, shift_x=2.3, shift_y=0.7)": EXACT,
    f"fn.multi_paste({IMAGES}, in_ids=[1, 0], output_size=[40, 70])": EXACT,
    f"fn.multi_paste({CLIPS}, fn.flip({CLIPS}), shapes=np.int32([[9, 9], [4, 5]]))": EXACT,
    f"fn.filter({IMAGES}, np.float32([[0.13, 0.2, -0.071]] * 4), border='wrap')": ROUNDED,
    f"fn.laplacian({IMAGES}, window_size=5, normalized_kernel=True)": _ONE_LEVEL,
    f"fn.tensor_resize({FLOATS}, scales=[0.33, 1.25], axes=[0, 1])": POSITIONS,
    f"fn.experimental.resize({FLOATS}, size=[17, 90])": POSITIONS,
    f"fn.experimental.warp_perspective({IMAGES}, matrix={_TILT})": _ONE_LEVEL,
    f"fn.experimental.warp_perspective({FLOATS}, each([np.reshape({_TILT}, (3, 3))] * 2, "
    "'float32').gpu(), inverse_map=False)": POSITIONS,
}


def on_both(source):
    pytest.importorskip("nvidia.dali")
    return run(source, where="gpu"), run(source, "nvidia.dali", "gpu")


@pytest.mark.gpu
@pytest.mark.parametrize("source", ON_DALIS_GPU, ids=lambda source: source.split("(")[0])
def test_against_dalis_gpu(source):
    assert_close(*on_both(source), ON_DALIS_GPU[source])


@pytest.mark.gpu
@pytest.mark.parametrize("cell", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_debayer_against_dalis_gpu(cell):
    call = f"fn.debayer(data('uint8', 'HW', [(24, 40), (32, 36)]), blue_position={cell})"
    ours, theirs = (made[0][1] for made in on_both(call))
    wrong = [
        f"{row} {y} {x} {channel}: {expected[y, x, channel]}"
        for row, (sample, expected) in enumerate(zip(ours, theirs, strict=True))
        for y, x, channel in np.argwhere(sample != expected)
    ]
    assert not wrong, "DALI's values: " + ", ".join(wrong)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "call",
    [
        "dilate(X, mask_size=[4, 7], anchor=[0, 5])",
        "dilate(X, mask_size=[5, 3], iterations=2, border_mode='reflect')",
        "erode(X, mask_size=[2, 6])",
        "erode(X, border_mode='wrap')",
        "median_blur(X)",
        "median_blur(X, window_size=[7, 3])",
    ],
)
def test_ranks_against_dalis_gpu(call):
    assert_close(*on_both(f"fn.experimental.{call.replace('X', IMAGES)}"))


@pytest.mark.gpu
@pytest.mark.parametrize("origin", ["corner", "center"])
def test_remap_against_dalis_gpu(origin):
    """The places lie within the images, as NPP has rules of its own at the edges."""
    grids = "np.mgrid[:40, :52], np.mgrid[:33, :70]"
    maps = (f"each([0.8 * g[{axis}] + 2.3 for g in ({grids})], 'float32').gpu()" for axis in (1, 0))
    call = f"fn.experimental.remap({FLOATS}, {', '.join(maps)}, pixel_origin={origin!r})"
    assert_close(*on_both(call), POSITIONS)


@pytest.mark.gpu
@pytest.mark.parametrize("choices", [2, 5])
def test_jitter_takes_the_steps_of_dalis_gpu(choices):
    pytest.importorskip("nvidia.dali")
    ours, theirs = (
        jitter_steps(f"nDegree={choices}", "gpu", p) for p in ("torchdali", "nvidia.dali")
    )
    assert np.array_equal(np.unique(ours), np.unique(theirs))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "call", ["jpeg_compression_distortion(X)", "clahe(X, tiles_x=2, tiles_y=2, clip_limit=2.0)"]
)
def test_dalis_approximations_on_the_gpu_are_near(call):
    """They make far smaller a difference than the operator does."""
    outputs = *on_both(f"fn.{call.replace('X', IMAGES)}"), run(IMAGES)
    ours, theirs, given = (np.concatenate(made[0][1], None).astype(int) for made in outputs)
    assert np.abs(ours - theirs).mean() < np.abs(ours - given).mean() / 2
