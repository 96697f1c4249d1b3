"""OpenCV's functions on stand-ins, in the forms that datasets and libraries call them."""

import numpy as np
import pytest
import torch
from PIL import Image
from support.oracles.tracing import Files, assert_same_loaders
from support.writers.images import write_folder

import torchdali

cv2 = pytest.importorskip("cv2")
pytestmark = pytest.mark.filterwarnings("ignore:torchdali")

TURN = cv2.getRotationMatrix2D((40, 30), 17, 1.1)
TILT = np.array([[1.1, 0.1, -3], [0.05, 0.9, 2], [1e-3, -5e-4, 1]], np.float32)
MAPS = np.random.default_rng(0).uniform(-5, 85, (2, 30, 50)).astype(np.float32)
TABLE = np.random.default_rng(0).integers(0, 256, (256, 1, 3), np.uint8)
REFLECT = cv2.BORDER_REFLECT_101


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("photos"), 4, [(83, 62)])


@pytest.fixture
def without_ipp():
    before = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    yield
    cv2.ipp.setUseIPP(before)


def loaders(photos, change, device="cpu", workers=0, **options):
    def load(path):
        result = change(cv2.imread(path))
        return torch.from_numpy(result), repr((result.shape, result.flags.c_contiguous))

    dataset, arguments = Files(photos, load), {"batch_size": 2, "num_workers": workers}
    ours = torchdali.DataLoader(dataset, device=device, trace_arrays=True, **arguments, **options)
    return ours, torch.utils.data.DataLoader(dataset, **arguments)


def assert_accelerated(photos, change, device, workers=0):
    report = assert_same_loaders(*loaders(photos, change, device, workers), device)
    assert report.accelerated == report.images > 0


def grey(image):
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def in_place(function, *arguments):
    def change(image):
        assert function(image, *arguments, dst=image) is image
        return image

    return change


def into_a_view(image):
    cv2.resize(image[:40, :50].copy(), (30, 20), image[5:25, 10:40])
    return image


def yolo_hsv(image):
    planes = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2HSV))
    tables = TABLE[:, 0, 0] % 180, TABLE[:, 0, 1], TABLE[:, 0, 2]
    cv2.cvtColor(cv2.merge(tuple(map(cv2.LUT, planes, tables))), cv2.COLOR_HSV2BGR, dst=image)
    return image


def yolo_mosaic(image):
    canvas = np.full((128, 128, 3), 114, dtype=np.uint8)
    for number, (top, left) in enumerate([(3, 0), (10, 64), (64, 7), (64, 64)]):
        piece = cv2.resize(image[number:], (64, 48), interpolation=cv2.INTER_LINEAR)
        canvas[top : top + 45, left : left + 57] = piece[3:, 7:]
    return yolo_hsv(cv2.warpAffine(canvas, TURN, dsize=(64, 64), borderValue=(114, 114, 114)))


def equalize_luma(image):
    image = cv2.cvtColor(image, cv2.COLOR_BGR2YUV)
    image[:, :, 0] = cv2.equalizeHist(image[:, :, 0])
    return cv2.cvtColor(image, cv2.COLOR_YUV2BGR)


def mix_channels(image):
    result = cv2.mixChannels([image], [np.empty_like(image)], [1, 0, 2, 1, 0, 2])
    assert type(result) is tuple
    return result[0]


def saturate(image):
    base = cv2.cvtColor(grey(image), cv2.COLOR_GRAY2BGR)
    return cv2.addWeighted(image, 1.3, base, -0.3, gamma=0)


def mmcv_pipeline(image):
    image = cv2.resize(image, (100, 75), dst=None, interpolation=cv2.INTER_LINEAR)
    image = cv2.copyMakeBorder(np.flip(image, axis=1), 0, 21, 0, 28, cv2.BORDER_CONSTANT, value=0)
    image = image.copy().astype(np.float32)
    cv2.cvtColor(image, cv2.COLOR_BGR2RGB, image)
    cv2.subtract(image, np.float64([[123.675, 116.28, 103.53]]), image)
    cv2.multiply(image, 1 / np.float64([[58.395, 57.12, 57.375]]), image)
    return np.ascontiguousarray(image.transpose(2, 0, 1))


