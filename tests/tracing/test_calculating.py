"""Statistics, noise, masks and resized floats, which no table of an image's bytes can hold."""

import operator

import pytest

pytest.importorskip("cv2")

import cv2
import numpy as np
import torch
import torch.nn.functional as F
import torchvision.transforms.functional as TF
from support.oracles.tracing import Files, assert_same_loaders, open_rgb, seed_everything
from support.writers.images import write_folder
from torchvision.transforms import v2

import torchdali
from torchdali._tracing.arrays.recorders.reducing import by_torch

pytestmark = pytest.mark.filterwarnings("ignore:torchdali")

MEAN = [0.485, 0.456, 0.406]
GREY = [0.299, 0.587, 0.114]
TURN = cv2.getRotationMatrix2D((20, 17), 12, 1.1)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("photos"), 3, [(48, 40)])


def on_tensor(function):
    return lambda path: function(TF.to_tensor(open_rgb(path)))


def on_array(function):
    return lambda path: function(cv2.imread(path))


def loaders(photos, load, device, workers=0, **options):
    dataset, arguments = Files(photos, load), {"batch_size": 3, "num_workers": workers}
    ours = torchdali.DataLoader(dataset, device=device, trace_arrays=True, **arguments, **options)
    return ours, torch.utils.data.DataLoader(dataset, **arguments)


def noise(image):
    return np.random.normal(0, 20, image.shape)


def in_range(image):
    library = torch if isinstance(image, torch.Tensor) else np
    if image.min() < 0 or image.max() > 1 or library.isnan(image).any():
        raise ValueError("the image is out of range")
    return image


def stretched(image):
    image = image.astype(np.float32)
    low, high = image.min(), image.max()
    image -= low
    image /= high - low
    return image


def salt_and_pepper(image):
    draws = np.random.rand(*image.shape[:2])
    image[draws < 0.1] = 0
    image[draws > 0.9] = 255, 200, 255
    return image


def frames_as_channels(image):
    frames = np.concatenate([image, image[::-1], 255 - image], 2)
    clip = torch.from_numpy(frames).permute(2, 0, 1).contiguous().float().div(255)
    for plane, mean in zip(clip, MEAN * 3, strict=True):
        plane.sub_(mean).div_(0.2)
    return clip, cv2.resize(frames[..., 3:6], (9, 11))


def through_a_mask(image, change, share=0.3, rank=2):
    mask = np.random.rand(*image.shape[:rank]) < share
    image[mask] = change(image[::-1, :, ::-1].copy(), mask)
    return image


def masked(change, *arguments):
    return on_array(lambda x: through_a_mask(x, change, *arguments))


def in_floats(function):
    return on_array(lambda x: function(x.astype(np.float32) / 255))


def multiplied_and_added(image):
    image = cv2.multiply(image, np.ones_like(image) * 1.13, dtype=cv2.CV_64F)
    return cv2.add(image, np.full(image.shape, 0.07, np.float32), dtype=cv2.CV_32F)


def desaturated(image):
    grey = image.dot(GREY)[..., None]
    return np.clip(0.2 * grey + 0.7 * image + 0.1 * image.mean(), 0, 255).astype(np.uint8)


