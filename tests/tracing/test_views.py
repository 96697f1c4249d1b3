"""Views, joins and writes of deferred tensors need no pixels, and give torch's results."""

import copy
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision.transforms as v1
from support.oracles.tracing import Files, Transformed, assert_traces_exactly, open_rgb
from support.programs.random_tensor_calls import run_random_calls
from support.writers.images import encode, picture
from torch.utils.data import IterableDataset
from torchvision import tv_tensors

from torchdali import DataLoader
from torchdali._tracing.proxies.memory.values import Picture, Stack, ancestry
from torchdali._tracing.proxies.tensors import part_of

pytestmark = pytest.mark.filterwarnings("ignore:torchdali leaves")

SHRINK = v1.Resize((8, 12))
BYTES = v1.Compose([SHRINK, v1.PILToTensor()])
FLOATS = v1.Compose([SHRINK, v1.ToTensor(), v1.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.1])])


@pytest.mark.parametrize("workers", [0, 1])
def test_random_calls(workers, folder, device):
    def load(path):
        draws = random.Random(random.random())
        convert, mode = draws.choice([v1.ToTensor(), v1.PILToTensor()]), draws.choice(["RGB", "L"])
        image = SHRINK(open_rgb(path)).convert(mode)
        return run_random_calls(draws, [convert(image), convert(image.rotate(9))], 7)

    dataset = Files(folder, load, repeats=4)
    assert_traces_exactly(dataset, device, collate_fn=list, num_workers=workers)


def test_random_calls_that_end_in_a_need_for_pixels(folder):
    def load(path):
        draws = random.Random(random.random())
        tensors, story = run_random_calls(draws, [draws.choice([BYTES, FLOATS])(open_rgb(path))], 7)
        return draws.choice(tensors).tolist(), tensors, story

    assert_traces_exactly(Files(folder, load, repeats=2), "cpu", may_force=True, collate_fn=list)


def letterboxed(x):
    canvas = x.new_full((3, 14, 14), 7)
    canvas[:, 3:11, 1:13] = x
    return canvas


def with_one_plane_changed(x):
    x[1] *= 2
    x[2, 2:4] = x[0, 5:7]
    return x


def mosaic(x):
    canvas = torch.zeros(16, 24, 3, dtype=x.dtype)
    canvas[:8, :12], canvas[8:, 12:] = x.permute(1, 2, 0), x.flip(2).permute(1, 2, 0)
    return canvas


# The engine makes these by itself.
IMAGES = {
    "channels last": lambda x: x.permute(1, 2, 0) / 127.5 - 1,
    "a constant for each channel": lambda x: x.movedim(0, 2) - torch.tensor([1, 2, 3]),
    "swapped axes": lambda x: x.mT.contiguous(),
    "reversed channels": lambda x: x[[2, 1, 0]].flip(0, 1),
    "a repeated plane": lambda x: x[1:2].repeat(3, 1, 1),
    "an expanded plane": lambda x: x[2].expand(3, -1, -1) * 2,
    "merged planes": lambda x: torch.stack([x[2] + 1, x[0], x[1].flip(0)], -1),
    "tiles": lambda x: x.unfold(1, 4, 4).unfold(2, 6, 6).permute(1, 2, 0, 3, 4).flatten(0, 1),
    "side by side": lambda x: torch.cat([x, x.flip(2)], 2),
    "six channels": lambda x: torch.cat([x, x + 1]),
    "pad": lambda x: F.pad(x, (1, 2, -1, 3), value=9),
    "rot90": lambda x: torch.rot90(x, 3, (1, 2)),
    "letterbox": letterboxed,
    "one plane changed": with_one_plane_changed,
    "mosaic": mosaic,
}


@pytest.mark.parametrize("name", IMAGES)
def test_images_need_no_work_by_torch(name, folder, device):
    def load(path):
        results = [IMAGES[name](convert(open_rgb(path))) for convert in (BYTES, FLOATS)]
        # Floats with different tables cannot be pasted.
        checked = results[:1] if name == "one plane changed" else results
        assert all(
            type(part.value) in (Picture, Stack) for part in filter(None, map(part_of, checked))
        )
        return results, str([result.stride() for result in results])

    assert_traces_exactly(Files(folder, load), device, batch_size=23)


def like_qwen(x):
    patches = x[None].reshape(1, 3, 2, 2, 2, 3, 2, 2).permute(0, 2, 5, 3, 6, 1, 4, 7)
    patches = patches.unsqueeze(6).expand(-1, -1, -1, -1, -1, -1, 2, -1, -1)
    return torch.cat([patches.reshape(1, 24, 24)[0]])


def with_repeated_frames(x):
    frames = x[None].repeat(2, 1, 1, 1).view(2, 3, 4, 2, 6, 2)
    return frames.permute(2, 4, 1, 0, 3, 5).reshape(24, -1)