def detectron2_pipeline(image):
    image = np.asarray(Image.fromarray(image).resize((100, 75), Image.BILINEAR))
    image = cv2.warpAffine(np.flip(image, axis=1), TURN, (110, 90), flags=cv2.INTER_LINEAR)
    return np.ascontiguousarray(image.transpose(2, 0, 1))


RECORDED = {
    "resize": lambda x: cv2.resize(x, (50, 41)),
    "resize a view": lambda x: cv2.resize(x[5:50, 70:3:-1, ::-1], [np.int64(99), 41]),
    "resize by keywords": lambda x: cv2.resize(src=x, dsize=None, fx=0.5, fy=0.5, interpolation=3),
    "resize by position": lambda x: cv2.resize(x, (0, 0), None, 1.5, 0.7, cv2.INTER_LANCZOS4),
    "resize with a misplaced filter": lambda x: cv2.resize(x, (50, 41), None, cv2.INTER_AREA),
    "resize cubic": lambda x: cv2.resize(x, (51, 41), interpolation=cv2.INTER_CUBIC),
    "resize one channel": lambda x: cv2.resize(x[..., 1:2], (51, 41), interpolation=2),
    "resize to the same size": lambda x: cv2.resize(x, x.shape[1::-1]),
    "resize into a view": into_a_view,
    "affine": lambda x: cv2.warpAffine(x, TURN, (70, 50), borderValue=(10, 99.5, 300)),
    "affine with one level": lambda x: cv2.warpAffine(x, M=TURN, dsize=(0, 0), borderValue=200),
    "affine nearest": lambda x: cv2.warpAffine(grey(x), TURN, (70, 50), None, 16, 0, 200),
    "perspective": lambda x: cv2.warpPerspective(x, TILT, (70, 50), borderMode=REFLECT),
    "remap": lambda x: cv2.remap(x, *MAPS, cv2.INTER_LINEAR, borderValue=(1, 2, 3)),
    "remap pairs": lambda x: cv2.remap(x, np.dstack(MAPS), None, 0, borderMode=REFLECT),
    "letterbox": lambda x: cv2.copyMakeBorder(x, 3, 4, 0, 9, cv2.BORDER_CONSTANT, value=[9, 8, 7]),
    "reflected border": lambda x: cv2.copyMakeBorder(x, 70, 4, 5, 9, borderType=cv2.BORDER_REFLECT),
    **{f"flip {code}": lambda x, code=code: cv2.flip(x, code) for code in (-1, 0, 1)},
    **{f"rotate {code}": lambda x, code=code: cv2.rotate(x, code) for code in range(3)},
    "flip in place": in_place(cv2.flip, 1),
    "flip floats": lambda x: cv2.flip(x / 255, 1),
    "transpose": cv2.transpose,
    **{
        f"convert {code}": lambda x, code=code: cv2.cvtColor(x, getattr(cv2, f"COLOR_{code}"))
        for code in (
            "BGR2RGB",
            "BGR2GRAY",
            "RGB2GRAY",
            "BGR2HSV",
            "RGB2HSV",
            "HSV2RGB",
            "HSV2BGR",
            "BGR2YCrCb",
            "YCrCb2BGR",
        )
    },
    "from grey": lambda x: cv2.cvtColor(grey(x), cv2.COLOR_GRAY2RGB),
    "merge unlike planes": lambda x: cv2.merge([grey(x), x[..., 0], cv2.flip(x[..., 2], 0)]),
    "extractChannel": lambda x: cv2.extractChannel(x, 2),
    "concatenate": lambda x: cv2.vconcat([cv2.hconcat((x, x[::-1]))] * 2),
    "LUT": lambda x: cv2.LUT(x, TABLE),
    "LUT of floats": lambda x: cv2.LUT(x, np.linspace(-1, 1, 256, dtype=np.float32)),
    "add": in_place(cv2.add, (30, -20, 7.5, 0)),
    "subtract from a scalar": lambda x: cv2.subtract((255, 200, 99, 0), x),
    "multiply": lambda x: cv2.multiply(x, 1.37, dtype=cv2.CV_32F),
    "divide": lambda x: cv2.divide(x, np.array([2.0, 3, 1.7])),
    "absdiff": lambda x: cv2.absdiff(grey(x), 100),
    "min": lambda x: cv2.min(x, 100),
    "bitwise_not": cv2.bitwise_not,
    "convertScaleAbs": lambda x: cv2.convertScaleAbs(x, alpha=1.23, beta=-40),
    "threshold": lambda x: cv2.threshold(grey(x), 100.7, 200, cv2.THRESH_BINARY)[1],
    "add images": lambda x: cv2.add(x, cv2.flip(x, 1)),
    "subtract images": lambda x: cv2.subtract(x, x[..., ::-1]),
    "equalize": equalize_luma,
    "mixChannels": mix_channels,
    "saturate": saturate,
    "GaussianBlur": lambda x: cv2.GaussianBlur(x, (5, 5), 0),
    "GaussianBlur by sigma": in_place(cv2.GaussianBlur, (0, 0), 1.7),
    "blur": lambda x: cv2.blur(x, ksize=(4, 3)),
    "boxFilter": lambda x: cv2.boxFilter(x, -1, (5, 5), borderType=cv2.BORDER_REPLICATE),
    "medianBlur": lambda x: cv2.medianBlur(x, 3),
    "YOLO's HSV": yolo_hsv,
    "YOLO's mosaic": yolo_mosaic,
    "mmcv": mmcv_pipeline,
    "detectron2": detectron2_pipeline,
}


