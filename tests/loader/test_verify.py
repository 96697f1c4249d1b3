"""torchdali.verify."""

import dataclasses
import random
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from PIL import Image
from support.oracles.loading import assert_same_batches, numbered
from torch.utils.data import ConcatDataset, IterableDataset, Subset, default_collate
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import torchdali
from torchdali import DataLoader, verify
from torchdali._loader.compile import arguments as transform_arguments
from torchdali._loader.compile.datasets import CompiledDataset
from torchdali._loader.state.distributed import ranks
from torchdali._loader.verify.comparing import first_difference, take_apart
from torchdali._program import operations as ops
from torchdali._program.types import Filter

FIXED = v1.Compose([v1.Resize((20, 24)), v1.ToTensor()])
RANDOM = v1.Compose([v1.RandomResizedCrop(16), v1.RandomHorizontalFlip(), v1.ToTensor()])
JITTER = v1.Compose([v1.ColorJitter(0.4), RANDOM])
each_kind = pytest.mark.parametrize(
    ("transform", "route"),
    [(FIXED, "compiled"), (RANDOM, "compiled"), (JITTER, "traced"), (JITTER, "stock")],
    ids=["fixed", "random", "traced", "stock"],
)


def assert_verifies(loader, count, **arguments):
    result = verify(loader, **arguments)
    assert result, str(result)
    assert (result.batches, result.difference) == (count, None)
    return result


@each_kind
@pytest.mark.parametrize("num_workers", [0, 2])
def test_equal_loaders_are_found_equal(transform, route, num_workers, folder, device):
    dataset = ImageFolder(folder, transform)
    loader = DataLoader(dataset, 4, True, num_workers=num_workers, route=route, device=device)
    result = assert_verifies(loader, 4)
    assert str(result).startswith(f"the {route} route equals torch's loader in 4 batches")
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.equal = False


@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
def test_every_random_step_is_replayed(version, folder, device):
    first = [
        version.RandomVerticalFlip(0.3),
        version.RandomCrop((90, 110), (1, 2, 3, 4), pad_if_needed=True, padding_mode="reflect"),
        version.RandomHorizontalFlip(1),
        version.RandomResizedCrop((16, 20), (0.5, 2.5), (0.5, 3)),
    ]
    second = [version.Resize(30), version.RandomCrop((30, 30)), version.RandomCrop((16, 20), 5)]
    one, other = (
        ImageFolder(folder, version.Compose([*chain, version.PILToTensor()]))
        for chain in (first, second)
    )
    dataset = ConcatDataset([one, Subset(other, range(22, 0, -1))])
    loader = DataLoader(dataset, 8, True, route="compiled", device=device)
    assert_verifies(loader, 6, batches=100)


@each_kind
def test_the_loaders_options_are_honoured(transform, route, folder, device, monkeypatch):
    monkeypatch.setattr(ranks, "rank", lambda: 1)
    monkeypatch.setattr(ranks, "world_size", lambda: 4)
    options = {"dtype": torch.bfloat16, "memory_format": torch.channels_last, "shard": "exact"}
    arguments = {"num_workers": 1, "in_order": False, "route": route, "device": device}
    assert_verifies(DataLoader(ImageFolder(folder, transform), 4, True, **arguments, **options), 2)


@each_kind
@pytest.mark.parametrize("on_error", ["skip", "replace", "raise"])
def test_bad_files(transform, route, on_error, folder, tmp_path, device):
    dataset = ImageFolder(shutil.copytree(folder, tmp_path / "copy"), transform)
    for index in (1, 3, 4, 5):
        with open(dataset.samples[index][0], "r+b") as file:
            file.truncate(700)
    loader = DataLoader(dataset, 3, route=route, on_error=on_error, device=device)
    if on_error == "raise":
        with pytest.raises(OSError, match="runcated"):
            verify(loader)
    else:
        assert_verifies(loader, 4)
        assert loader.report().skipped == []


class Stream(IterableDataset):
    def __init__(self, folder):
        self.paths, self.passes = sorted(folder.rglob("*.jpg"))[:5], 0

    def __iter__(self):
        self.passes += 1
        random.shuffle(self.paths)
        for path in self.paths:
            yield {"image": JITTER(Image.open(path).convert("RGB")), "name": path.name}


