"""Where array stand-ins come from, where they may go, and how `trace_arrays` checks itself."""

import functools
import hashlib
import pathlib
import pickle
import sys
import warnings

import pytest

pytest.importorskip("cv2")

import cv2
import numpy as np
import torch
from cv2 import medianBlur
from PIL import Image
from support.oracles.loading import run_script
from support.oracles.tracing import (
    Files,
    assert_same_loaders,
    assert_same_tree,
    assert_traces_exactly,
    open_rgb,
)
from support.writers.images import encode, picture, write_folder
from torch import from_numpy
from torchvision import datasets, transforms

import torchdali
from torchdali._compat.hook_wrapper import HookWrapper
from torchdali._program import operations as ops
from torchdali._tracing.arrays.scopes import array_scope, confine

pytestmark = pytest.mark.filterwarnings("ignore:torchdali")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("photos"), 6, [(48, 40)])


def compare(dataset, device="cpu", may_force=False, **arguments):
    arguments = {"batch_size": None, "trace_arrays": True, **arguments}
    report = assert_traces_exactly(dataset, device, may_force, **arguments)
    assert may_force or report.accelerated == report.images > 0
    return report


def with_orientation(number):
    exif = Image.Exif()
    exif[0x0112] = number
    return encode(picture(37, 22, number), exif=exif)


@pytest.fixture(scope="module")
def turned(tmp_path_factory):
    root = tmp_path_factory.mktemp("turned")
    files = [with_orientation(number) for number in range(10)]
    xmp = b"http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation='3'/>"
    segment = b"\xff\xe1" + (len(xmp) + 2).to_bytes(2, "big") + xmp
    files += [file[:2] + segment + file[2:] for file in (files[6], encode(picture(20, 9)))]
    files.append(encode(picture(31, 17).convert("L")))
    for number, file in enumerate(files):
        (root / f"{number:02}.jpg").write_bytes(file)
    return root


FLAGS = [
    *(cv2.IMREAD_COLOR, cv2.IMREAD_UNCHANGED, cv2.IMREAD_COLOR_RGB),
    *(cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH),
]


@pytest.mark.parametrize("flags", FLAGS)
def test_opencv_decodes_with_its_flags_and_its_turns(flags, turned, device):
    def load(path):
        return cv2.imread(pathlib.Path(path), flags), cv2.imdecode(np.fromfile(path, "u1"), flags)

    compare(Files(turned, load), device)


def test_odd_files_and_flags_are_left_to_opencv(tmp_path):
    image = picture(40, 30)
    files = encode(image, "TIFF"), encode(image, "BMP"), encode(image)[:-300], b"text"
    for number, file in enumerate((*files, encode(image.convert("CMYK")), encode(image))):
        (tmp_path / f"{number}.jpg").write_bytes(file)

    def load(path):
        flags = cv2.IMREAD_COLOR, cv2.IMREAD_GRAYSCALE, cv2.IMREAD_REDUCED_COLOR_2
        return [cv2.imread(path, each) for each in flags], cv2.imread(path + ".missing")

    report = compare(Files(tmp_path, load), may_force=True)
    assert (report.accelerated, report.images, report.reasons) == (2, 15, [])
    assert any("flags=17" in note for note in report.notes)


def test_compiled_code_gets_real_arrays_from_numpy(photos):
    """numpy's generators fill what `np.empty` gives them, without a look at its class."""

    def load(path):
        canvas, noise = np.empty((40, 48, 3)), np.random.normal(size=(40, 48, 3))
        assert type(noise) is np.ndarray and type(canvas) is not np.ndarray
        return cv2.imread(path), noise

    loader = torchdali.DataLoader(Files(photos, load), device="cpu", trace_arrays=True)
    assert len(list(loader)) == loader.report().accelerated == 6


def by_default(image, blur=medianBlur):
    return blur(image, 3)


