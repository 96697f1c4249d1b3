"""Augmentation on the compiled route, with the loader's other features."""

import random
from unittest import mock

import pytest
import torch
import torchvision.transforms as v1
from PIL import ImageEnhance, ImageOps
from support.cases.augmentations import MEAN, STD, TIMM
from support.oracles.loading import assert_same_batches
from support.writers.images import assert_identical, write_folder
from torchvision import models
from torchvision.datasets import ImageFolder
from torchvision.transforms import _functional_tensor, v2

import torchdali
from torchdali import DataLoader
from torchdali._loader.compile.checking import probe
from torchdali._loader.compile.torchvision import colours

pytestmark = pytest.mark.filterwarnings("ignore:torchdali")


def recipe(*steps):
    """torchvision's reference recipe for ImageNet, with these steps for its policy."""
    floats = v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)
    return v2.Compose([v2.RandomResizedCrop(24), *steps, *floats, v2.RandomErasing(0.4)])


RECIPE = recipe(v2.RandAugment())


def compiled(folder, transform=RECIPE, batch_size=8, **options):
    torch.manual_seed(0)
    options = {"route": "compiled", "device": "cpu", **options}
    return DataLoader(ImageFolder(folder, transform), batch_size, shuffle=True, **options)


def images_of(loader):
    return torch.cat([images for images, _ in loader])


@pytest.mark.parametrize(
    "transform", [RECIPE, models.ResNet18_Weights.DEFAULT.transforms(crop_size=20, resize_size=24)]
)
def test_the_default_route_stays_traced_and_suggests_the_other(transform, folder):
    loader = compiled(folder, transform, route="auto")
    ours = list(loader)
    torch.manual_seed(0)
    assert_same_batches(ours, torch.utils.data.DataLoader(loader.dataset, 8, shuffle=True))
    report = loader.report()
    assert report.route == "traced" and "route='compiled' is faster" in report.notes[0]
    assert torchdali.verify(compiled(folder, transform), 1).route == "compiled"


def test_draws_follow_the_seed_and_the_position_alone(folder, device):
    expected = images_of(loader := compiled(folder))
    assert not torch.equal(images_of(loader), expected)
    for options in {"batch_size": 5, "num_workers": 2}, {"route": "auto", "cache": "ram"}:
        loader = compiled(folder, device=device, **options)
        assert_identical(images_of(loader), expected)
        assert loader.report().route == "compiled"


def test_it_resumes_exactly(folder):
    batches = iter(loader := compiled(folder))
    next(batches)
    state, rest = loader.state_dict(), images_of(batches)
    (resumed := compiled(folder)).load_state_dict(state)
    assert_identical(images_of(resumed), rest)


def test_compiling_draws_nothing(folder):
    loader = compiled(folder, recipe(v1.RandomOrder([v2.ColorJitter(0.3), v2.RandomInvert()])))
    before = torch.get_rng_state(), random.getstate()
    assert loader.report().route == "compiled"
    assert torch.equal(torch.get_rng_state(), before[0]) and random.getstate() == before[1]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_erased_and_other_images_are_cast_alike(dtype, folder, device):
    options = {"dtype": dtype, "memory_format": torch.channels_last, "device": device}
    assert_identical(images_of(compiled(folder, **options)), images_of(compiled(folder)).to(dtype))


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_it_verifies_around_a_bad_file(on_error, tmp_path, device):
    (write_folder(tmp_path, 9) / "class1" / "bad.jpg").write_bytes(b"no image")
    result = torchdali.verify(compiled(tmp_path, on_error=on_error, device=device))
    assert result and (result.route, result.batches) == ("compiled", 2), result


def test_timm_verifies_in_workers(folder, device):
    transform = pytest.importorskip("timm.data").create_transform(24, **TIMM["DeiT"])
    result = torchdali.verify(compiled(folder, transform, num_workers=1, device=device))
    assert result and result.route == "compiled", result


