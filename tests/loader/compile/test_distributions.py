"""The engine's draws against those that the libraries make with their own generators."""

import random

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from support.cases.augmentations import STEPS, TIMM
from support.programs.chains import run_compiled
from support.writers.images import picture
from torchvision.transforms import v2

stats = pytest.importorskip("scipy.stats")

PICTURE = picture(21, 17)
COUNT = 400
# Each test compares nine features. With seeded draws, chance cannot fail it later.
LEAST_P_VALUE = 1e-4


def features(images):
    """Projections that follow colours and places, and the spread, which follows contrast."""
    values = images.double().flatten(1)
    across, down = (
        torch.linspace(-1, 1, side, dtype=torch.float64) for side in images.shape[:1:-1]
    )
    ramps = across.expand(images.shape[1:]), down[:, None].expand(images.shape[1:])
    noise = torch.randn(3, values.shape[1], generator=torch.Generator().manual_seed(0)).double()
    weights = torch.cat([torch.stack(ramps).flatten(1), noise, torch.ones_like(noise[:1])])
    steps = images.double().diff().abs().flatten(1)
    found = *(values @ weights.T).T, values.std(1), steps.mean(1), values.amax(1)
    return torch.stack(found).round(decimals=2).numpy()


def least_p_value(ours, theirs):
    torch.manual_seed(0), random.seed(0), np.random.seed(0)
    expected = torch.stack([theirs(PICTURE) for _ in range(COUNT)])
    found = run_compiled(ours, [PICTURE] * 2 * COUNT)[0]
    pairs = zip(features(found), features(expected), strict=True)
    return min(stats.ks_2samp(*pair, method="asymp").pvalue for pair in pairs)


def around(version, step):
    return version.Compose([step, version.CenterCrop((17, 21)), version.PILToTensor()])


# Between them, these make every kind of draw that either version makes.
@pytest.mark.parametrize(
    ("name", "version"),
    [
        *((name, v1) for name in ("ColorJitter", "RandomAffine", "RandomOrder", "RandAugment")),
        *((name, v2) for name in ("RandomPerspective", "RandomApply", "RandomOrder")),
        *(("AutoAugment", v1), ("AutoAugment", v2), ("TrivialAugmentWide", v2)),
    ],
)
def test_torchvision(name, version):
    transform = around(version, STEPS[name](version, False))
    assert least_p_value(transform, transform) > LEAST_P_VALUE


@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
def test_a_weighted_choice_of_erasures(version):
    erasures = [version.RandomErasing(1, value=value) for value in (0, 1, "random")]
    transform = v1.Compose([v1.ToTensor(), version.RandomChoice(erasures, [1, 2, 5])])
    assert least_p_value(transform, transform) > LEAST_P_VALUE


@pytest.mark.parametrize("name", ["DeiT", "weighted", "rkrr"])
def test_timm(name):
    transform = pytest.importorskip("timm.data").create_transform(16, **TIMM[name])
    assert least_p_value(transform, transform) > LEAST_P_VALUE


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (v1.RandAugment(2, 9), v1.RandAugment(2, 15)),
        (v1.RandomRotation(30), v1.RandomRotation(50)),
        (v1.RandomGrayscale(0.4), v1.RandomGrayscale(0.6)),
    ],
)
def test_the_comparison_sees_another_distribution(ours, theirs):
    assert least_p_value(around(v1, ours), around(v1, theirs)) < LEAST_P_VALUE


def test_the_noise_is_standard_normal_and_independent(device):
    erase = v2.RandomErasing(1, (0.9, 0.9), (1, 1), "random")
    transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32), erase])
    white = picture(200, 200).point(lambda _: 255)
    images = run_compiled(transform, [white] * 2, device)[0]
    assert torch.equal(images, run_compiled(transform, [white] * 2)[0])
    first, second = (image[image != 255].view(3, 190, 190) for image in images)
    assert stats.kstest(first.flatten(), "norm").pvalue > 0.001
    shifted = second, *(first.roll(1, axis) for axis in range(3))
    assert all(abs((first * other).mean()) < 4 / first.numel() ** 0.5 for other in shifted)
