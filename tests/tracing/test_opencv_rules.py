"""The engine's arithmetic against the installed OpenCV's, on random sizes and arguments."""

import os

import numpy as np
import pytest
from support.programs.nodes import decoded, noise, run_programs

from torchdali._program import operations as ops
from torchdali._tracing.opencv import colours, filters, geometry, warps
from torchdali._tracing.proxies.files import File
from torchdali._tracing.proxies.recording import Recording

cv2 = pytest.importorskip("cv2")

DRAWS = int(os.environ.get("TORCHDALI_OPENCV_DRAWS", "24"))
FILE = noise((331, 203), quality=100, subsampling=0)
PIXELS = np.asarray(decoded(FILE))
FILTER_BORDERS = 0, 1, 2, 4


def some_size(rng, largest):
    """One in five is tiny."""
    limits = (6, 6) if rng.random() < 0.2 else largest
    return tuple(int(rng.integers(1, limit + 1)) for limit in limits)


def some_box(rng, size):
    width, height = np.minimum(some_size(rng, size), size).tolist()
    left, top = rng.integers(0, (size[0] - width + 1, size[1] - height + 1)).tolist()
    return left, top, width, height


def cropped(pixels, box):
    left, top, width, height = box
    return pixels[top : top + height, left : left + width]


def some_image(rng, may_be_grey=True):
    box = some_box(rng, (331, 203))
    pixels, steps, mode = cropped(PIXELS, box), ops.crop(*box), "RGB"
    if may_be_grey and rng.random() < 0.3:
        pixels, steps, mode = (
            cropped(np.asarray(decoded(FILE).convert("L")), box),
            steps + ops.grey(),
            "L",
        )
    return Recording(File(FILE, "noise"), box[2:], mode, steps), pixels


def some_fill(rng, image):
    return tuple(rng.integers(256, size=len(image.mode)).tolist() * 3)[:3]


def resizing(interpolation):
    def case(rng):
        image, pixels = some_image(rng)
        size, zoom, kind = some_size(rng, (400, 300)), (0, 0), rng.integers(4)
        if kind == 0:
            size, zoom = None, tuple(rng.choice([0.5, 0.5, 0.25, 1 / 3, 0.7, 1, 2, 1.37], 2))
        elif kind == 1:
            size, zoom = None, (float(rng.choice([0.5, 1 / 3, 2, 0.81])),) * 2
        elif kind == 2:
            size = some_size(rng, image.size)
        if size is None and min(np.rint(np.multiply(image.size, zoom))) == 0:
            return case(rng)
        expected = cv2.resize(pixels, size, None, *zoom, interpolation)
        return geometry.resize(image, cv2.resize, size, zoom, interpolation), expected

    return case


def warping(rows, interpolation, borders):
    def case(rng):
        (image, pixels), size = some_image(rng), some_size(rng, (400, 300))
        spread = [[0.2, 0.2, 40], [0.2, 0.2, 40], [2e-4, 2e-4, 0]]
        matrix = (np.eye(3) + rng.normal(size=(3, 3)) * spread)[:rows]
        if rng.random() < 0.3:  # Then many places lie halfway between pixels.
            matrix = matrix.round(1)
        matrix = matrix.astype(rng.choice(["f4", "f8"]))
        flags = interpolation | int(rng.choice([0, cv2.WARP_INVERSE_MAP]))
        rest = flags, int(rng.choice(borders)), some_fill(rng, image)
        function = cv2.warpAffine if rows == 2 else cv2.warpPerspective
        expected = function(pixels, matrix, size, None, *rest)
        return warps.warp(image, function, matrix, size, *rest), expected

    return case


