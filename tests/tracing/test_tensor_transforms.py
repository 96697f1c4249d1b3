"""torchvision's transforms on tensors need no pixels, and give the stock loader's batches."""

import random

import pytest
import torch
import torchvision.transforms as v1
from support.oracles.tracing import Files, assert_traces_exactly, open_rgb, seed_everything
from support.writers.images import encode, picture
from torch.nn.functional import interpolate
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2.functional import _color

from torchdali import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:torchdali leaves", "ignore:.*deprecated")

BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for number, size in enumerate([(97, 61), (50, 75), (64, 64), (121, 90)]):
        (root / f"{number}.jpg").write_bytes(encode(picture(*size, seed=number)))
    return root


@pytest.fixture(autouse=True)
def one_thread():
    """As in a worker. test_torch_rules.py has the cases with more."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def with_strides(result):
    """Collating hides a sample's strides."""
    images = result if isinstance(result, tuple) else (result,)
    return images, [image.stride() for image in images]


# Between them they have both dtypes, both layouts, both classes, a view, a batch, and grey.
BYTES = [
    lambda path: decode_image(path),
    lambda path: v2.ToImage()(open_rgb(path)),
    lambda path: decode_image(path).contiguous()[:, 3:-2, 5:],
    lambda path: v1.PILToTensor()(open_rgb(path).convert("L")),
    lambda path: torch.stack([decode_image(path), 255 - decode_image(path)]),
]
FLOATS = [
    lambda path: v1.ToTensor()(open_rgb(path)),
    lambda path: v2.ToDtype(torch.float32, scale=True)(v2.ToImage()(open_rgb(path))),
    lambda path: v1.ToTensor()(open_rgb(path).convert("L")),
]


def _transforms(library):
    yield library.Resize(40)
    yield library.Resize((70, 99), BICUBIC)
    yield library.Resize(30, max_size=35, antialias=False)
    yield library.Resize((33, 150), InterpolationMode.NEAREST_EXACT)
    yield library.RandomResizedCrop(32)
    yield library.CenterCrop(80)
    yield library.RandomCrop(60, padding=9, pad_if_needed=True, padding_mode="reflect")
    yield library.Pad((1, 2, 3, 4), fill=1)
    yield library.Pad(5, padding_mode="edge")
    yield library.Pad((7, 0), padding_mode="symmetric")
    yield library.Compose([library.Resize(40), library.TenCrop(30)])
    yield library.Compose([library.Resize(40), library.RandomVerticalFlip(1)])
    yield library.ColorJitter(0.4, 0.4, 0.4, 0.1)
    yield library.Compose([library.Grayscale(3), library.ColorJitter(0.4, 0.4, 0.4, 0.1)])
    yield library.Grayscale()
    yield library.RandomAutocontrast(1)
    yield library.RandomInvert(1)
    yield library.RandomSolarize(0.5, 1)
    yield library.RandomRotation(40, expand=True)
    yield library.RandomAffine(20, (0.1, 0.2), (0.8, 1.3), 9, BILINEAR, fill=1)
    yield library.RandomPerspective(p=1)
    yield library.Compose([library.Resize(40), library.RandomErasing(1)])


def _byte_transforms(library):
    yield library.RandAugment(6)
    yield library.RandAugment(6, interpolation=BILINEAR, fill=128)
    yield library.TrivialAugmentWide()
    yield library.AutoAugment()
    yield library.RandomAdjustSharpness(2, 1)
    yield lambda image: library.functional.adjust_gamma(image, 1.7, 0.9)
    yield lambda image: library.functional.adjust_brightness(image, 2)


ON_BOTH = [*_transforms(v1), *_transforms(v2)]
ON_BOTH += [v2.RandomChannelPermutation(), v2.RandomEqualize(1), v2.RandomPosterize(3, 1)]
ON_BOTH += [v2.RandomZoomOut(p=1), v2.ScaleJitter((64, 64)), v2.RandomShortestSize([40, 50], 60)]
ON_BYTES = [*_byte_transforms(v1), *_byte_transforms(v2)]


def name_of(transform):
    return ("v2." if ".v2" in type(transform).__module__ else "") + type(transform).__name__


@pytest.mark.parametrize(
    ("transform", "starts"),
    [pytest.param(each, BYTES + FLOATS, id=name_of(each)) for each in ON_BOTH]
    + [pytest.param(each, BYTES, id=name_of(each)) for each in ON_BYTES],
)
def test_a_transform_stays_deferred(transform, starts, photos, device):
    def load(path):
        return [with_strides(transform(start(path))) for start in starts]

    dataset = Files(photos, load)
    dataset.paths = dataset.paths[:2]
    assert_traces_exactly(dataset, device, collate_fn=list)