@pytest.mark.parametrize(("batch_size", "batches"), [(2, 3), (None, 4)])
def test_an_iterable_dataset_is_compared_and_left_as_it_was(batch_size, batches, folder, device):
    dataset = Stream(folder)
    assert_verifies(DataLoader(dataset, batch_size, device=device), batches)
    assert vars(dataset) == vars(Stream(folder))


def test_wrapped_loaders_and_wrong_arguments(folder):
    stock = torch.utils.data.DataLoader(ImageFolder(folder, RANDOM), 12)
    assert_verifies(torchdali.wrap(Prefetcher(stock)), 2)
    with pytest.raises(TypeError, match=r"cannot verify torch\.utils"):
        verify(stock)
    for batches in (0, 1.5, None):
        with pytest.raises(ValueError, match="batches must be"):
            verify(torchdali.wrap(stock), batches)


def test_accelerates_loader(folder):
    accelerator = pytest.importorskip("accelerate").Accelerator(cpu=True)
    stock = torch.utils.data.DataLoader(ImageFolder(folder, RANDOM), 12, shuffle=True)
    assert_verifies(torchdali.wrap(accelerator.prepare(stock)), 2)


def test_single_samples_and_own_batches(folder):
    assert_verifies(DataLoader(ImageFolder(folder, JITTER), None, True), 4)
    assert_verifies(DataLoader(ImageFolder(folder, RANDOM), batch_sampler=[[3, 1], [2, 2, 0]]), 2)


class Prefetcher:
    def __init__(self, loader):
        self.loader = loader


class OwnState:
    def __init__(self):
        self.order, self.generator, self.epoch = np.arange(23), np.random.default_rng(0), 0

    def __len__(self):
        return 23

    def __iter__(self):
        self.epoch += 1
        self.generator.shuffle(self.order)
        return iter(np.roll(self.order, self.epoch + random.randrange(9)).tolist())


@pytest.mark.parametrize("transform", [RANDOM, JITTER], ids=["compiled", "traced"])
@pytest.mark.parametrize(
    "arguments",
    [
        lambda: {"sampler": OwnState()},
        lambda: {"shuffle": True, "shard": "equal", "generator": torch.Generator().manual_seed(3)},
        lambda: {"shuffle": True, "num_workers": 1, "persistent_workers": True},
    ],
    ids=["sampler", "generator", "persistent"],
)
def test_a_seeded_program_keeps_its_batches(transform, arguments, folder):
    def program(check):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        loader = DataLoader(numbered(folder, transform), 6, **arguments())
        check(loader)
        batches = list(loader)
        running = iter(loader)
        batches.append(next(running))
        check(loader)
        batches += running
        return batches, loader.report().samples, (random.random(), np.random.rand(), torch.rand(1))

    checked, plain = program(lambda loader: assert_verifies(loader, 2, batches=2)), program(id)
    assert_same_batches(checked[0], plain[0])
    assert checked[1:] == plain[1:]


def test_a_loaded_state_is_kept(folder):
    first, second = (DataLoader(numbered(folder, RANDOM), 6, True) for _ in "12")
    running = iter(first)
    next(running)
    second.load_state_dict(first.state_dict())
    assert_verifies(second, 4)
    assert_same_batches(second, running)


def test_a_dataset_that_does_not_repeat_itself_is_not_blamed_on_us(folder):
    def noise(images):
        return images + np.random.default_rng().random()

    result = verify(DataLoader(ImageFolder(folder, v1.Compose([FIXED, noise])), 4))
    assert (bool(result), result.repeatable, result.batch) == (False, False, 0)
    assert "does not repeat its own batches" in str(result)


def test_a_sampler_that_a_trial_would_use_up_is_left_alone(folder):
    loader = DataLoader(numbered(folder, FIXED), 4, sampler=iter([3, 1]))
    result = verify(loader)
    assert (result.equal, result.repeatable) == (False, False)
    assert next(iter(loader))[1].tolist() == [3, 1]


@pytest.mark.parametrize(("version", "num_workers"), [(v1, 0), (v2, 1)], ids=["v1", "v2"])
def test_the_inexact_blur_is_accepted_with_a_note(version, num_workers, folder, device):
    blur = v1.Compose([v1.Resize((150, 150)), version.GaussianBlur(9), v1.PILToTensor()])
    torch.manual_seed(0)
    loader = DataLoader(ImageFolder(folder, blur), 12, num_workers=num_workers, device=device)
    result = assert_verifies(loader, 2)
    assert result.largest_difference == 1
    assert "gaussian_blur" in str(result)