EXACT = {
    "pasted through a mask": masked(lambda x, mask: x[mask]),
    "a mask of values": masked(lambda x, mask: x[mask], 0.3, 3),
    "an empty mask": masked(lambda x, mask: x[mask], 0),
    "a tinted mask": masked(lambda x, mask: x[mask] * 0.5 + np.array([100, 0, 20])),
    "another mask": masked(lambda x, mask: x[mask[::-1]]),
    "a colour from a palette": masked(lambda x, mask: np.uint8([[1, 2, 3]])[0]),
    "OpenCV's constant images": in_floats(multiplied_and_added),
    "OpenCV's product": in_floats(lambda x: cv2.multiply(x, noise(x), dtype=cv2.CV_32F)),
    "OpenCV's difference": in_floats(lambda x: cv2.subtract(x, x[::-1], dtype=cv2.CV_64F)),
    "dot of bytes": on_array(lambda x: (np.dot(x, GREY), x[..., ::-1].dot(np.random.rand(3) + 1))),
    "bytes of a dot": on_array(lambda x: np.dot(x[..., :3], GREY).astype(np.uint8)),
    "desaturated": on_array(desaturated),
    "gamma": on_tensor(lambda x: (TF.adjust_gamma(x, 0.7), x.sqrt(), (x + 0.1).log_(), x.tanh())),
    "lerp": on_tensor(lambda x: (x.lerp(x.flip(2), 0.3), torch.lerp(x, 1 - x.flip(1), 0.8))),
    "stretched tensor": on_tensor(lambda x: (x - x.min()) / (x.max() - x.min())),
    "over channels": on_tensor(lambda x: (x.mean(0), x.sum(0, keepdim=True), *x.max(0))),
    "two masks": on_tensor(lambda x: ((x[0] > x[1]) & ~(x[2] < x[0])).sum()),
    "tensor in range": on_tensor(in_range),
    "padded, then resized": on_tensor(lambda x: TF.resize(F.pad(x, (1, 2, 3, 4)), [9, 11])),
    "noise": on_array(lambda x: np.clip(x + noise(x), 0, 255).astype(np.uint8)),
    "noise from 0 to 1": on_array(lambda x: ((x + noise(x)) / 255).clip(0, 1).astype("f4") * 255),
    "OpenCV's sum": on_array(lambda x: cv2.add(x, np.random.randint(0, 99, x.shape, np.uint8))),
    "table after a mask": on_array(lambda x: cv2.LUT(x & x[:1], np.arange(256, dtype="f4"))),
    "salt and pepper": on_array(salt_and_pepper),
    "where": on_array(lambda x: np.where(noise(x[..., :1]) > 0, x, 255)),
    "three weights": on_array(lambda x: 0.3 * x[..., 0] + 0.6 * x[..., 1] + 0.1 * x[..., 2]),
    "mean of bytes": on_array(lambda x: x - x.mean((0, 1))),
    "filter as dst": on_array(lambda x: cv2.resize(x, (31, 17), cv2.INTER_AREA)),
    "nearest floats": on_array(lambda x: cv2.resize(x / 255, (31, 17), interpolation=0)),
    "frames as channels": on_array(frames_as_channels),
    "stretched array": on_array(stretched),
    "array in range": on_array(lambda x: in_range(x / 255)),
}


@pytest.mark.parametrize("name", EXACT)
def test_what_is_exact(photos, device, name):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # As in a worker.
    try:
        report = assert_same_loaders(*loaders(photos, EXACT[name], device), device)
    finally:
        torch.set_num_threads(threads)
    assert report.accelerated == report.images > 0 and not report.inexact


def test_noise_travels_from_a_worker_in_one_piece(photos, device):
    def load(path):
        image = cv2.resize(cv2.imread(path), (96, 96))
        return image + noise(image), image * (noise(image) > 0)

    assert_same_loaders(*loaders(photos, load, device, workers=1), device)


def interpolated(**options):
    return on_tensor(lambda x: F.interpolate(x[None], **options)[0])


def resized(dtype, *arguments, **options):
    return on_array(lambda x: cv2.resize(x.astype(dtype) / 255, *arguments, **options))


def blurred(image):
    return v2.functional.gaussian_blur(image, tuple(torch.tensor([5, 3]).int()), [0.9, 0.6])


def warped(image):
    image = cv2.warpAffine(np.float32(image) / 255, TURN, (44, 33), borderValue=(0.1, 0.5, 0.9))
    image = cv2.copyMakeBorder(image, 1, 2, 3, 4, cv2.BORDER_CONSTANT, value=MEAN)
    return (image - np.float32(MEAN)) * 2


# With the most that a value may be off.
INEXACT = {
    "standardized tensor": (
        on_tensor(lambda x: (x - x.mean()) / x.std((1, 2), keepdim=True)),
        5e-6,
    ),
    "gamma after a resize": (on_tensor(lambda x: TF.resize(x, [9, 11]) ** 0.7), 1e-6),
    "area": (interpolated(size=(17, 55), mode="area"), 1e-6),
    "pooled": (on_tensor(lambda x: F.avg_pool2d(x, 4)), 1e-6),
    "aligned": (interpolated(size=(99, 31), mode="bilinear", align_corners=True), 1e-6),
    "aligned cubic": (interpolated(size=(17, 55), mode="bicubic", align_corners=True), 2e-6),
    "by a factor": (interpolated(scale_factor=(0.71, 1.3), mode="bilinear"), 1e-6),
    "resized noise": (on_tensor(lambda x: TF.resize(x + torch.rand_like(x), [9, 11])), 5e-6),
    "standardized array": (
        on_array(lambda x: (x / 255 - np.mean(x / 255)) / (x / 255).std()),
        1e-9,
    ),
    "dot": (on_array(lambda x: np.dot(x / 1, GREY)), 1e-9),
    "grey from RGB": (in_floats(lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)), 1e-6),
    "grey from BGR": (in_floats(lambda x: cv2.cvtColor(x[3:, :37], cv2.COLOR_BGR2GRAY)), 1e-6),
    "blur with tensors for sizes": (on_tensor(blurred), 1e-6),
    "linear": (resized("f4", (31, 57)), 2e-5),
    "linear by a factor": (resized("f8", None, fx=0.7, fy=1.2), 2e-5),
    "cubic": (resized("f4", (31, 57), interpolation=cv2.INTER_CUBIC), 2e-5),
    "Lanczos": (resized("f4", (31, 57), interpolation=cv2.INTER_LANCZOS4), 2e-5),
    "shrinking area": (resized("f8", (31, 10), interpolation=cv2.INTER_AREA), 2e-5),
    "growing area": (resized("f4", (31, 57), interpolation=cv2.INTER_AREA), 2e-5),
    "blur": (on_array(lambda x: cv2.GaussianBlur(x / 255, (5, 9), 0)), 2e-5),
    "warp": (on_array(warped), 1e-4),
}


