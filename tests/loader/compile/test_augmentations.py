"""Given the engine's draws, the libraries' own code makes the engine's pixels."""

import pytest
import torch
import torchvision.transforms as v1
from support.cases.augmentations import MEAN, STD, STEPS, TIMM
from support.programs.chains import run_compiled
from support.writers.images import assert_identical, picture
from torchvision import models, tv_tensors
from torchvision.transforms import v2

from torchdali._loader.compile.checking.draws import Draws
from torchdali._loader.compile.checking.replay import replay
from torchdali._loader.compile.refusal import NotCompilable

SIZES = (37, 29), (41, 41), (33, 58), (47, 39)
PICTURES = [picture(*size, seed) for seed, size in enumerate(SIZES)]
TO_FLOATS = v2.ToDtype(torch.float32, scale=True)
# What comes before the step and after it.
MEDIA = {
    "v1 Pillow": (v1, [], [v1.PILToTensor()]),
    "v1 bytes": (v1, [v1.PILToTensor()], []),
    "v1 floats": (v1, [v1.ToTensor()], [v1.Normalize(MEAN, STD)]),
    "v2 Pillow": (v2, [], [v2.ToImage()]),
    "v2 bytes": (v2, [v2.ToImage()], []),
    "v2 floats": (v2, [v2.ToImage(), TO_FLOATS], [v2.Normalize(MEAN, STD)]),
}
REFUSED_BY_V1 = {
    "v1 Pillow": ("Erasing", "erasing"),
    "v1 floats": ("Augment", "Posterize", "Equalize"),
}


def assert_replays(transform, device, pictures=PICTURES, repeats=2):
    images = pictures * repeats
    ours, inexact = run_compiled(transform, images, device, seed=7)
    theirs = torch.stack([replay(transform, image, Draws(7, n)) for n, image in enumerate(images)])
    if not inexact:
        return assert_identical(ours, theirs)
    errors = (ours.float() - theirs.float()).abs()
    assert ours.dtype == theirs.dtype and (errors > 1e-4).float().mean() < 1e-3


@pytest.mark.parametrize("medium", MEDIA)
@pytest.mark.parametrize("name", STEPS)
def test_torchvision(name, medium, device):
    version, before, after = MEDIA[medium]
    step = STEPS[name](version, "floats" in medium)
    transform = version.Compose([*before, step, version.CenterCrop((33, 35)), *after])
    if any(word in name for word in REFUSED_BY_V1.get(medium, ())):
        with pytest.raises(NotCompilable, match="v1 "):
            run_compiled(transform, PICTURES)
    else:
        assert_replays(transform, device, repeats=10 if "Augment" in name else 2)


@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("policy", ["RandAugment", "TrivialAugmentWide", "AutoAugment"])
def test_a_policy_on_images_of_a_known_size(policy, version, device):
    steps = version.RandomResizedCrop(24), getattr(version, policy)(), version.PILToTensor()
    assert_replays(version.Compose(steps), device, repeats=10)


@pytest.mark.parametrize("magnitude", [6, 15, 30])
def test_translations_that_are_whole_numbers_but_for_rounding(magnitude, device):
    policy = v2.RandAugment(1, magnitude)
    shifts = {name: own for name, own in policy._AUGMENTATION_SPACE.items() if "Translate" in name}
    policy._AUGMENTATION_SPACE = shifts
    transform = v2.Compose([policy, v2.Resize((9, 9)), v2.ToImage()])
    assert_replays(transform, device, [picture(331, 20), picture(20, 993)], repeats=4)


ERASE = v2.RandomErasing(0.5, value="random")
# Only some of their images need floats, or the order of conversions and steps is unusual.
MIXTURES = {
    "erasing last": [TO_FLOATS, v2.Normalize(MEAN, STD), ERASE],
    "erasing first": [TO_FLOATS, ERASE, v2.RandomHorizontalFlip(), v2.Normalize(MEAN, STD)],
    "erasing halves": [v2.ToDtype(torch.float16, scale=True), ERASE],
    "back to bytes": [TO_FLOATS, ERASE, v2.ToDtype(torch.uint8, True), v2.RandomInvert()],
    "to doubles": [TO_FLOATS, v2.RandomInvert(), v2.ToDtype(torch.float64)],
    "normalized at times": [TO_FLOATS, v2.RandomApply([v2.Normalize(MEAN, STD)]), v2.Pad(2)],
    "contrast in any layout": [
        TO_FLOATS,
        v2.RandomChoice([v2.Identity(), v2.RandomEqualize(), v2.CenterCrop((24, 23))]),
        v2.Resize((21, 21)),
        v2.ColorJitter(contrast=0.5),
    ],
    "a fill for each type": [v2.RandomRotation(40, fill={tv_tensors.Image: 200, "others": 9})],
}


@pytest.mark.parametrize("name", MIXTURES)
def test_conversions_among_the_steps(name, device):
    transform = v2.Compose([v2.CenterCrop(25), v2.ToImage(), *MIXTURES[name]])
    assert_replays(transform, device, repeats=4)


@pytest.mark.parametrize("before", [[], [v1.PILToTensor()], [v1.ToTensor()]], ids=len)
@pytest.mark.parametrize(
    "preset",
    [
        models.ResNet50_Weights.DEFAULT.transforms(crop_size=30, resize_size=35),
        models.Swin_T_Weights.DEFAULT.transforms(crop_size=40, resize_size=31),
        models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms(resize_size=20),
        models.detection.SSD300_VGG16_Weights.DEFAULT.transforms(),
    ],
    ids=["ResNet", "Swin", "FCN", "SSD"],
)
def test_the_transforms_of_weights(preset, before, device):
    transform = v1.Compose([*before, preset])
    ours, inexact = run_compiled(transform, PICTURES[:1], device)
    assert not inexact
    assert_identical(ours[0], replay(transform, PICTURES[0], Draws(0, 0)))


@pytest.mark.parametrize("name", TIMM)
def test_timm(name, device):
    create_transform = pytest.importorskip("timm.data").create_transform
    transform = create_transform(**{"input_size": 32, **TIMM[name]})
    assert_replays(transform, device, repeats=12 if "auto_augment" in TIMM[name] else 3)


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([v2.AugMix()], "AugMix is not one that is compiled"),
        ([v1.Grayscale()], "Grayscale: .* pass num_output_channels=3"),
        ([v1.RandomApply([v1.ToTensor()])], "RandomApply: its branches give images of different"),
        ([v1.RandomChoice([v1.Pad(1)], [0])], "RandomChoice: too few of the weights"),
        ([v1.RandomRotation(9, fill=300)], "RandomRotation: the fill 300 is not"),
        ([v1.RandomRotation(9, v1.InterpolationMode.BOX)], "cannot warp with the box filter"),
        ([v2.ToImage(), v1.ColorJitter(1)], "ColorJitter: .* put ToPureTensor"),
        ([v2.ToImage(), v2.ToDtype(torch.half), v2.ColorJitter(1)], "it gets torch.float16"),
        ([v1.ToTensor(), v1.RandomSolarize(128)], "the threshold 128.0 lies outside"),
    ],
)
def test_a_refusal_names_its_cause(steps, reason):
    with pytest.raises(NotCompilable, match=reason):
        run_compiled(v1.Compose(steps), PICTURES)


def test_a_mirror_that_torch_refuses_is_an_error():
    transform = v1.Compose([v1.ToTensor(), v1.Pad(29, padding_mode="reflect")])
    with pytest.raises(ValueError, match=r"a picture.*reflect padding cannot be larger"):
        run_compiled(transform, PICTURES[:1])
