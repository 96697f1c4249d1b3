"""The short cuts through RandAugment and its kin."""

from unittest import mock

import pytest
import torch
import torchvision.transforms as v1
from PIL import Image, ImageOps
from support.oracles.tracing import assert_traces_exactly
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2
from torchvision.transforms.v2.functional import _geometry, _utils

from torchdali._tracing.hooks import patching
from torchdali._tracing.hooks.torchvision import policies

pytestmark = pytest.mark.filterwarnings("ignore:torchdali")
VERSIONS = pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])


class WithInfo:
    """The label tells whether the image has kept its file's metadata."""

    def __init__(self, policy):
        self.chain = v1.Compose([v1.Resize((20, 24)), policy])

    def __call__(self, image):
        image = self.chain(image)
        return v1.functional.pil_to_tensor(image), len(image.info)


def dataset_of(folder, policy):
    return ImageFolder(folder, WithInfo(policy))


@VERSIONS
def test_remembered_steps_give_the_same_batches(version, folder):
    policies._steps.clear()
    for options in {}, {"fill": 90}, {"interpolation": v1.InterpolationMode.BILINEAR}:
        assert_traces_exactly(dataset_of(folder, version.RandAugment(3, **options)), "cpu")
    assert len(policies._steps) > 30 and all(policies._steps.values())
    assert not patching.passes_anything_on()


def flipped(image, *_, **__):
    return image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)


def always_last(count, size=(), **_):
    return torch.full(size, count - 1)


PATCHES = {
    "solarize": lambda: mock.patch.object(ImageOps, "solarize", flipped),
    "transform": lambda: mock.patch.object(Image.Image, "transform", flipped),
    "matrix": lambda: mock.patch.object(
        _geometry, "_get_inverse_affine_matrix", lambda *_: [1, 0, 5, 0, 1, 0]
    ),
    "kernel": lambda: mock.patch.dict(
        _utils._KERNEL_REGISTRY[v2.functional.affine], {Image.Image: flipped}
    ),
    "randint": lambda: mock.patch.object(torch, "randint", always_last),
}


@VERSIONS
@pytest.mark.parametrize("name", PATCHES)
def test_a_later_patch_is_not_passed_over(name, version, folder):
    dataset = dataset_of(folder, version.RandAugment(4))
    assert_traces_exactly(dataset, "cpu", route="traced")
    with PATCHES[name]():
        assert_traces_exactly(dataset, "cpu", may_force=True)