def remapping(rng):
    (image, pixels), size = some_image(rng), some_size(rng, (200, 100))
    maps = rng.uniform(-30, 300, (2, *size[::-1])).round(rng.integers(1, 5)).astype(np.float32)
    is_joint, interpolation, border = (
        bool(rng.integers(2)),
        int(rng.integers(2)),
        int(rng.integers(2, 5)),
    )
    given, fill = (np.dstack(maps), None) if is_joint else maps, some_fill(rng, image)
    expected = cv2.remap(pixels, *given, interpolation, None, border, fill)
    return warps.remap(image, cv2.remap, maps, is_joint, interpolation, border, fill), expected


def bordering(rng):
    image, pixels = some_image(rng)
    sides, border = rng.integers(0, 40, 4).tolist(), int(rng.choice(FILTER_BORDERS))
    fill = some_fill(rng, image)
    expected = cv2.copyMakeBorder(pixels, *sides, border, value=fill)
    return geometry.add_border(image, cv2.copyMakeBorder, sides, border, fill), expected


def converting(code):
    def case(rng):
        image, pixels = some_image(rng, may_be_grey=False)
        return colours.convert(image, cv2.cvtColor, code), cv2.cvtColor(pixels, code)

    return case


def equalizing(rng):
    image, pixels = some_image(rng, may_be_grey=False)
    grey = colours.convert(image, cv2.cvtColor, cv2.COLOR_RGB2GRAY)
    expected = cv2.equalizeHist(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
    return colours.equalize(grey, cv2.equalizeHist), expected


def weighting(rng):
    image, pixels = some_image(rng)
    mirrored = image.then(ops.flip(0), ())
    weights = *rng.uniform(-0.5, 1.5, 2).round(rng.integers(1, 4)), float(rng.choice([0, 0, 7.5]))
    expected = cv2.addWeighted(pixels, weights[0], pixels[:, ::-1], *weights[1:])
    graph = colours.add_weighted(image, mirrored, cv2.addWeighted, weights)
    steps = image.steps + ops.keep(0) + ops.recall(0) + ops.flip(0) + graph.steps
    return Recording(image.file, image.size, image.mode, steps), expected


def gaussian(rng):
    image, pixels = some_image(rng)
    sigmas = tuple(rng.uniform(0.1, 4, 2) * rng.integers(2, size=2))
    size = tuple((2 * rng.integers(8, size=2) + 1).tolist())
    size = (0, 0) if sigmas[0] and rng.random() < 0.4 else size
    border = int(rng.choice(FILTER_BORDERS))
    expected = cv2.GaussianBlur(pixels, size, sigmas[0], None, sigmas[1], border)
    return filters.gaussian_blur(image, cv2.GaussianBlur, size, sigmas, border), expected


def box(rng):
    (image, pixels), border = some_image(rng), int(rng.choice(FILTER_BORDERS))
    size = (
        some_size(rng, (16, 16)) if rng.random() < 0.8 else (int(rng.integers(8, 20)) * 2 + 1,) * 2
    )
    if size[0] * size[1] == 2:  # It is left to OpenCV.
        return box(rng)
    anchor = (-1, -1) if rng.random() < 0.7 else tuple(rng.integers(size).tolist())
    expected = cv2.blur(pixels, size, None, anchor, border)
    return filters.box_blur(image, cv2.blur, (), size, anchor, border), expected


def median(rng):
    (image, pixels), size = some_image(rng), int(rng.choice([3, 5, 7, 9]))
    return filters.median_blur(image, cv2.medianBlur, size), cv2.medianBlur(pixels, size)


def convolving(rng):
    (image, pixels), size = some_image(rng), some_size(rng, (15, 15))
    function, shapes = (cv2.filter2D, [size]) if rng.integers(2) else (cv2.sepFilter2D, size)
    kernels = [rng.normal(1, 1, shape) / np.prod(shape) for shape in shapes]
    rest = (-1, -1), float(rng.choice([0, 9.3])), int(rng.choice(FILTER_BORDERS))
    expected = function(pixels, -1, *kernels, None, *rest)
    return filters.convolve(image, function, kernels, *rest), expected


CASES = {
    "resize nearest": resizing(cv2.INTER_NEAREST),
    "resize linear": resizing(cv2.INTER_LINEAR),
    "resize cubic": resizing(cv2.INTER_CUBIC),
    "resize area": resizing(cv2.INTER_AREA),
    "resize Lanczos": resizing(cv2.INTER_LANCZOS4),
    "resize linear exact": resizing(cv2.INTER_LINEAR_EXACT),
    "resize nearest exact": resizing(cv2.INTER_NEAREST_EXACT),
    "affine linear": warping(2, cv2.INTER_LINEAR, range(5)),
    "affine nearest": warping(2, cv2.INTER_NEAREST, range(2, 5)),
    "perspective linear": warping(3, cv2.INTER_LINEAR, range(5)),
    "perspective nearest": warping(3, cv2.INTER_NEAREST, range(5)),
    "remap": remapping,
    "border": bordering,
    "grey": converting(cv2.COLOR_RGB2GRAY),
    "to HSV": converting(cv2.COLOR_RGB2HSV),
    "from HSV": converting(cv2.COLOR_HSV2RGB),
    "to YCrCb": converting(cv2.COLOR_RGB2YCrCb),
    "from YCrCb": converting(cv2.COLOR_YCrCb2RGB),
    "to YUV": converting(cv2.COLOR_RGB2YUV),
    "from YUV": converting(cv2.COLOR_YUV2RGB),
    "equalizeHist": equalizing,
    "addWeighted": weighting,
    "GaussianBlur": gaussian,
    "blur": box,
    "medianBlur": median,
    "filters": convolving,
}


@pytest.fixture(params=["default", "without IPP", "unoptimised"])
def switches(request):
    before = cv2.useOptimized(), cv2.ipp.useIPP()
    if request.param == "unoptimised":
        cv2.setUseOptimized(False)
    elif request.param == "without IPP":
        cv2.ipp.setUseIPP(False)
    yield
    cv2.setUseOptimized(before[0])
    cv2.ipp.setUseIPP(before[1])


@pytest.mark.parametrize("name", CASES)
def test_the_engine_gives_opencvs_pixels(name, switches, device, monkeypatch):
    """Each result is made whole, and again in part, which narrows all stages before it."""
    rng, asked, chains, checks = np.random.default_rng(0), [], [], []
    for module in colours, filters, geometry, warps:
        monkeypatch.setattr(module, "allows_inexact", lambda name: not asked.append(name))
    for draw in range(DRAWS):
        asked.clear()
        recording, expected = CASES[name](rng)
        assert recording is not None, draw
        part = some_box(rng, recording.size)
        chains += [recording.steps, recording.steps + ops.crop(*part)]
        checks.append((np.atleast_3d(expected), part, len(asked)))
    # A file for each, since rows that share one have all of their regions decoded.
    made = run_programs([FILE] * len(chains), range(len(chains)), chains, device)
    for draw, (expected, part, most) in enumerate(checks):
        whole = made[2 * draw]
        assert whole.shape[:2] == expected.shape[:2], draw
        assert np.abs(whole.astype(int) - expected).max() <= most, draw
        assert np.array_equal(made[2 * draw + 1], cropped(whole, part)), draw


def test_a_rule_that_does_not_fit_is_left_to_opencv():
    image = Recording(File(FILE, "noise"), (331, 203), "RGB")

    def off_by_one(function):
        return lambda *arguments, **keywords: function(*arguments, **keywords) ^ 1

    assert geometry.resize(image, off_by_one(cv2.resize), (50, 50), (0, 0), 1) is None
    assert colours.convert(image, off_by_one(cv2.cvtColor), cv2.COLOR_HSV2RGB) is None
    assert filters.gaussian_blur(image, off_by_one(cv2.GaussianBlur), (5, 5), (0, 0), 4) is None
    warp = off_by_one(cv2.warpAffine)
    assert warps.warp(image, warp, np.eye(3)[:2], (50, 50), 0, 4, (0, 0, 0)) is None