@pytest.mark.parametrize("name", INEXACT)
def test_what_is_inexact_is_near_and_reported(photos, device, name):
    if name == "warp" and cv2.__version__ < "5":
        pytest.skip("OpenCV 4 rounds its places, and does the warp itself")
    load, most = INEXACT[name]
    ours, stock = loaders(photos, load, device)
    (found,), (expected,) = ([seed_everything() or next(iter(each))] for each in (ours, stock))
    torch.testing.assert_close(found.cpu(), expected, rtol=0, atol=most, check_stride=True)
    report = ours.report()
    assert report.inexact and report.accelerated == report.images and not report.reasons
    assert_same_loaders(*loaders(photos, load, device, exact=True), device, may_force=True)


def test_verify_accepts_the_last_bits_of_large_floats(photos):
    load = on_array(lambda x: cv2.resize(np.float32(x) * 100, (31, 57)))
    result = torchdali.verify(loaders(photos, load, "cpu")[0], 1)
    assert result.largest_difference > 1e-4 and "cv2.resize of floats" in str(result)
    assert result


NEED_PIXELS = {
    "a branch": on_tensor(lambda x: x / 2 if x.mean() > 0.1 else x),
    "rounding a mean": on_tensor(lambda x: ((x - x.mean()) * 255).round()),
    "bytes of resized floats": on_array(lambda x: np.uint8(cv2.resize(np.float32(x), (31, 17)))),
    "bytes of a grey of floats": in_floats(lambda x: np.uint8(cv2.cvtColor(x, 7) * 255)),
    "bytes of a blur": on_tensor(lambda x: (blurred(x) * 255).byte()),
    "real values through a mask": masked(lambda x, mask: np.ones((mask.sum(), 3))),
    "noise that is not clipped": on_array(lambda x: (x + noise(x)).astype(np.uint8)),
    "a mean in the batch": on_array(lambda x: (x, np.float32(x).mean())),
    "a number with others": on_array(lambda x: (x, "%.2f" % x.max(), 2 ** (x.min() // 50))),  # noqa: UP031
    "a number in a list": on_array(lambda x: (x, torch.tensor([x.max() - x.min(), x.max() / 2]))),
}


@pytest.mark.parametrize("name", NEED_PIXELS)
def test_values_that_code_reads_are_the_librarys(photos, device, name):
    report = assert_same_loaders(
        *loaders(photos, NEED_PIXELS[name], device), device, may_force=True
    )
    assert report.forced


@pytest.mark.parametrize("kind", [on_tensor, on_array])
def test_an_image_whose_mean_is_read_is_made_once(photos, kind):
    load = kind(lambda x: x - float(x.mean()))
    report = assert_same_loaders(*loaders(photos, load, "cpu"), "cpu", may_force=True)
    assert (report.accelerated, report.pillow_decoded) == (0, 3)


def test_a_tensor_takes_an_arrays_mean_in_place(photos, device):
    def load(path):
        image = cv2.imread(path).astype(np.float32)
        tensor = alias = torch.from_numpy(image.copy())
        tensor -= image.max()
        return alias

    assert_same_loaders(*loaders(photos, load, device), device, may_force=True)


@pytest.mark.parametrize("name", ["sum", "mean", "std", "var", "min", "max"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_the_devices_reductions_are_numpys(device, name, dtype):
    image = np.random.default_rng(0).integers(0, 256, (9, 11, 3)).astype(dtype)
    for axes, keepdims in ((0, 1), True), ((2,), False), ((0, 1, 2), False):
        expected = np.asarray(operator.methodcaller(name, axes, keepdims=keepdims)(image))
        expected = torch.from_numpy(expected.astype(float) if name == "sum" else expected)
        found = by_torch(torch.from_numpy(image).to(device), name, axes, keepdims, expected.dtype)
        error = 1e-12 if name in ("std", "var") else 0
        torch.testing.assert_close(found.cpu(), expected, rtol=error, atol=0)