@pytest.mark.parametrize("name", RECORDED)
def test_a_call_is_recorded(name, photos, device, without_ipp):
    assert_accelerated(photos, RECORDED[name], device)


def test_a_replay_gives_opencvs_pixels(photos):
    changes = [*RECORDED.values(), *INEXACT.values()]

    def all_forced(image):
        return np.frombuffer(b"".join(own(image.copy()).tobytes() for own in changes), "u1").copy()

    assert_same_loaders(*loaders(photos, all_forced), "cpu", may_force=True)


def test_workers_probe_by_themselves(photos, device):
    def change(image):
        return yolo_hsv(
            cv2.warpAffine(cv2.resize(image, (99, 70)), TURN, (70, 50), None, 1, REFLECT)
        )

    assert_accelerated(photos, change, device, workers=1)


@pytest.mark.parametrize("seed", range(3))
def test_albumentations_colour_jitter(seed, photos, device, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    albumentations = pytest.importorskip("albumentations")

    def jitter(image):
        transform = albumentations.Compose([albumentations.ColorJitter(p=1)], seed=seed)
        return transform(image=grey(image) if seed == 2 else image)["image"]

    assert_accelerated(photos, jitter, device)


LEFT_TO_OPENCV = {
    "cv2.cvtColor": lambda x: cv2.cvtColor(x, cv2.COLOR_BGR2LAB),
    "cv2.resize": lambda x: cv2.resize(x.astype(np.int16), (50, 41)),
    "cv2.warpAffine": lambda x: cv2.warpAffine(x, TURN, (70, 50), flags=cv2.INTER_CUBIC),
    "cv2.warpPerspective": lambda x: cv2.warpPerspective(x, TILT * [[1], [1], [0]], (70, 50)),
    "cv2.copyMakeBorder": lambda x: cv2.copyMakeBorder(x, 1, 2, 3, 4, cv2.BORDER_WRAP),
    "cv2.threshold": lambda x: cv2.threshold(grey(x), 0, 255, cv2.THRESH_OTSU)[1],
    "cv2.add": lambda x: cv2.add(x, x, mask=np.eye(*x.shape[:2], dtype=np.uint8)),
    "cv2.blur": lambda x: cv2.blur(x, (18, 18)),
}


@pytest.mark.parametrize("name", LEFT_TO_OPENCV)
def test_other_calls_get_real_pixels(name, photos):
    report = assert_same_loaders(*loaders(photos, LEFT_TO_OPENCV[name]), "cpu", may_force=True)
    assert any(name in reason for reason in report.reasons)


REFUSED = [
    lambda x: cv2.resize(x, (50.0, 41)),
    lambda x: cv2.resize(x, (0, 41)),
    lambda x: cv2.resize(x, None),
    lambda x: cv2.resize(x, (50, 41), interpolation=9),
    lambda x: cv2.resize(x, (50, 41), size=3),
    lambda x: cv2.resize(x[:0], (50, 41)),
    lambda x: cv2.warpAffine(x, TILT, (70, 50)),
    lambda x: cv2.warpAffine(x, np.eye(3, dtype=int)[:2], (70, 50)),
    lambda x: cv2.warpAffine(x, TURN, (70, 50), borderValue=np.uint8(3)),
    lambda x: cv2.copyMakeBorder(x, -1, 0, 0, 0, cv2.BORDER_CONSTANT),
    lambda x: cv2.cvtColor(grey(x), cv2.COLOR_BGR2HSV),
    lambda x: cv2.cvtColor(x, cv2.COLOR_GRAY2BGR),
    lambda x: cv2.cvtColor(x / 2, cv2.COLOR_BGR2RGB),
    lambda x: cv2.GaussianBlur(x, (4, 4), 0),
    lambda x: cv2.GaussianBlur(x, (0, 0), 0),
    lambda x: cv2.medianBlur(x, 4),
    lambda x: cv2.blur(x, (3, 3), anchor=(3, 0)),
    lambda x: cv2.LUT(x, TABLE[:100]),
    lambda x: cv2.add(x, x[1:]),
    lambda x: cv2.merge([x[..., 0], x[1:, :, 1], x[..., 2]]),
    lambda x: cv2.hconcat([x, x[1:]]),
    lambda x: cv2.flip(x, 1, x[:, ::-1]),
]


def test_errors_are_opencvs_own(photos):
    def messages(path):
        found = []
        for call in REFUSED:
            with pytest.raises(cv2.error) as error:
                call(cv2.imread(path))
            found.append(str(error.value))
        return found

    dataset = Files(photos, messages)
    loader = torchdali.DataLoader(dataset, batch_size=None, device="cpu", trace_arrays=True)
    assert next(iter(loader)) == dataset[0]


BELL = cv2.getGaussianKernel(7, 1.3)
INEXACT = {
    "cv2.filter2D": lambda x: cv2.filter2D(x, -1, np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]])),
    "cv2.sepFilter2D": lambda x: cv2.sepFilter2D(x, ddepth=-1, kernelX=BELL, kernelY=BELL.ravel()),
    "cv2.addWeighted": lambda x: cv2.addWeighted(x, 0.7, x[::-1], 0.3, 1.5),
}


@pytest.mark.parametrize("name", INEXACT)
def test_an_inexact_call_is_reported_or_left_to_opencv(name, photos, device):
    loader, stock = loaders(photos, INEXACT[name], device)
    for (ours, _), (theirs, _) in zip(loader, stock, strict=True):
        assert (ours.cpu().int() - theirs).abs().max() <= 1
    report = loader.report()
    assert report.accelerated == report.images
    assert name in report.inexact
    exact = loaders(photos, INEXACT[name], device, exact=True)
    assert not assert_same_loaders(*exact, device, may_force=True).inexact