@pytest.mark.parametrize("transform", [FIXED, RANDOM], ids=["fixed", "random"])
def test_one_wrong_file_is_found(transform, folder, monkeypatch):
    dataset = ImageFolder(folder, transform)
    wrong = ImageFolder(folder, transform)
    wrong.samples[6] = wrong.samples[5]
    compile_dataset = CompiledDataset.__init__
    monkeypatch.setattr(
        CompiledDataset, "__init__", lambda self, _, **how: compile_dataset(self, wrong, **how)
    )
    result = verify(DataLoader(dataset, 4))
    assert (bool(result), result.repeatable, result.batches) == (False, True, 1)
    assert (result.batch, result.sample, result.path) == (1, 2, "batch[0]")
    assert result.file == dataset.samples[6][0]
    assert 0 < result.largest_difference <= 1
    assert f"in batch 1, sample 2, {result.file}, at batch[0]: " in str(result)


def test_a_wrong_filter_is_found_under_random_crops(folder, monkeypatch):
    monkeypatch.setattr(transform_arguments, "pillow_filter", lambda _: Filter.BICUBIC)
    result = verify(DataLoader(ImageFolder(folder, RANDOM), 4))
    assert (result.equal, result.batch, result.sample) == (False, 0, 0)


def test_a_small_fault_in_tracing_is_not_taken_for_the_blur(folder, monkeypatch):
    chain = [v1.Resize((99, 99)), v1.GaussianBlur(3), v1.PILToTensor()]
    dataset = ImageFolder(folder, v1.Compose([v1.ColorJitter(0.4), *chain]))
    assert verify(DataLoader(dataset, 12))
    encode = ops.brightness._encode
    monkeypatch.setattr(ops.brightness, "_encode", lambda factor: encode(factor + 2e-5))
    torch.manual_seed(0)
    result = verify(DataLoader(dataset, 12))
    assert (result.equal, result.route, result.repeatable) == (False, "traced", True)
    assert result.largest_difference == 1


def test_an_error_or_an_early_end_on_our_side_is_a_difference(folder):
    def fails_when_traced(image):
        if type(image) is not Image.Image:
            raise KeyError("a stand-in")
        return FIXED(image)

    result = verify(DataLoader(ImageFolder(folder, fails_when_traced), 4))
    assert (result.equal, result.batch) == (False, 0)
    assert result.difference == "it gives KeyError ('a stand-in'), not a batch"


@dataclasses.dataclass
class Record:
    boxes: object


NAN = torch.tensor([float("nan"), 1.0])


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([NAN, float("nan"), None], [NAN, float("nan"), None], None),
        ([["a", "b"]], [("a", "b")], ("batch[0]", None, "the type is builtins.list, not")),
        ([0, ("a", "b")], [0, ("a", "c")], ("batch[1][1]", 1, "the value is 'b', not 'c'")),
        ({"a": 1}, {"b": 1}, ("batch", None, "the list of keys is ['a'], not ['b']")),
        ([1], [1, 2], ("batch", None, "the length is 1, not 2")),
        ([NAN.half()], [NAN], ("batch[0]", None, "the dtype is torch.float16, not")),
        (Record(NAN[:1]), Record(NAN), ("batch.boxes", None, "the shape is [1], not [2]")),
        (
            SimpleNamespace(a=1),
            SimpleNamespace(a=2),
            ("batch", None, "the value is namespace(a=1)"),
        ),
        (
            default_collate([{"x": np.uint8([0, 3])}, {"x": np.uint8([0, 0])}]),
            default_collate([{"x": np.uint8([0, 3])}, {"x": np.uint8([0, 9])}]),
            ("batch['x']", 1, "1 of 4 values differ, by up to 9"),
        ),
    ],
)
def test_what_differs_is_named(ours, theirs, expected):
    found = first_difference(list(take_apart(ours)), list(take_apart(theirs)), samples=2)
    if expected is None:
        assert found is None
    else:
        assert (found.path, found.sample) == expected[:2]
        assert found.what.startswith(expected[2])
