"""An array's stand-in gives numpy's values, layouts and errors, and mostly needs no pixels."""

import copy
import pickle
import random

import pytest

pytest.importorskip("cv2")

import cv2
import numpy as np
import torch
import torchvision.transforms.functional as F
from PIL import Image
from support.oracles.tracing import (
    Files,
    assert_same_loaders,
    assert_traces_exactly,
    open_rgb,
)
from support.programs import random_array_calls
from support.writers.images import write_folder
from torchvision.transforms import v2

import torchdali

pytestmark = pytest.mark.filterwarnings("ignore:torchdali", "ignore:The given NumPy array")

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225], np.float32)
TABLE = np.arange(256)[::-1].astype(np.uint8)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Three in colour and one grey."""
    return write_folder(tmp_path_factory.mktemp("photos"), 4, [(48, 40)])


def compare(photos, load, device="cpu", may_force=False, **arguments):
    arguments = {"batch_size": None, "trace_arrays": True, **arguments}
    report = assert_traces_exactly(Files(photos, load), device, may_force, **arguments)
    assert not any("turned off" in reason for reason in report.reasons)
    if not may_force:
        assert report.accelerated == report.images > 0
    return report


def described(array):
    """Its values, and all that can be asked without them."""
    assert isinstance(array, np.ndarray)
    flags = [array.flags[name] for name in ("C", "F", "W")]
    strides = [step for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
    return torch.from_numpy(array.copy()), repr((array.shape, strides, array.dtype, flags))


def assigned(array, key, value):
    array[key] = value
    return array


def in_place(image):
    image = image.astype(np.float32)
    image -= (104, 117, 123)
    image[..., 0] *= 0.5
    np.clip(image, -50, 50, out=image)
    image[5:20, 3:9] += 7
    return image


def through_a_view(image):
    view = image[::-1, 4:]
    view[2:9, :7] = 1, 2, 3
    return image


def by_its_own_values(image):
    image[image > 128] = 255
    plane = image[..., 1]
    plane[(plane < 90) & (plane > 20)] = 7
    return image


def mosaic(image):
    canvas = np.full((70, 90, 3), 114, dtype=np.uint8)
    canvas[:30, :40] = image[10:, 8:]
    canvas[30:, 42:] = np.fliplr(image)
    canvas[5:5, :3] = image[:0, :3]
    return canvas


def shared_with_torch(image):
    tensor = torch.from_numpy(image)
    image[:9] = 3
    tensor[20:, 30:] = 9
    return tensor.numpy()[:, ::-1]


IDIOMS = {
    "as it is": lambda x: x,
    "crop": lambda x: x[3:31, np.int64(5) : -2],
    "steps": lambda x: (x[::2, 1::3] / 255).astype(np.float32) - 0.5,
    "reversed channels": lambda x: x[:, :, ::-1],
    "listed channels": lambda x: x[..., [2, 0, 1]],
    "listed planes": lambda x: x.transpose(2, 0, 1)[(2, 1, 0), :, :],
    "a plane": lambda x: x[..., 1],
    "flips": lambda x: np.flipud(np.flip(np.fliplr(x), -1)),
    "rot90": lambda x: np.rot90(x) // 2,
    "axes": lambda x: np.expand_dims(np.moveaxis(x, -1, 0), 0).swapaxes(2, 3).squeeze(),
    "T": lambda x: x.T.astype(np.int32),
    "planar": lambda x: np.ascontiguousarray(x.transpose((2, 0, 1))[::-1], np.float32),
    "fortran": lambda x: np.asfortranarray(x),
    "require": lambda x: np.require(x[:, ::-1], requirements=["C_CONTIGUOUS", "W"]),
    "copies": lambda x: copy.deepcopy(np.array(np.copy(x.transpose(1, 0, 2)))),
    "patches": lambda x: x.reshape(5, 8, 6, 8, 3).transpose(0, 2, 4, 1, 3).reshape(30, -1),
    "flat": lambda x: x[1:].ravel(),
    "flat arithmetic": lambda x: x.reshape(-1, 3) / 255,
    "broadcast": lambda x: np.broadcast_to(x, (2, *x.shape)),
    "repeat": lambda x: np.repeat(x[..., :1], 3, axis=2),
    "tile": lambda x: np.tile(x[None, ..., 2], (3, 1, 1)),
    "normalize": lambda x: ((x / 255.0 - MEAN) / STD).astype(np.float32),
    "normalize planes": lambda x: (x.transpose(2, 0, 1) - MEAN[:, None, None]) * 2,
    "types as functions": lambda x: np.uint8(np.float32(x[:, ::-1]).T / 2).astype(np.float32),
    "wrapping": lambda x: 200 - x * 3,
    "random factor": lambda x: np.clip(x * np.random.uniform(0.5, 2), 0, 255).astype("uint8"),
    "gamma": lambda x: (255 * (x / 255) ** 0.7).round().astype(np.uint8),
    "ufuncs": lambda x: np.sqrt(np.maximum(x, 9), dtype=np.float32) + np.log1p(x / 3),
    "where": lambda x: np.where(x < 128, x, 255 - x),
    "comparison": lambda x: x >= [10, 100, 200],
    "take": lambda x: np.take(TABLE, x),
    "in place": in_place,
    "erase": lambda x: assigned(x, np.s_[4:19, 7:30], 0),
    "erase with noise": lambda x: assigned(x, np.s_[:4, :5], np.random.rand(4, 5, 3) * 255),
    "erase a channel": lambda x: assigned(x, np.s_[..., 2], 9),
    "erase channels": lambda x: assigned(x, np.s_[..., [0, 2]], 9),
    "through a view": through_a_view,
    "own values": by_its_own_values,
    "from itself": lambda x: assigned(x, np.s_[:20], x[::-1][10:30]),
    "mosaic": mosaic,
    "letterbox": lambda x: assigned(np.ones((48, 48, 3), np.uint8) * 114, np.s_[4:44], x),
    "float canvas": lambda x: assigned(np.zeros((64, 64, 3), np.float32), np.s_[:40, :48], x),
    "like": lambda x: assigned(np.zeros_like(x), np.s_[3:], x[:-3]),
    "pad": lambda x: np.pad(x, ((1, 2), (3, 4), (0, 0)), constant_values=5),
    "pad floats": lambda x: np.pad(x.transpose(2, 0, 1) / 7, [(0, 0), (0, 9), (2, 0)]),
    "reflect": lambda x: np.pad(x, ((8, 2), (0, 4), (0, 0)), "reflect"),
    "edge": lambda x: np.pad(x[..., 0], 3, mode="edge"),
    "stack": lambda x: np.stack([x, x[::-1]]) / 2,
    "stack planes": lambda x: np.stack([x[..., 2], x[..., 0] // 2, x[..., 0]], -1),
    "dstack": lambda x: np.dstack(np.dsplit(x, 3)[::-1]),
    "list": lambda x: np.array([x.transpose(2, 0, 1)] * 2, np.float32),
    "side by side": lambda x: np.vstack([np.hstack([x, x[::-1]])] * 2) * 1.5,
    "six channels": lambda x: np.concatenate([x, 255 - x], 2),
    "with a real array": lambda x: np.concatenate(
        [x, np.arange(144, dtype="u1").reshape(1, -1, 3)]
    ),
    "mixup": lambda x: (x * 0.37 + x[::-1].copy() * (1 - 0.37)).astype(np.uint8)[:, ::-1] / 2,
    "mean of two": lambda x: np.clip((x.astype(int) + x[::-1].copy()) // 2 + 9, 0, 255),
    "brighter of two": lambda x: np.maximum(x[..., 0].copy(), x[..., 2].copy()),
    "normalized mixup": lambda x: (x - MEAN) * 0.3 + (x[::-1] - MEAN) * 0.7,
    "shared with torch": shared_with_torch,
    "through Pillow": lambda x: np.asarray(Image.fromarray(x[..., ::-1]).resize((21, 33))),
    "grey through Pillow": lambda x: np.array(Image.fromarray(x[..., 0], "L").rotate(9), "f4"),
}


@pytest.mark.parametrize("idiom", IDIOMS)
def test_idioms_need_no_pixels(idiom, photos, device):
    compare(photos, lambda path: described(IDIOMS[idiom](cv2.imread(path))), device)


def drawn_on(image):
    view = image[5:]
    cv2.rectangle(image, (3, 3), (20, 20), (0, 255, 0), 2)
    return view


def shared_with_pillow(image):
    plane = image[..., 0].copy()
    shared = Image.fromarray(plane)
    plane[:9] = 0
    return np.array(shared)


FORCING = {
    "shared with Pillow": (shared_with_pillow, "PIL.Image.fromarray"),
    "mean": (lambda x: x - int(x.mean()), "numpy's mean"),
    "powers": (lambda x: x ** np.random.rand(*x.shape), "numpy's __pow__"),
    "a table": (lambda x: TABLE[x], "conversion to a real array"),
    "one value": (lambda x: np.array([x[3, 4, 1]]), "numpy's __getitem__"),
    "rows": (lambda x: np.array([row[0] for row in x]), "numpy's __iter__"),
    "dot": (lambda x: np.dot(x, np.eye(3)), "numpy.dot"),
    "picked pixels": (lambda x: x[x[..., 0] >= 0], "numpy's __getitem__"),
    "a cast that wraps": (lambda x: (x * 1.9).astype(np.uint8), "numpy's astype"),
    "pickle": (lambda x: pickle.loads(pickle.dumps(x)), "pickle"),
    "drawing": (drawn_on, "cv2.rectangle"),
}


@pytest.mark.parametrize("idiom", FORCING)
def test_other_calls_get_real_pixels_and_are_named(idiom, photos):
    function, call = FORCING[idiom]
    report = compare(photos, lambda path: described(function(cv2.imread(path))), may_force=True)
    assert call in next(iter(report.forced))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_random_calls_give_numpys_results(photos, device):
    paths = sorted(photos.rglob("*.jpg"))

    def load(path):
        images = [cv2.imread(str(random.choice(paths)), random.choice([1, -1])) for _ in range(2)]
        arrays, errors = random_array_calls.run(random, images, 10)
        return list(map(described, arrays)), errors

    dataset = Files(photos, load, repeats=7)  # With more, tracing would pause.
    loader = torchdali.DataLoader(dataset, None, device=device, trace_arrays=True)
    assert_same_loaders(loader, torch.utils.data.DataLoader(dataset, None), device, may_force=True)
    assert loader.report().accelerated > loader.report().images // 2


def read_only(image):
    image.flags.writeable = False
    return image[2:]


MISTAKES = {
    "index": lambda x: x[99],
    "axes": lambda x: x.transpose(0, 1),
    "shape": lambda x: x.reshape(7, -1),
    "broadcast": lambda x: x + np.ones(16),
    "repeated broadcast": lambda x: x + np.broadcast_to(np.ones(3), (5, 5, 3)),
    "overflow": lambda x: assigned(x, np.s_[:3], 300),
    "cast in place": lambda x: x.__imul__(0.5),
    "assigned shape": lambda x: assigned(x, np.s_[:3], x[:4]),
    "masked shape": lambda x: assigned(x, np.eye(40, 48) > 0, x[np.eye(40, 48, 20) > 0]),
    "read-only": lambda x: assigned(read_only(x), np.s_[:3], 0),
    "read-only in place": lambda x: read_only(x).__iadd__(1),
    "truth": bool,
    "negative strides": lambda x: torch.from_numpy(x[::-1]),
    "unequal": lambda x: np.stack([x, x[1:]]),
    "OpenCV's": lambda x: cv2.resize(x, "large"),
    "attribute": lambda x: x.width,
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_errors_are_the_librarys_own(mistake, photos):
    def load(path):
        with pytest.raises(Exception) as caught:
            MISTAKES[mistake](cv2.imread(path))
        return repr(caught.value).replace("numpy.ndarray", "ndarray")

    compare(photos, load, may_force=True)


def pillow_arrays(path):
    image = open_rgb(path)
    shared, own = np.asarray(image), np.array(image)
    own[:5] = 0
    return described(shared), described(own), own.flags.owndata, described(np.array([image] * 2))


TO_TENSORS = {
    "Pillow's": pillow_arrays,
    "grey": lambda path: described(np.asarray(Image.open(path).convert("L"), np.float32)),
    "from_numpy": lambda p: torch.from_numpy(np.array(open_rgb(p))).permute(2, 0, 1) / 127.5 - 1,
    "as_tensor": lambda path: torch.as_tensor(cv2.imread(path), dtype=torch.float32),
    "tensor": lambda path: torch.tensor(np.asarray(open_rgb(path)).transpose(2, 0, 1)),
    "default_collate": lambda path: {"image": cv2.imread(path).astype(np.float32)},
    "to_tensor": lambda path: F.to_tensor(cv2.imread(path)),
    "to_image": lambda path: v2.functional.to_image(cv2.imread(path)),
    "to_pil_image": lambda path: F.to_tensor(F.to_pil_image(cv2.imread(path)).resize((9, 9))),
    "numpy": lambda path: F.to_tensor(open_rgb(path)).numpy() * 2,
}


@pytest.mark.parametrize("way", TO_TENSORS)
def test_arrays_become_batches(way, photos, device):
    compare(photos, TO_TENSORS[way], device, batch_size=3)


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("has_pixels", [False, True])
def test_shuffles_keep_every_row(has_pixels, photos):
    def mix(method, image):
        method(image)

    def load(path):
        images = [cv2.imread(path) for _ in range(4)]
        if has_pixels:
            for image in images:
                image.max()
        np.random.shuffle(images[0].transpose(2, 0, 1))
        mix(np.random.RandomState(1).shuffle, images[1][:6])
        np.random.default_rng(2).shuffle(images[2][:6])
        random.shuffle(images[3][:6])  # This one repeats the rows of a real array too.
        images[0][3][:] = 0
        return list(map(described, images))

    compare(photos, load, may_force=True)


def test_bytes_are_the_arrays_memory(photos):
    compare(photos, lambda path: bytes(cv2.imread(path)[3] / 2), may_force=True)


def test_a_generators_refusal_names_the_option(photos):
    def load(path):
        return np.random.default_rng(0).random(out=cv2.imread(path) / 255)

    with pytest.raises(ValueError, match="output array") as caught:
        list(torchdali.DataLoader(Files(photos, load), device="cpu", trace_arrays=True))
    assert "trace_arrays" in " ".join(caught.value.__notes__)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_pillows_images_are_joined(mode, photos, device):
    def load(path):
        frames = [open_rgb(path).convert(mode), open_rgb(path).convert(mode).rotate(9)]
        joined = np.stack(frames), np.concatenate(frames, axis=-1), np.hstack(frames)
        return list(map(described, (*joined, np.vstack(tuple(frames)), np.dstack(frames))))

    compare(photos, load, device)


def test_a_batch_is_stacked_and_scaled_with_numpy(photos, device):
    def collate(images):
        padded = np.zeros((len(images), 44, 50, 3), np.uint8)
        for place, image in zip(padded, images, strict=True):
            place[:40, :48] = image
        return torch.from_numpy(np.stack(images) / 255), torch.from_numpy(padded)

    compare(photos, cv2.imread, device, batch_size=4, collate_fn=collate, num_workers=1)
