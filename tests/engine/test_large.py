"""Batches that do not fit their memory at once, and files that one thread must decode."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from support.oracles.loading import assert_same_batches
from support.oracles.pipelines import run_graph
from support.writers.images import assert_identical, encode, picture, pillow_pixels, write_folder
from support.writers.jpeg_writer import never_in_step
from torchvision import transforms
from torchvision.datasets import ImageFolder

from torchdali import DataLoader, decode_images
from torchdali._engine import job
from torchdali._runtime import memory


def write_files(root, files):
    (root / "class").mkdir()
    for number, file in enumerate(files):
        (root / "class" / f"{number:02}.jpg").write_bytes(file)
    return root


@pytest.mark.large
def test_scans_that_never_fall_into_step(decoder, sent_to_pillow, tmp_path):
    good = encode(picture(300, 200))
    files = [good, never_in_step(1100, 900, True), never_in_step(1000, 700, False), good]
    files.append(never_in_step(1300, 700, True))
    for file, image in zip(files, decode_images(files, decoder), strict=True):
        assert_identical(image, pillow_pixels(file))
    crop = transforms.Compose([transforms.CenterCrop((90, 70)), transforms.PILToTensor()])
    dataset = ImageFolder(write_files(tmp_path, files), crop)
    ((images, _),) = DataLoader(dataset, len(files), device=decoder)
    assert_identical(images, torch.stack([image for image, _ in dataset]))
    assert sent_to_pillow == []


def test_a_damaged_scan_that_never_falls_into_step(decoder):
    file = never_in_step(1100, 900, True)
    file = file[:-900] + b"\xfe" * 9 + file[-891:]
    assert_identical(decode_images([file], decoder)[0], pillow_pixels(file))


@pytest.fixture
def most_held(monkeypatch):
    """Leaves Pillow room for three small images, and notes how many a batch holds at once."""
    counts, supply = [], job.Job._supply

    def spy(own, context):
        supply(own, context)
        counts.append(len(own._supplied))

    monkeypatch.setattr(memory, "_MOST_PILLOW_PIXELS", 3 * 50 * 40)
    monkeypatch.setattr(job.Job, "_supply", spy)
    return lambda: max(counts)


def test_pillows_images_come_a_few_at_a_time(device, most_held, tmp_path):
    files = [encode(picture(50, 40, n).convert("CMYK" if n % 4 else "RGB")) for n in range(20)]
    files[13] = files[13][:700]
    resize = transforms.Compose([transforms.Resize((9, 12)), transforms.PILToTensor()])
    dataset = ImageFolder(write_files(tmp_path, files), resize)
    loader = DataLoader(dataset, 20, device=device, on_error="skip")
    ((images, _),) = loader
    assert_identical(images, torch.stack([dataset[n][0] for n in range(20) if n != 13]))
    assert (most_held(), loader.report().pillow_decoded) == (3, 14)


def test_images_that_are_put_off_still_turn_upright(most_held, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    files = [encode(picture(50, 40, n).convert("CMYK"), exif=exif) for n in range(9)]
    root = write_files(tmp_path, files)

    def graph(dali):
        encoded, _ = dali.fn.readers.file(file_root=root)
        return dali.fn.decoders.image_crop(encoded, crop=(50, 40))

    ((_, images),) = run_graph(graph, 9)[0]
    for file, image in zip(files, images, strict=True):
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
        assert np.array_equal(image, upright.convert("RGB"))
    assert most_held() == 3


def test_a_large_staging_buffer_is_given_back():
    buffers = memory.StagingBuffers(torch.device("cpu"))
    buffers.give_back(buffers.take(1, at_least=3 << 30))
    assert buffers.take(256).numel() <= 64 << 20


@pytest.mark.gpu
@pytest.mark.parametrize("cache", [None, "gpu"])
def test_files_beyond_torchs_pinned_memory_get_our_own(cache, tmp_path, monkeypatch):
    unpinned, unpin = [], memory._unpin
    monkeypatch.setattr(memory, "_MOST_PINNED_BYTES", 1000)
    monkeypatch.setattr(memory, "_unpin", lambda *how: unpinned.append(unpin(*how)))
    assert memory.StagingBuffers(torch.device("cuda", 0)).take(1).is_pinned()
    assert len(unpinned) == 1
    dataset = ImageFolder(write_folder(tmp_path, 20, [(300, 200)]), transforms.PILToTensor())
    loader = DataLoader(dataset, 2, device="cuda", cache=cache)
    for _ in range(2):
        assert_same_batches(loader, torch.utils.data.DataLoader(dataset, 2))
    assert len(unpinned) > 2


def test_staging_buffers_keep_one_size_near_a_power_of_two():
    buffers, sizes = memory.StagingBuffers(torch.device("cpu")), []
    for file_bytes in 105_000, 104_000, 106_000, 103_000, 10_000:
        buffers.note_use(256, 256 * file_bytes)
        sizes.append(buffers.take(256).numel() >> 20)
    assert sizes == [64, 64, 64, 64, 4]
