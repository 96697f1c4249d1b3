"""Transforms that the compiled route takes on request."""

import torch
from torchvision.transforms import AutoAugmentPolicy, InterpolationMode

BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _white(floats):
    return 1.0 if floats else 255


# Each takes torchvision's v1 or v2, and whether the images are floats.
STEPS = {
    "ColorJitter": lambda t, floats: t.ColorJitter(0.4, 0.5, (0.2, 1.9), 0.3),
    "part of ColorJitter": lambda t, floats: t.ColorJitter(contrast=0.9, hue=(0.1, 0.2)),
    "RandomGrayscale": lambda t, floats: t.RandomGrayscale(0.4),
    "Grayscale": lambda t, floats: t.Grayscale(3),
    "GaussianBlur": lambda t, floats: t.GaussianBlur((3, 7), (0.1, 2.0)),
    "RandomSolarize": lambda t, floats: t.RandomSolarize(0.4 * _white(floats), 0.7),
    "RandomPosterize": lambda t, floats: t.RandomPosterize(3),
    "RandomInvert": lambda t, floats: t.RandomInvert(),
    "RandomEqualize": lambda t, floats: t.RandomEqualize(),
    "RandomAutocontrast": lambda t, floats: t.RandomAutocontrast(),
    "RandomAdjustSharpness": lambda t, floats: t.RandomAdjustSharpness(2),
    "RandomRotation": lambda t, floats: t.RandomRotation(170),
    "expanding rotation": lambda t, floats: t.RandomRotation((-20, 400), BILINEAR, True, fill=1),
    "rotation off centre": lambda t, floats: t.RandomRotation(50, center=(5, 9), fill=(1, 0, 1)),
    "right angle": lambda t, floats: t.RandomRotation((90, 90), expand=True),
    "RandomAffine": lambda t, floats: t.RandomAffine(30, (0.2, 0.1), (0.7, 1.3), (-9, 9, -5, 20)),
    "smooth affine": lambda t, floats: t.RandomAffine(9, None, None, 9, BILINEAR, 1, (3, 30)),
    "translation": lambda t, floats: t.RandomAffine(0, (0.3, 0.3)),
    "far translation": lambda t, floats: t.RandomAffine(0, (1, 1), None, None, BILINEAR, (1, 0, 1)),
    "RandomPerspective": lambda t, floats: t.RandomPerspective(0.6, 0.8, fill=1),
    "RandomErasing": lambda t, floats: t.RandomErasing(0.7, value=(1, 0, 0.5)),
    "erasing with noise": lambda t, floats: t.RandomErasing(0.7, (0.3, 0.9), value="random"),
    "RandAugment": lambda t, floats: t.RandAugment(),
    "smooth RandAugment": lambda t, floats: t.RandAugment(3, 7, 11, BILINEAR, fill=1),
    "TrivialAugmentWide": lambda t, floats: t.TrivialAugmentWide(),
    "AutoAugment": lambda t, floats: t.AutoAugment(),
    "AutoAugment for SVHN": lambda t, floats: t.AutoAugment(AutoAugmentPolicy.SVHN, BILINEAR),
    "RandomApply": lambda t, floats: t.RandomApply([t.CenterCrop(25), t.ColorJitter(0.5)], 0.3),
    "RandomChoice": lambda t, floats: t.RandomChoice(
        [t.RandomInvert(1), t.RandomCrop(20), t.RandomRotation(40)], [1, 2, 5]
    ),
    "RandomOrder": lambda t, floats: t.RandomOrder(
        [t.RandomInvert(1), t.ColorJitter((0.5, 0.5)), t.Pad((9, 2), fill=1), t.CenterCrop(30)]
    ),
    "Sequential": lambda t, floats: torch.nn.Sequential(
        t.RandomApply(torch.nn.ModuleList([t.RandomVerticalFlip()])), t.ColorJitter(0, 0.5)
    ),
    "RandomResizedCrop": lambda t, floats: t.Compose(
        [t.RandomResizedCrop((31, 23)), t.RandomHorizontalFlip(), t.ColorJitter(0, 0.5)]
    ),
    "Resize": lambda t, floats: t.Resize(21, BICUBIC, max_size=25),
    "RandomCrop": lambda t, floats: t.RandomCrop(45, (1, 2, 3, 4), True, padding_mode="reflect"),
}

# The arguments of timm's create_transform.
TIMM = {
    "evaluation": {},
    "squash": {"crop_mode": "squash", "interpolation": "bicubic", "crop_border_pixels": 3},
    "border": {"crop_mode": "border"},
    "oblong": {"input_size": (3, 24, 40), "use_prefetcher": True},
    "training": {"is_training": True, "interpolation": "random", "vflip": 0.2},
    "no_aug": {"is_training": True, "no_aug": True},
    "DeiT": {
        "is_training": True,
        "auto_augment": "rand-m9-mstd0.5-inc1",
        "interpolation": "bicubic",
        "re_prob": 0.5,
        "re_mode": "pixel",
    },
    "any magnitude": {
        "is_training": True,
        "auto_augment": "rand-m20-n3-mstd101-mmax20-p0.9",
        "interpolation": "random",
        "re_prob": 0.9,
        "re_mode": "rand",
        "re_count": 3,
    },
    "weighted": {"is_training": True, "auto_augment": "rand-m7-n3-t3aw", "re_prob": 0.5},
    "v0": {"is_training": True, "auto_augment": "v0", "interpolation": "nearest"},
    "original": {"is_training": True, "auto_augment": "original-mstd0.5"},
    "3a": {"is_training": True, "auto_augment": "3a", "color_jitter_prob": 0.5},
    "grey and blur": {"is_training": True, "grayscale_prob": 0.3, "gaussian_blur_prob": 0.5},
    "rkrc": {"is_training": True, "train_crop_mode": "rkrc"},
    "rkrr": {"is_training": True, "train_crop_mode": "rkrr", "interpolation": "random"},
}
