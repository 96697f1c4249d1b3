"""The compiled route's batches against the stock loader's."""

import pytest
import torch
import torchvision.transforms as v1
from PIL import Image
from support.oracles.loading import assert_compiles_exactly
from support.oracles.tracing import assert_traces_exactly
from support.writers.images import assert_identical, encode, picture, write_folder
from torchvision.datasets import ImageFolder
from torchvision.transforms import InterpolationMode, v2

from torchdali import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BICUBIC, NEAREST = InterpolationMode.BICUBIC, InterpolationMode.NEAREST

# The random ones are set up so that they have no choice.
GEOMETRY = {
    "evaluation": lambda t: [t.Resize(72), t.CenterCrop(63)],
    "bicubic": lambda t: [t.Resize(150, BICUBIC), t.CenterCrop((140, 33))],
    "nearest": lambda t: [t.Resize((50, 70), NEAREST)],
    "Pillow's constant": lambda t: [t.Resize([41], interpolation=3), t.CenterCrop(41)],
    "max_size": lambda t: [t.Resize(60, max_size=75), t.CenterCrop(80)],
    "padded by the crop": lambda t: [t.CenterCrop((101, 100))],
    "flips around resizes": lambda t: [
        t.RandomHorizontalFlip(1),
        t.Resize(90),
        t.RandomVerticalFlip(1),
        t.RandomHorizontalFlip(0),
        t.Resize((32, 48), BICUBIC),
    ],
    "fallback crop": lambda t: [t.RandomResizedCrop((40, 56), scale=(2, 3))],
    "nested": lambda t: [t.Compose([t.Resize(50)]), t.Compose([t.CenterCrop(48)])],
    "fill": lambda t: [t.Resize((30, 30)), t.RandomCrop((36, 34), (1, 2, 3, 4), fill=(9, 80, 200))],
    "grey fill": lambda t: [t.Resize((30, 30)), t.RandomCrop((38, 34), [2, 4], fill=114)],
    **{
        mode: lambda t, mode=mode: [
            t.Resize((9, 30)),
            t.RandomCrop((49, 70), 20, padding_mode=mode),
        ]
        for mode in ("edge", "reflect", "symmetric")
    },
}
TAILS = {
    "bytes": [v1.PILToTensor()],
    "v1": [v1.ToTensor(), v1.Normalize(MEAN, STD, inplace=True)],
    "v1 convert": [v1.PILToTensor(), v1.ConvertImageDtype(torch.float), v1.Normalize(0.5, 0.25)],
    "tensor means": [v1.ToTensor(), v1.Normalize(torch.tensor(MEAN), torch.tensor(STD))],
    "v2": [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)],
    "v2 legacy": [v2.ToTensor(), v2.Normalize([0.5], [0.5])],
    "v2 convert": [v2.PILToTensor(), v2.ConvertImageDtype(), v2.ToPureTensor()],
    "unscaled": [v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([124] * 3, [58] * 3)],
    "half": [v2.ToImage(), v2.ToDtype(torch.float16, scale=True), v2.Normalize(MEAN, STD)],
    "bfloat": [v2.ToImage(), v2.ToDtype(torch.bfloat16, scale=True), v2.Normalize(MEAN, STD)],
    "double": [v1.PILToTensor(), v1.ConvertImageDtype(torch.float64), v1.Normalize(MEAN, STD)],
}


@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", GEOMETRY)
def test_geometry(name, version, folder, device):
    transform = version.Compose([*GEOMETRY[name](version), version.PILToTensor()])
    report = assert_compiles_exactly(ImageFolder(folder, transform), device, batch_size=12)
    assert report.pillow_decoded == 0


@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", ["LANCZOS", "BOX", "HAMMING"])
def test_only_a_random_chain_with_a_rarer_filter_is_traced(name, version, folder, device):
    def dataset(crop):
        resize = version.Resize(70, InterpolationMode[name])
        return ImageFolder(folder, version.Compose([resize, crop, version.PILToTensor()]))

    fixed, drawn = dataset(version.CenterCrop(63)), dataset(version.RandomCrop(63))
    assert DataLoader(fixed, 12).report().route == "compiled"
    assert assert_compiles_exactly(fixed, device, batch_size=12).pillow_decoded == 0
    assert_traces_exactly(fixed, device, route="traced")
    assert_traces_exactly(drawn, device, shuffle=True)
    loader = DataLoader(drawn, 23, device=device, route="compiled")
    assert [images.shape for images, _ in loader] == [(23, 3, 63, 63)]
    assert loader.report().route == "compiled"


def test_v2_only_arguments(folder, device):
    transform = v2.Compose(
        [
            v2.Resize(None, max_size=50),
            v2.CenterCrop(44),
            v2.RandomCrop(48, 2, fill={Image.Image: (1, 2, 3), "others": 200}),
            v2.ToImage(),
        ]
    )
    assert_compiles_exactly(ImageFolder(folder, transform), device, batch_size=12)


