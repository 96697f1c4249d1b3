"""What is not compiled still gives the right batches, and the report says why."""

import collections
import dataclasses
import warnings

import pytest
import torch
import torchvision.transforms as v1
from PIL import Image
from support.oracles.loading import assert_same_batches
from support.oracles.tracing import assert_traces_exactly
from support.writers.images import assert_identical, encode, picture, pillow_pixels
from torch.utils.data import IterableDataset, TensorDataset, default_collate
from torchvision.datasets import ImageFolder
from torchvision.io import read_file
from torchvision.transforms import v2

from torchdali import DataLoader, decode_images
from torchdali._engine import probe

pytestmark = pytest.mark.filterwarnings("ignore:torchdali cannot accelerate")

CROP = v1.RandomResizedCrop(16)


class RandomResizedCrop(v1.RandomResizedCrop):
    @staticmethod
    def get_params(img, scale, ratio):
        return 0, 0, 9, 9


class Indexed(ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)[0], index


def hooked():
    crop = v1.CenterCrop(16)
    crop.register_forward_hook(lambda module, inputs, image: image.rotate(90))
    return crop


def patched():
    crop = v1.CenterCrop(16)
    crop.forward = lambda image: image.resize((5, 5))
    return crop


def chain(*geometry):
    return v1.Compose([*geometry, v1.ToTensor()])


OBSTACLES = {
    "ColorJitter": lambda root: (ImageFolder(root, chain(CROP, v1.ColorJitter(0.4))), {}),
    "test_stock_route.RandomResizedCrop": lambda root: (
        ImageFolder(root, chain(RandomResizedCrop(16))),
        {},
    ),
    "lambda": lambda root: (ImageFolder(root, chain(CROP, lambda image: image)), {}),
    "hooks": lambda root: (ImageFolder(root, chain(hooked())), {}),
    "replaced methods": lambda root: (ImageFolder(root, chain(patched())), {}),
    "padding -2": lambda root: (ImageFolder(root, chain(v1.RandomCrop(9, -2))), {}),
    "after the conversion": lambda root: (
        ImageFolder(root, v2.Compose([v2.ToImage(), v2.Resize((9, 9))])),
        {},
    ),
    "each channel": lambda root: (
        ImageFolder(root, v1.Compose([chain(CROP), v1.Normalize(torch.rand(3, 16, 16), 1)])),
        {},
    ),
    "Indexed": lambda root: (Indexed(root, chain(CROP)), {}),
    "loader PIL.Image.open": lambda root: (
        ImageFolder(root, chain(CROP), loader=Image.open),
        {"batch_size": 1},
    ),
    "collate_fn": lambda root: (
        ImageFolder(root, chain(CROP)),
        {"collate_fn": lambda samples: default_collate(samples[::-1])},
    ),
}
UNTRACEABLE = {
    "TensorDataset": lambda root: TensorDataset(torch.rand(9, 2), torch.arange(9)),
    "bytes": lambda root: ImageFolder(root, loader=lambda path: read_file(path)[:16]),
}


@pytest.mark.filterwarnings("ignore:torchdali leaves")
@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_what_is_not_compiled_is_traced(obstacle, folder, device):
    dataset, arguments = OBSTACLES[obstacle](folder)
    report = assert_traces_exactly(dataset, device, may_force=True, shuffle=True, **arguments)
    assert obstacle in report.notes[0]


@pytest.mark.parametrize("kind", UNTRACEABLE)
def test_the_stock_batches_with_one_warning(kind, folder, device):
    dataset, reason = UNTRACEABLE[kind](folder), "opens no image with Pillow"
    arguments = {"batch_size": 8, "shuffle": True}
    loader = DataLoader(dataset, device=device, **arguments)
    stock = torch.utils.data.DataLoader(dataset, **arguments)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.manual_seed(0)
        batches = [*loader, *loader]
    torch.manual_seed(0)
    assert_same_batches(batches, [*stock, *stock])
    assert {part.device.type for batch in batches for part in batch} == {device}

    (warning,) = (warning for warning in caught if "torchdali" in str(warning.message))
    report = loader.report()
    assert reason in str(warning.message)
    assert warning.filename == __file__
    assert (report.route, report.samples) == ("stock", 2 * len(dataset))
    assert reason in report.reasons[-1]
    with pytest.raises(ValueError, match="route='traced' cannot serve"):
        list(DataLoader(dataset, route="traced"))