def like_siglip(x):
    patches = x.reshape(3, 4, 2, 6, 2).permute(1, 3, 2, 4, 0).reshape(24, -1)
    return F.pad(patches * 2, [0, 0, 0, 6])


@pytest.mark.parametrize(
    "patchify", [like_qwen, with_repeated_frames, like_siglip, lambda x: F.unfold(x, 2, stride=2)]
)
def test_patches_take_one_copy_for_each_sample(patchify, folder, device):
    def collate(samples):
        batch = torch.cat(samples)
        if part := part_of(batch):
            (assembly,) = ancestry([part.value])[1]
            assert len(assembly.pieces) == len(samples)
        return batch

    dataset = Files(folder, lambda path: patchify(FLOATS(open_rgb(path))))
    assert_traces_exactly(dataset, device, collate_fn=collate)


def with_bright_pixels_erased(x):
    x[x > 1] = 0
    x[:, torch.eye(8, 12, dtype=torch.bool)] = 5
    return x


OTHER_CALLS = {
    "an array": lambda x: x.permute(1, 2, 0) - np.array([1, 2, 3], np.float32),
    "type": lambda x: x.type(torch.DoubleTensor) ** 2,
    "copy": lambda x: (copy.copy(x).add_(1), x),
    "einsum": lambda x: torch.einsum("chpwq->hwpqc", x.reshape(3, 2, 4, 3, 4)).reshape(6, -1),
    "pixel_unshuffle": lambda x: F.pixel_unshuffle(x, 2),
    "gather": lambda x: x.gather(2, torch.randint(12, (3, 4, 20))),
    "points": lambda x: x.permute(1, 2, 0)[torch.randint(8, (9,)), torch.randint(-12, 12, (9,))],
    "a grid of points": lambda x: x[(..., *np.random.randint(8, size=(2, 5, 7)))],
    "points of a mask": lambda x: x[:, torch.eye(8, 12, dtype=torch.bool)],
    "masks": with_bright_pixels_erased,
    "maximum": lambda x: torch.maximum(x, x.flip(1)) / x[:1].clamp(min=1) / 3,
    "alpha": lambda x: x.mul(0.3).add_(x.flip(1), alpha=0.7).sub(x[:1], alpha=1 / 3),
    "splits": lambda x: torch.dstack([*x.split(2)[1], *x.tensor_split(2)[0]]),
    "out": lambda x: torch.mul(input=x, other=2, out=torch.empty(3, 8, 12)),
    "in place": lambda x: x.unsqueeze_(0).transpose_(1, 3).squeeze_(),
}


@pytest.mark.parametrize("name", OTHER_CALLS)
@pytest.mark.filterwarnings("ignore:__array_wrap__")
def test_other_calls(name, folder, device):
    dataset = Files(folder, lambda path: OTHER_CALLS[name](FLOATS(open_rgb(path))))
    assert_traces_exactly(dataset, device, batch_size=23)


def test_calls_that_only_ask(folder, device):
    def load(path):
        x = tv_tensors.Image(BYTES(open_rgb(path)))[:, 1:]
        facts = x.is_quantized, x.is_contiguous(), x.element_size(), x.storage_offset(), x.type()
        made = x.new_zeros(2), torch.zeros_like(x), x.new_tensor([1]), torch.ones(1).type_as(x)
        made += x.new([1, 2]), x.float().new().resize_(3).normal_()
        noisy = x.float() + torch.randn_like(x, dtype=torch.float32)
        return str((facts, made[1].stride(), x.grad, x.is_pinned())), made, noisy, x.to(noisy)

    assert_traces_exactly(Files(folder, load), device)


@pytest.mark.parametrize("workers", [0, 1])
def test_an_empty_view_shares_its_memory(workers, folder):
    def collate(images):
        batch = torch.stack(images)
        return batch[:0], batch

    dataset = Files(folder, lambda path: BYTES(open_rgb(path)))
    loader = DataLoader(dataset, 2, num_workers=workers, collate_fn=collate, device="cpu")
    empty, batch = next(iter(loader))
    assert empty.shape == (0, 3, 8, 12)
    assert empty.untyped_storage().data_ptr() == batch.untyped_storage().data_ptr()


def like_detr(images):
    shape = [max(sizes) for sizes in zip(*(image.shape for image in images), strict=True)]
    batch = torch.zeros([len(images), *shape], dtype=images[0].dtype, device=images[0].device)
    mask = torch.ones((len(images), *shape[1:]), dtype=torch.bool)
    for image, place, own_mask in zip(images, batch, mask, strict=True):
        place[: image.shape[0], : image.shape[1], : image.shape[2]].copy_(image)
        own_mask[: image.shape[1], : image.shape[2]] = False
    return batch, mask


def added(images):
    batch = torch.zeros(len(images), 3, 9, 9)
    for place, image in enumerate(images):
        batch[place] += image[:, :9, :9]
    return batch