def test_verify_sees_other_pixels(folder, monkeypatch):
    monkeypatch.setattr(probe, "_probe", lambda *_: None)
    monkeypatch.setitem(colours._SOMETIMES, "RandomInvert", (colours.grey, None))
    assert not torchdali.verify(compiled(folder, recipe(v2.RandomInvert())), 1)


def test_the_probe_refuses_a_library_that_gives_other_pixels(folder, monkeypatch):
    monkeypatch.setitem(colours._SOMETIMES, "RandomInvert", (colours.grey, None))
    with pytest.raises(ValueError, match="RandomInvert gives other pixels on a probe image"):
        iter(compiled(folder, recipe(v2.RandomInvert(0.01))))


def test_the_blur_is_reported_as_inexact(folder):
    blur = v2.GaussianBlur(9)
    loader = compiled(folder, recipe(blur, v2.RandomEqualize(1)))
    assert len(images_of(loader)) == 23
    assert loader.report().inexact == {"torchvision's gaussian_blur": 23}
    assert torchdali.verify(loader) and tuple(blur.kernel_size) == (9, 9)
    loader.exact = True
    with pytest.raises(ValueError, match="exact=True leaves torchvision's gaussian_blur"):
        iter(loader)


def test_a_preview(folder, tmp_path):
    torchdali.preview(compiled(folder), tmp_path / "sheet.png", count=4)
    assert torchdali.decode_images([tmp_path / "sheet.png"], "cpu")[0].shape == (54, 54, 3)


def passing_on(owner, name):
    original = getattr(owner, name)
    return mock.patch.object(owner, name, lambda *args, **kwargs: original(*args, **kwargs))


def assert_refused(folder, transform, reason):
    with pytest.raises(ValueError, match=reason):
        iter(compiled(folder, transform))


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (v1.autoaugment, "_apply_op"),
        (v1.RandAugment, "_augmentation_space"),
        (ImageOps, "solarize"),
        (ImageEnhance.Sharpness, "__init__"),
        (_functional_tensor, "gaussian_blur"),
        (_functional_tensor, "erase"),
        (random, "choices"),
    ],
)
def test_a_patch_counts(owner, name, folder):
    choice = v1.RandomChoice([v1.RandAugment(), v1.GaussianBlur(3)])
    transform = v1.Compose([choice, v1.CenterCrop(9), v1.ToTensor(), v1.RandomErasing()])
    with passing_on(owner, name):
        assert_refused(folder, transform, f"{name} is replaced")


def test_subclasses_and_hooks_count_inside_containers(folder):
    class Milder(v2.ColorJitter):
        pass

    hooked = v2.RandomInvert()
    hooked.register_forward_hook(lambda *_: None)
    assert_refused(folder, recipe(v2.RandomApply([Milder()])), "Milder is not one that is compiled")
    assert_refused(folder, recipe(v2.RandomOrder([hooked])), "RandomInvert has hooks")


def test_magnitudes_of_the_users_count(folder):
    policy = v2.RandAugment()
    policy._AUGMENTATION_SPACE = {"Rotate": (lambda bins, *_: torch.rand(bins), True)}
    assert_refused(folder, recipe(policy), "a transform's function <lambda> is replaced")


def test_patches_to_timm_count(folder):
    data = pytest.importorskip("timm.data")
    transform = data.create_transform(24, **TIMM["DeiT"])
    with passing_on(data.auto_augment, "_randomly_negate"):
        assert_refused(folder, transform, "auto_augment._randomly_negate is replaced")
    with passing_on(data.random_erasing, "_get_pixels"):
        assert_refused(folder, transform, "random_erasing._get_pixels is replaced")
    transform.transforms[2].ops[0].aug_fn = lambda image, **_: image
    assert_refused(folder, transform, "<lambda> is replaced")


def test_the_new_datasets_compile_it_by_default(folder):
    files = sorted(map(str, folder.rglob("*.jpg")))
    dataset = torchdali.datasets.ImageFiles(files, range(len(files)), transform=RECIPE)
    result = torchdali.verify(DataLoader(dataset, 8, device="cpu"), 1)
    assert result and result.route == "compiled", result