@pytest.mark.parametrize("persistent", [False, True])
def test_with_workers(persistent, folder, device):
    dataset = Indexed(folder, chain(CROP))
    arguments = {"shuffle": True, "num_workers": 2, "persistent_workers": persistent}
    loader = DataLoader(dataset, 6, route="stock", device=device, pin_memory=True, **arguments)
    stock = torch.utils.data.DataLoader(dataset, 6, **arguments)
    torch.manual_seed(0)
    batches = [*loader, *loader]
    torch.manual_seed(0)
    assert_same_batches(batches, [*stock, *stock])
    assert loader.collate_fn is default_collate
    assert (loader._iterator is not None) == persistent


def test_a_named_route_serves_or_raises(folder, recwarn):
    dataset = ImageFolder(folder, chain(CROP))
    loader = DataLoader(dataset, 8, route="stock", device="cpu")
    torch.manual_seed(0)
    batches = list(loader)
    torch.manual_seed(0)
    assert_same_batches(batches, torch.utils.data.DataLoader(dataset, 8))
    assert (loader.report().route, len(recwarn)) == ("stock", 0)
    with pytest.raises(ValueError, match=r"route='compiled' cannot serve.*Indexed"):
        iter(DataLoader(Indexed(folder, chain(CROP)), route="compiled"))


@pytest.mark.filterwarnings("ignore:torchdali leaves")
def test_without_batching_or_tensors(folder):
    image, label = next(iter(DataLoader(ImageFolder(folder), batch_size=None)))
    assert (type(image), label) == (Image.Image, 0)


Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Record:
    value: torch.Tensor


class Counting(IterableDataset):
    def __iter__(self):
        return iter(range(5))


def test_tensors_move_inside_any_container(device):
    def collate(numbers):
        tensor = torch.tensor(numbers)
        packed = torch.nn.utils.rnn.pack_sequence([tensor])
        return {"pair": Pair(tensor, "text"), "records": (Record(tensor),), "packed": packed}

    loader = DataLoader(Counting(), 2, collate_fn=collate, device=device)
    *_, last = loader
    assert last["pair"].second == "text"
    for tensor in (last["pair"].first, last["records"][0].value, last["packed"].data):
        assert (tensor.device.type, tensor.tolist()) == (device, [4])
    assert last["packed"].batch_sizes.device.type == "cpu"
    assert loader.report().samples == 5


def test_dtype_and_memory_format_apply_to_the_images_alone(device):
    images, targets = torch.rand(4, 3, 5, 5), torch.rand(4, 7)
    formats = {"dtype": torch.bfloat16, "memory_format": torch.channels_last, "device": device}
    ((moved_images, moved_targets),) = DataLoader(TensorDataset(images, targets), 4, **formats)
    assert moved_images.is_contiguous(memory_format=torch.channels_last)
    assert_identical(moved_images, images.bfloat16())
    assert_identical(moved_targets, targets)
    with pytest.warns(UserWarning, match="have no effect"):
        list(DataLoader(TensorDataset(targets), 4, **formats))


@pytest.fixture
def probe_again():
    def forget():
        probe.decoder_matches_pillow.cache_clear()
        probe.pillow_pass_order.cache_clear()

    forget()
    yield
    forget()


def test_a_pillow_that_resizes_differently_is_noticed(folder, monkeypatch, probe_again):
    resize = Image.Image.resize

    def other_resize(image, size, resample):
        return resize(image, size, Image.BOX if resample == Image.BILINEAR else resample)

    monkeypatch.setattr(Image.Image, "resize", other_resize)
    dataset = ImageFolder(folder, chain(v1.Resize((20, 20))))
    loader = DataLoader(dataset, 8)
    assert_same_batches(loader, torch.utils.data.DataLoader(dataset, 8))
    assert "installed Pillow" in loader.report().reasons[0]


def test_a_pillow_that_decodes_differently_is_noticed(monkeypatch, probe_again):
    file = encode(picture(30, 30))
    convert = Image.Image.convert
    monkeypatch.setattr(Image.Image, "convert", lambda *args: convert(*args).rotate(180))
    with pytest.warns(UserWarning, match="installed Pillow"):
        assert_identical(decode_images([file])[0], pillow_pixels(file))


@pytest.mark.parametrize("shape", [(), (3, 4, 4)])
def test_a_stream_of_plain_numbers_gives_no_warning(shape, recwarn):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(torch.zeros(3, *shape))

    warnings.simplefilter("always")
    loader = DataLoader(Stream(), 2)
    assert len(list(loader)) == 2
    assert sum("cannot accelerate" in str(found.message) for found in recwarn) == bool(shape)
    assert loader.report().route == "stock"
