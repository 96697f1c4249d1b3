"""albumentations gives the stock loader's batches under `trace_arrays`, deferred or not."""

import inspect
import os
import warnings

import pytest

pytest.importorskip("cv2")

import cv2
import numpy as np
import torch
from support.oracles.tracing import Files, assert_same_loaders
from support.writers.images import write_folder

import torchdali

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
A = pytest.importorskip("albumentations")

pytestmark = pytest.mark.filterwarnings("ignore:torchdali")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("photos"), 4, [(96, 80), (70, 90)])


def compare(photos, make_steps, device, may_force=False, targets=None, options=None, **arguments):
    """Each loader gets a chain of its own, since a chain owns its generators."""

    def dataset():
        chain = A.Compose([*make_steps(), A.ToTensorV2()], seed=3, **(options or {}))

        def load(path):
            image = cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB)
            return chain(image=image, **(targets(image.shape[:2]) if targets else {}))

        return Files(photos, load, repeats=1 if may_force else 3)

    arguments = {"batch_size": None, **arguments}
    loader = torchdali.DataLoader(
        dataset(), device=device, trace_arrays=True, exact=may_force, **arguments
    )
    stock = torch.utils.data.DataLoader(dataset(), **arguments)
    report = assert_same_loaders(loader, stock, device, may_force)
    assert not any("turned off" in reason for reason in report.reasons)
    assert may_force or report.accelerated == report.images > 0


def classification():
    yield A.RandomResizedCrop((32, 32))
    yield A.HorizontalFlip()
    yield A.RandomBrightnessContrast()
    yield A.Normalize()


def heavier():
    yield A.SmallestMaxSize(60)
    yield A.PadIfNeeded(70, 70, fill=(1, 2, 3))
    yield A.CoarseDropout(num_holes_range=(1, 3))
    yield A.Affine((0.8, 1.2), rotate=(-20, 20), border_mode=cv2.BORDER_REFLECT_101)
    yield A.RandomCrop(64, 64)
    yield A.HueSaturationValue()
    yield A.OneOf([A.RandomGamma(), A.RGBShift(), A.ChannelDropout(), A.ToGray(), A.Solarize()])
    yield A.OneOf([A.Blur(), A.MedianBlur(5), A.RandomRotate90(), A.Transpose()])
    yield A.CoarseDropout(fill=(9, 8, 7))
    yield A.Normalize()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_classification_chain(workers, photos, device):
    compare(photos, classification, device, batch_size=4, num_workers=workers)


def test_a_heavier_chain_with_masks_and_boxes(photos, device):
    def targets(size):
        mask = np.zeros(size, np.uint8)
        mask[10:40, 20:50] = 2
        return {"mask": mask, "bboxes": np.array([[20, 10, 50, 40]], np.float32)}

    options = {"bbox_params": A.BboxParams("pascal_voc")}
    compare(photos, heavier, device, targets=targets, options=options)


def test_a_chain_on_floats(photos, device):
    def steps():
        return [A.RandomCrop(48, 48), A.ToFloat(), A.RandomBrightnessContrast(p=1)]

    compare(photos, steps, device)


def _needs_no_arguments(kind):
    if not (inspect.isclass(kind) and issubclass(kind, (A.ImageOnlyTransform, A.DualTransform))):
        return False
    if "3D" in kind.__name__ or kind.__module__.startswith("albumentations.core"):
        return False
    parameters = inspect.signature(kind).parameters.values()
    return all(each.default is not each.empty for each in parameters)


# These need more than an image.
_LEFT_OUT = {
    *("FDA", "HistogramMatching", "PixelDistributionAdaptation", "MaskDropout", "Mosaic"),
    *("OverlayElements", "BBoxSafeRandomCrop", "CubicSymmetry", "RandomCropNearBBox"),
}
_ARGUMENTS = {
    "Crop": {"x_max": 40, "y_max": 30},
    "CropAndPad": {"px": (-5, 5)},
    "LongestMaxSize": {"max_size": 50},
    "SmallestMaxSize": {"max_size": 50},
    "PadIfNeeded": {"min_height": 100, "min_width": 100},
}
TRANSFORMS = sorted(
    name for name, kind in vars(A).items() if _needs_no_arguments(kind) and name not in _LEFT_OUT
)


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.slow
def test_each_transform_gives_equal_batches(name, photos):
    def steps():
        return [getattr(A, name)(p=1, **_ARGUMENTS.get(name, {}))]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compare(photos, steps, "cpu", may_force=True)