def test_a_forced_chain_replays_to_the_same_values(photos):
    def load(path):
        draws = random.Random(random.random())
        image = draws.choice([*BYTES[:3], *FLOATS[:2]])(path)
        for transform in draws.sample(ON_BOTH, 3):
            image = transform(image)
            image = image[3] if isinstance(image, tuple) else image
        return image.tolist()

    assert_traces_exactly(Files(photos, load, repeats=6), "cpu", may_force=True, collate_fn=list)


RECIPES = {
    "bytes first": [
        *(v2.RandomResizedCrop(48), v2.RandomHorizontalFlip()),
        *(v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)),
    ],
    "floats first": [
        *(v2.ToDtype(torch.float32, scale=True), v2.RandomResizedCrop(48)),
        *(v2.RandomHorizontalFlip(), v2.ColorJitter(0.4, 0.4, 0.2, 0.1), v2.RandomGrayscale(0.5)),
        *(v2.Normalize(MEAN, STD), v2.RandomErasing(value="random")),
    ],
    "normalized first": [
        *(v1.ConvertImageDtype(torch.float32), v1.Normalize(MEAN, STD)),
        *(v1.Resize(50), v1.CenterCrop(48)),
    ],
    "back to bytes": [
        *(v2.ToDtype(torch.float32, scale=True), v2.Resize((48, 48), BICUBIC)),
        *(v2.ToDtype(torch.uint8, scale=True), v2.RandAugment()),
    ],
    "back to Pillow": [
        *(v1.ConvertImageDtype(torch.float32), v1.Resize((48, 48)), v1.ToPILImage()),
        *(v1.RandomRotation(9), v1.ToTensor()),
    ],
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_in_a_worker(name, photos, device):
    transform = v2.Compose(RECIPES[name])
    dataset = Files(photos, lambda path: transform(decode_image(path)), repeats=3)
    report = assert_traces_exactly(dataset, device, num_workers=1)
    assert report.accelerated == report.images == 12


@pytest.mark.parametrize("forces", [False, True])
@pytest.mark.parametrize("transform", [v1.AugMix(), v2.AugMix()], ids=name_of)
def test_augmix(transform, forces, photos, device):
    def load(path):
        images = [transform(start(path)) for start in BYTES[:4]]
        images.append(v1.PILToTensor()(transform(open_rgb(path))))
        return [image.tolist() if forces else with_strides(image) for image in images]

    dataset = Files(photos, load)
    dataset.paths = dataset.paths[:2]
    assert_traces_exactly(dataset, device, may_force=forces, collate_fn=list)


def resized_floats(path):
    return v2.Resize((20, 30))(v1.ToTensor()(open_rgb(path)))


ARITHMETIC = {
    "scaling": lambda x: (x * 2 - 1).clamp(-0.5, 0.9) / 3,
    "in place": lambda x: x.sub_(torch.tensor(MEAN).view(3, 1, 1)).div_(0.3).neg_(),
    "channels last": lambda x: 1 - x.permute(1, 2, 0) * torch.tensor(STD),
    "rounding": lambda x: (x * 255).round().byte(),
    "half": lambda x: x.half(),
    "through bfloat16": lambda x: x.bfloat16().float() + 1,
    "double": lambda x: x.double(),
    "views": lambda x: x[[2, 0, 1], 3:].flip(2).mT.contiguous(),
    "one plane": lambda x: x[1:2] + 1,
    "joined": lambda x: torch.cat([x, x * 2], 2),
    "padded": lambda x: torch.nn.functional.pad(x, (1, 2), value=0.3),
    "padded and resized": lambda x: v2.Resize(17)(v2.CenterCrop((25, 27))(x)),
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_after_a_resize_of_floats(name, photos, device):
    assert_traces_exactly(Files(photos, lambda p: ARITHMETIC[name](resized_floats(p))), device)

    def forced(path):
        return ARITHMETIC[name](resized_floats(path)).tolist()

    assert_traces_exactly(Files(photos, forced), "cpu", may_force=True, collate_fn=list)


def test_the_loaders_dtype_applies_to_floats(photos, device):
    dataset, options = Files(photos, resized_floats), {"memory_format": torch.channels_last}
    (batch,) = DataLoader(dataset, batch_size=4, device=device, dtype=torch.bfloat16, **options)
    assert batch.is_contiguous(**options)
    assert torch.equal(batch.cpu(), torch.stack([dataset[n] for n in range(4)]).bfloat16())


@pytest.mark.parametrize(
    "options",
    [
        {"size": (31, 45)},
        {"size": 90, "mode": "bilinear", "align_corners": False},
        {"size": (20, 33), "mode": "bicubic", "antialias": True},
        {"scale_factor": 2, "mode": "bilinear"},
        {"scale_factor": 0.7, "mode": "nearest-exact", "recompute_scale_factor": True},
    ],
    ids=str,
)
def test_interpolate(options, photos, device):
    def load(path):
        batches = [start(path) for start in BYTES + FLOATS]
        batches = [each if each.ndim == 4 else each[None] for each in batches]
        return [with_strides(interpolate(each, **options)) for each in batches]

    assert_traces_exactly(Files(photos, load), device, collate_fn=list)


def test_a_scale_that_the_sizes_do_not_give_is_left_to_torch(photos):
    dataset = Files(photos, lambda path: interpolate(decode_image(path)[None], scale_factor=0.7))
    report = assert_traces_exactly(dataset, "cpu", may_force=True, collate_fn=list)
    assert report.accelerated == 0


def test_detection_keeps_boxes_and_masks_beside_the_image(photos, device):
    transform = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomPhotometricDistort(p=0.8),
            v2.RandomZoomOut(fill={tv_tensors.Image: (123, 117, 104), "others": 0}),
            v2.RandomIoUCrop(),
            v2.ScaleJitter((80, 80), (0.5, 1.5)),
            v2.RandomHorizontalFlip(),
            v2.SanitizeBoundingBoxes(),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
            v2.ToPureTensor(),
        ]
    )

    def load(path):
        image = open_rgb(path)
        size = image.height, image.width
        corners = [[2, 3, 40, 45], [20, 10, 48, 60]]
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=size)
        masks = tv_tensors.Mask(torch.randint(2, (2, *size), dtype=torch.uint8))
        return transform(image, {"boxes": boxes, "masks": masks, "labels": torch.tensor([1, 2])})

    report = assert_traces_exactly(Files(photos, load, repeats=3), device, collate_fn=list)
    assert report.accelerated == report.images == 12