@pytest.mark.parametrize("name", TAILS)
def test_conversions(name, folder, device):
    transform = v2.Compose([v2.CenterCrop((37, 39)), *TAILS[name]])
    assert_compiles_exactly(ImageFolder(folder, transform), device, batch_size=23)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.half, torch.bfloat16, torch.float], ids=str)
def test_output_formats(dtype, memory_format, folder, device):
    tail = TAILS["bytes" if dtype == torch.uint8 else "v1"]
    dataset = ImageFolder(folder, v1.Compose([v1.Resize((33, 45)), *tail]))
    loader = DataLoader(dataset, 23, device=device, dtype=dtype, memory_format=memory_format)
    ((images, labels),) = loader
    assert images.is_contiguous(memory_format=memory_format)
    assert images.device.type == labels.device.type == device
    assert_identical(images, torch.stack([image for image, _ in dataset]).to(dtype))
    assert_identical(labels, torch.tensor(dataset.targets))


def test_sizes_may_differ_between_batches(folder, device):
    assert_compiles_exactly(ImageFolder(folder, v1.ToTensor()), device, batch_size=1)


def test_slow_files_join_their_batch_and_are_counted(tmp_path, device):
    write_folder(tmp_path, 9)
    image = picture(90, 120)
    (tmp_path / "class0" / "001.JPEG").write_bytes(encode(image, "BMP"))
    (tmp_path / "class1" / "002.jpg").write_bytes(encode(image, progressive=True))
    (tmp_path / "class1" / "003.jpg").write_bytes(encode(image.convert("CMYK")))
    (tmp_path / "class2" / "short.jpg").write_bytes(encode(image)[:-1500] + b"\xff\xd9")
    dataset = ImageFolder(tmp_path, v1.Compose([*GEOMETRY["evaluation"](v1), *TAILS["v1"]]))
    report = assert_compiles_exactly(dataset, device, batch_size=5)
    assert (report.samples, report.pillow_decoded) == (13, 3)


@pytest.mark.parametrize(("slow", "fast", "warnings"), [(80, 0, 1), (30, 0, 0), (80, 160, 0)])
def test_there_is_one_warning_if_most_files_are_slow(tmp_path, recwarn, slow, fast, warnings):
    (tmp_path / "class").mkdir()
    for number, format in enumerate(["PNG"] * fast + ["BMP"] * slow):
        (tmp_path / "class" / f"{number:03}.png").write_bytes(encode(picture(9, 9), format))
    loader = DataLoader(ImageFolder(tmp_path, v1.ToTensor()), 8, device="cpu")
    for _ in range(2):
        list(loader)
    assert loader.report().route == "compiled"
    assert sum("most of these files to Pillow" in str(own.message) for own in recwarn) == warnings


def test_files_larger_than_the_first_guess_of_their_size(tmp_path, device):
    write_folder(tmp_path, 4, sizes=[(1500, 1100)])
    dataset = ImageFolder(tmp_path, v1.Compose([v1.CenterCrop(30), v1.ToTensor()]))
    assert assert_compiles_exactly(dataset, device, batch_size=2).pillow_decoded == 0


@pytest.mark.slow
@pytest.mark.large
@pytest.mark.parametrize("geometry", ["evaluation", "fallback crop"])
def test_real_photos(geometry, sample_data, folder, device):
    sized = {
        "evaluation": [v1.Resize(256), v1.CenterCrop(224)],
        "fallback crop": [v1.RandomResizedCrop(224, scale=(2, 3)), v1.RandomHorizontalFlip(1)],
    }
    dataset = ImageFolder(folder, v1.Compose([*sized[geometry], *TAILS["v1"]]))
    dataset.samples = [(path, 7) for path in sorted((sample_data / "photos").iterdir())]
    assert assert_compiles_exactly(dataset, device, batch_size=64).pillow_decoded == 0


@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("interpolation", [NEAREST, BICUBIC])
@pytest.mark.parametrize("ratio", [(2, 3), (0.1, 0.5), (90, 99)])
def test_a_crop_of_no_pixels_gives_black(ratio, interpolation, version, tmp_path, device):
    write_folder(tmp_path, 6, sizes=[(1, 1), (1, 9), (9, 1), (40, 30), (1, 200), (2, 2)])
    transform = version.Compose(
        [
            version.RandomVerticalFlip(1),
            version.RandomResizedCrop((5, 8), (900, 900), ratio, interpolation),
            version.RandomCrop((7, 10), 1, fill=90),
            *TAILS["v1"],
        ]
    )
    assert_compiles_exactly(ImageFolder(tmp_path, transform), device, batch_size=6)