def into_empty_memory(images):
    batch = torch.empty(len(images), 3, 9, 9, memory_format=torch.channels_last, dtype=torch.half)
    for place, image in enumerate(images):
        batch[place] = image[:, :9, :9]
    return batch, str(batch.stride())


def padded_patches(images):
    batch = torch.full((len(images), 200, 3), -1.0)
    for place, image in enumerate(images):
        patches = image.flatten(1).T[: 20 * place]
        batch[place, : len(patches)] = patches
    return batch


@pytest.fixture(scope="module")
def mixed_formats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for number in range(8):
        image, options = (
            picture(20 + number, 30 - number, number),
            {"format": "PNG"} if number in (0, 5) else {},
        )
        (folder / f"{number}.jpg").write_bytes(encode(image, **options))
    return folder


@pytest.mark.parametrize("collate", [like_detr, added, into_empty_memory, padded_patches])
@pytest.mark.parametrize("workers", [0, 1])
def test_preallocated_batches(collate, workers, mixed_formats, device, only_jpegs_deferred):
    dataset = Files(mixed_formats, lambda path: v1.ToTensor()(open_rgb(path)) - 0.3)
    report = assert_traces_exactly(dataset, device, True, collate_fn=collate, num_workers=workers)
    assert (report.reasons, report.accelerated) == ([], 6)


ALIASES = {
    "a view": lambda batch: batch[1:].mT,
    "detach": lambda batch: batch.detach(),
    "another dtype": lambda batch: batch.view(torch.int32),
    "a subclass": tv_tensors.Image,
    "numpy": lambda batch: batch.numpy(),
    "DLPack": np.from_dlpack,
    "its storage": lambda batch: batch.untyped_storage(),
}


@pytest.mark.parametrize("name", ALIASES)
def test_aliases_of_a_preallocated_batch_see_the_writes(name, folder):
    def collate(images):
        batch = torch.zeros(len(images), 3, 8, 12)
        alias = ALIASES[name](batch)
        for place, image in enumerate(images):
            batch[place].copy_(image)
        return str(alias.tolist()), batch

    dataset = Files(folder, lambda path: FLOATS(open_rgb(path)))
    assert_traces_exactly(dataset, "cpu", may_force=True, collate_fn=collate, batch_size=12)


def test_a_need_for_pixels_forces_only_the_samples_that_it_reads(folder, device):
    def collate(images):
        mixes = [a * 0.5 + b for a, b in zip(images[::2], images[1::2], strict=True)]
        return torch.stack(mixes), mixes[0].median()

    dataset = Files(folder, lambda path: FLOATS(open_rgb(path)), repeats=2)
    report = assert_traces_exactly(dataset, device, True, collate_fn=collate, batch_size=46)
    assert report.pillow_decoded == 2


def test_a_running_sum_does_not_keep_every_file(folder):
    total = torch.zeros(3, 8, 12)

    def collate(images):
        for image in images:
            total.add_(image)
        return len(part.value.files()) if (part := part_of(total)) else 0

    dataset = Files(folder, lambda path: FLOATS(open_rgb(path)), repeats=5)
    assert 8 < max(DataLoader(dataset, 8, collate_fn=collate, num_workers=1, device="cpu")) < 90


class BufferedPatches(IterableDataset):
    def __init__(self, folder):
        self.paths = sorted(folder.rglob("*.jpg"))

    def __iter__(self):
        buffer = [like_qwen(FLOATS(open_rgb(path))) for path in self.paths]
        while buffer:
            yield buffer.pop()


def test_patches_may_wait_for_a_later_batch(folder, device):
    assert_traces_exactly(BufferedPatches(folder), device, batch_size=3)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x.view(-1),
        lambda x: x[3],
        lambda x: x[:, ::-1],
        lambda x: x[[0, 3]],
        lambda x: x[:, torch.tensor([0, 8]), torch.tensor([0, 1])],
        lambda x: x[:, torch.eye(8, dtype=torch.bool)],
        lambda x: x.permute(0, 0, 1),
        lambda x: x.reshape(5, -1),
        lambda x: x.expand(4, -1, -1),
        lambda x: x[:1].expand(3, -1, -1).add_(1),
        lambda x: x.as_strided((99, 99), (99, 1)),
        lambda x: torch.cat([x, x[:, 1:]]),
        lambda x: x + x[:, 1:],
        lambda x: x.add_(x / 2),
        lambda x: torch.zeros(3, 8, 11).copy_(x),
        lambda x: F.pad(x, (1, 1), value=999),
    ],
)
def test_errors_are_torchs(misuse, folder):
    errors = []
    for kind in (torch.utils.data.DataLoader, DataLoader):
        with pytest.raises((ValueError, IndexError, RuntimeError)) as caught:
            next(iter(kind(Transformed(folder, v1.Compose([BYTES, misuse])), 2)))
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]