BLUR = v2.GaussianBlur(5, (0.5, 2))
INEXACT = {
    "Pillow's images": (lambda path: v2.PILToTensor()(BLUR(open_rgb(path))), 1),
    "bytes": (lambda path: BLUR(decode_image(path)), 1),
    "v1 on bytes": (lambda path: v1.GaussianBlur(5)(decode_image(path)), 1),
    "floats": (lambda path: BLUR(resized_floats(path)), 1e-6),
    "sharpness": (lambda path: v2.RandomAdjustSharpness(2, 1)(resized_floats(path)), 1e-6),
    "bicubic": (lambda path: v2.Resize(9, BICUBIC, antialias=False)(resized_floats(path)), 1e-6),
}


@pytest.mark.parametrize("name", INEXACT)
def test_an_inexact_operation_is_reported_and_can_be_refused(name, photos, device):
    load, tolerance = INEXACT[name]
    dataset, options = Files(photos, load), {"batch_size": 4, "collate_fn": list}
    seed_everything()
    (stock,) = torch.utils.data.DataLoader(dataset, **options)
    for exact in False, True:
        loader = DataLoader(dataset, device=device, exact=exact, **options)
        seed_everything()
        (batch,) = loader
        limit = 0 if exact else tolerance
        torch.testing.assert_close(batch, stock, rtol=0, atol=limit, check_device=False)
        assert loader.report().accelerated == (0 if exact else 4)
        assert bool(loader.report().inexact) != exact


@pytest.mark.parametrize(
    "rounding", [v2.ToDtype(torch.uint8, scale=True), v2.RandomSolarize(0.5, 1), torch.round]
)
def test_rounding_after_an_inexact_step_gets_real_pixels(rounding, photos):
    dataset = Files(photos, lambda path: rounding(BLUR(resized_floats(path))))
    assert assert_traces_exactly(dataset, "cpu", may_force=True).accelerated == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda x: v2.functional.adjust_hue(x, 0.7),
        lambda x: v2.functional.pad(x, 200, padding_mode="reflect"),
        lambda x: v2.functional.rotate(x, 9, BICUBIC),
        lambda x: v2.functional.resize(x, [9, 9], max_size=20),
        lambda x: v1.functional.posterize(x.float(), 3),
        lambda x: v2.functional.solarize(x, 300),
        lambda x: interpolate(x[None], 9, align_corners=False),
        lambda x: v2.functional.resize_image(x, wanted=9),
    ],
)
def test_errors_are_the_librarys(call, photos):
    def load(path):
        with pytest.raises((ValueError, TypeError, RuntimeError)) as caught:
            call(decode_image(path))
        return caught.type.__name__, str(caught.value)

    assert_traces_exactly(Files(photos, load), "cpu", may_force=True, route="traced")


def test_a_replaced_helper_takes_effect(photos, monkeypatch):
    monkeypatch.setattr(_color, "_blend", lambda image, other, ratio: image // 2)
    dataset = Files(photos, lambda path: v2.ColorJitter(saturation=0.5)(decode_image(path)))
    assert_traces_exactly(dataset, "cpu", may_force=True, collate_fn=list)