ALIASES = {
    "an imported name": lambda image: medianBlur(image, 3),
    "a default argument": by_default,
    "a partial": functools.partial(cv2.medianBlur, ksize=3),
    "a tuple": lambda image, steps=((cv2.bitwise_not,),): steps[0][0](src=image),
    "a method": lambda image: cv2.createCLAHE().apply(image[..., 0]),
    "a list of arrays": lambda image: cv2.calcHist([image], [0], None, [8], [0, 256]),
    "a module within": lambda image: cv2.dnn.blobFromImage(image),
    "a constructor": lambda image: cv2.UMat(image).get(),
    "torch's": lambda image: from_numpy(image),
    "a legacy constructor": lambda image: torch.ByteTensor(image),
}


@pytest.mark.filterwarnings("ignore:Creating a tensor from a list")
@pytest.mark.parametrize("alias", ALIASES)
def test_compiled_functions_take_a_stand_in_under_any_name(alias, photos):
    def state():
        functions = cv2.medianBlur, from_numpy, np.array, np.zeros, torch.tensor, cv2.CLAHE.apply
        return [(type(each), hash(each)) for each in functions], cv2.medianBlur.__self__

    before = state()
    compare(Files(photos, lambda path: ALIASES[alias](cv2.imread(path))), may_force=True)
    assert state() == before


def test_hooked_functions_keep_their_names(photos):
    def load(path):
        functions = cv2.resize, np.array, torch.as_tensor
        assert all(pickle.loads(pickle.dumps(each)) == each for each in functions[1:])
        assert type(np.uint8(3)) is np.uint8 is np.dtype(np.uint8).type
        with torch.device("meta"):
            assert torch.tensor([1]).is_meta
        return cv2.imread(path), [(each.__name__, each.__doc__) for each in functions]

    compare(Files(photos, load))


@pytest.mark.parametrize("is_patched", [False, True])
def test_hooks_that_an_error_leaves_on_are_not_the_users_patches(is_patched, photos, monkeypatch):
    def fail(path):
        image = cv2.imread(path)
        raise KeyError(image.shape)

    steps = transforms.RandomResizedCrop(16), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)
    folder = datasets.ImageFolder(photos, transforms.Compose(steps))
    with pytest.raises(KeyError) as kept:  # Its traceback holds the stand-in.
        list(torchdali.DataLoader(Files(photos, fail), device="cpu", trace_arrays=True))
    hooked = torch.tensor
    assert type(hooked) is HookWrapper
    with monkeypatch.context() as patches:
        if is_patched:
            patches.setattr(torch, "tensor", lambda *args, **kwargs: hooked(*args, **kwargs))
        loader = torchdali.DataLoader(folder, 2, device="cpu")
        list(loader)
    assert loader.report().route == ("traced" if is_patched else "compiled")

    del kept
    compare(Files(photos, cv2.imread))  # The hooks come off at its end.


@pytest.mark.slow
def test_a_dataset_may_import_opencv_late(photos):
    script = """
        import sys, numpy as np, torch, torchdali
        from PIL import Image

        class Late(torch.utils.data.Dataset):
            def __len__(self):
                return 2
            def __getitem__(self, index):
                image = np.array(Image.open(sys.argv[1]).convert("RGB"))
                from cv2 import bilateralFilter, imread
                return bilateralFilter(image, 3, 9, 9), imread(sys.argv[1])

        loader = torchdali.DataLoader(Late(), 2, device="cpu", trace_arrays=True)
        (ours,), (stock,) = list(loader), list(torch.utils.data.DataLoader(Late(), 2))
        print(all(map(torch.equal, ours, stock)), loader.report().accelerated)
    """
    assert run_script(script, next(photos.rglob("*.jpg"))).strip() == "True 2"


@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_holds_real_arrays(workers, photos):
    def load(path):
        return {"image": cv2.imread(path), "blank": np.zeros((20, 20, 3), np.uint8)}

    dataset = Files(photos, load)
    loader = torchdali.DataLoader(
        dataset, 6, collate_fn=list, num_workers=workers, device="cpu", trace_arrays=True
    )
    (batch,) = loader
    for index, sample in enumerate(batch):
        for name, array in sample.items():
            assert type(array) is np.ndarray
            assert np.array_equal(array, dataset[index][name])
    assert loader.report().forced == {"a batch that holds numpy arrays": 6}


class Cached(Files):
    def __init__(self, root):
        super().__init__(root, cv2.imread)
        self.cache = {}

    def __getitem__(self, index):
        if index not in self.cache:
            self.cache[index] = super().__getitem__(index)
        return self.cache[index][:, ::-1].copy()


def test_kept_arrays_work_between_batches_and_are_real_after_the_epoch(photos):
    dataset, stock = Cached(photos), Cached(photos)
    loader = torchdali.DataLoader(dataset, 2, device="cpu", trace_arrays=True)
    for batch, expected in zip(loader, torch.utils.data.DataLoader(stock, 2), strict=True):
        assert torch.equal(batch, expected)
        assert np.array_equal(medianBlur(dataset.cache[0], 3), medianBlur(stock.cache[0], 3))
    assert list(loader) and all(type(array) is np.ndarray for array in dataset.cache.values())
    assert type(np) is type(sys)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="there a stand-in has a buffer")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_refusal_has_a_note(workers, photos):
    dataset = Files(photos, lambda path: hashlib.md5(cv2.imread(path)).hexdigest())
    loader = torchdali.DataLoader(dataset, num_workers=workers, device="cpu", trace_arrays=True)
    with pytest.raises(TypeError) as caught:
        list(loader)
    assert "With trace_arrays" in f"{caught.value} {getattr(caught.value, '__notes__', '')}"


class Counting(Files):
    calls = 0

    def __getitem__(self, index):
        self.calls += 1
        return super().__getitem__(index), self.calls, np.random.rand()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_difference_in_the_first_batch_turns_array_tracing_off(workers, photos, monkeypatch):
    crop = ops.crop
    monkeypatch.setattr(ops, "crop", lambda left, top, *size: crop(left, 0, *size))

    def load(path):
        return cv2.imread(path)[5:]

    loader = torchdali.DataLoader(
        Counting(photos, load), 2, num_workers=workers, device="cpu", trace_arrays=True
    )
    stock = torch.utils.data.DataLoader(Counting(photos, load), 2, num_workers=workers)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        report = assert_same_loaders(loader, stock, "cpu", may_force=True, epochs=2)
    (warning,) = [str(each.message) for each in caught if "torchdali" in str(each.message)]
    assert "turned trace_arrays off" in warning
    assert report.accelerated == 0
    assert any("trace_arrays" in reason and ".jpg" in reason for reason in report.reasons)


@pytest.mark.parametrize("load", [cv2.imread, lambda path: np.asarray(open_rgb(path)) / 2])
def test_it_is_suggested_where_it_would_help(load, photos):
    loader = torchdali.DataLoader(Files(photos, load), 3, device="cpu")
    with pytest.warns(UserWarning, match="trace_arrays=True"):
        assert_same_tree(list(loader), list(torch.utils.data.DataLoader(loader.dataset, 3)))
    assert "trace_arrays=True" in loader.report().reasons[0]


def test_a_scope_lets_tensors_out_but_no_array_stand_in(photos, device):
    def load(path):
        with array_scope():
            array = np.array(open_rgb(path))
            tensor = confine({"pixels": [torch.from_numpy(array / 2)]})["pixels"][0]
        assert type(np.array(Image.new("RGB", (20, 20)))) is np.ndarray
        return tensor

    compare(Files(photos, load), device, trace_arrays=False)

    def escape(path):
        with array_scope():
            (array,) = confine({"pixels": (np.array(open_rgb(path)) / 2,)})["pixels"]
        assert type(array) is np.ndarray
        return array

    compare(Files(photos, escape), may_force=True, trace_arrays=False)


def test_a_mosaic_on_the_cpu_warns_that_it_may_be_slower(folder):
    def load(path):
        canvas = np.zeros((16, 32, 3), np.uint8)
        for left in 0, 16:
            canvas[:, left : left + 16] = cv2.resize(cv2.imread(path), (16, 16))
        return torch.from_numpy(canvas)

    loader = torchdali.DataLoader(Files(folder, load), 4, device="cpu", trace_arrays=True)
    with pytest.warns(UserWarning, match="mosaic anew.*trace_arrays=False"):
        next(iter(loader))
