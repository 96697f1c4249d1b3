"""`cache="ram"` and `cache="gpu"`."""

import copy
import gc
import os
import pickle
import re
import shutil
from pathlib import Path

import pytest
import torch
import torchvision.transforms as v1
from PIL import Image
from support.oracles.loading import assert_same_batches, run_script
from support.writers.images import encode, picture, write_folder
from support.writers.jpeg_writer import never_in_step
from torchvision.datasets import ImageFolder

from torchdali import DataLoader, wrap
from torchdali._loader.routes import caching
from torchdali._loader.run import injected

TRAINING = v1.Compose([v1.RandomResizedCrop(24), v1.RandomHorizontalFlip(), v1.ToTensor()])
CENTRE = v1.Compose([v1.CenterCrop(24), v1.ToTensor()])


@pytest.fixture
def root(tmp_path):
    """16 files, of every kind that is read in a way of its own."""
    root, image = write_folder(tmp_path / "images", 12), picture(90, 120)
    others = [encode(image, "BMP"), encode(image, progressive=True), encode(picture(1500, 1100))]
    for number, file in enumerate([*others, encode(image)[:-1500] + b"\xff\xd9"]):
        (root / "class0" / f"other{number}.jpg").write_bytes(file)
    return root


@pytest.fixture(
    params=[
        "ram cpu",
        "gpu cpu",
        pytest.param("ram cuda", marks=pytest.mark.gpu),
        pytest.param("gpu cuda", marks=pytest.mark.gpu),
    ]
)
def cached(request, monkeypatch):
    """A loader's options. On the CPU, host tensors stand for the GPU's."""
    monkeypatch.setattr(caching, "_require_gpu", lambda device: device)
    cache, device = request.param.split()
    return {"cache": cache, "device": device, "cache_bytes": 1e8}


def overhead(cached):
    """For each file: its path, its place in the index and, for the GPU, its header."""
    return 500 if cached["cache"] == "ram" else 3000


def bytes_in(root):
    return sum(path.stat().st_size for path in root.glob("*/*"))


def test_later_epochs_need_no_file_and_give_the_same_batches(root, cached):
    def loader(**options):
        generator, dataset = torch.Generator().manual_seed(1), ImageFolder(root, TRAINING)
        return DataLoader(dataset, 3, True, generator=generator, **options)

    plain, keeping, size = loader(device=cached["device"]), loader(**cached), bytes_in(root)
    epochs = [list(plain) for _ in range(3)]
    assert_same_batches(keeping, epochs[0])
    shutil.rmtree(root)
    for epoch in epochs[1:]:
        assert_same_batches(keeping, epoch)
    report = keeping.report()
    assert (report.cached_files, report.notes) == (16, [])
    assert size < report.cached_bytes < size + 16 * overhead(cached)
    assert report.pillow_decoded == plain.report().pillow_decoded
    assert "16 files" in str(report) and "cached" not in str(plain.report())


def test_the_budget_holds_and_the_rest_is_read_anew(root, cached):
    dataset, budget = ImageFolder(root, CENTRE), bytes_in(root) // 20
    loader = DataLoader(dataset, 4, **{**cached, "cache_bytes": budget})
    for _ in range(2):
        assert_same_batches(loader, torch.utils.data.DataLoader(dataset, 4))
    report = loader.report()
    assert 0 < report.cached_files < 16 and report.cached_bytes <= budget
    assert "the cache is full" in report.notes[0]
    shutil.rmtree(root)
    loader.on_error = "skip"
    assert sum(len(labels) for _, labels in loader) == report.cached_files


def test_a_file_that_threads_read_at_once_is_kept_once(root, cached):
    dataset = ImageFolder(root, CENTRE)
    loader = DataLoader(dataset, 64, sampler=[0] * 256, num_workers=8, **cached)
    assert all((images.cpu() == dataset[0][0]).all() for images, _ in loader)
    assert loader.report().cached_bytes < os.path.getsize(dataset.samples[0][0]) + overhead(cached)


@pytest.mark.parametrize("kept_bytes", [0, 20, 700])
def test_a_broken_file_can_be_mended(root, kept_bytes):
    dataset = ImageFolder(root, CENTRE)
    path = Path(dataset.samples[5][0])
    whole = path.read_bytes()
    path.write_bytes(whole[:kept_bytes])
    loader = DataLoader(dataset, 16, device="cpu", cache="ram")
    sizes = set()
    for _ in range(3):
        with pytest.raises(OSError, match=re.escape(str(path))):
            list(loader)
        sizes.add(loader.report().cached_bytes)
    assert (len(sizes), loader.report().cached_files) == (1, 15)
    path.write_bytes(whole)
    assert_same_batches(loader, torch.utils.data.DataLoader(dataset, 16))


@pytest.mark.parametrize("kept_bytes", [20, -900])
def test_a_file_that_broke_its_batch_is_read_again(root, cached, kept_bytes):
    dataset = ImageFolder(root, CENTRE)
    path = root / "class0" / "other2.jpg"
    whole = path.read_bytes()
    path.write_bytes(whole[:kept_bytes])
    loader = DataLoader(dataset, 4, on_error="skip", **cached)
    for _ in range(2):
        assert sum(len(labels) for _, labels in loader) == 15
        assert loader.report().cached_files == 15
    path.write_bytes(whole)
    assert_same_batches(loader, torch.utils.data.DataLoader(dataset, 4))


def test_damage_that_only_a_later_crop_meets_needs_no_file(tmp_path, cached):
    (tmp_path / "class").mkdir()
    (tmp_path / "class" / "a.jpg").write_bytes(encode(picture(90, 400))[:-300] + b"\xff\xd9")
    (tmp_path / "class" / "b.jpg").write_bytes(never_in_step(1100, 900, True))
    dataset = ImageFolder(tmp_path, v1.ToTensor())
    expected = list(torch.utils.data.DataLoader(dataset))
    dataset.transform = CENTRE
    loader = DataLoader(dataset, **cached)
    list(loader)
    shutil.rmtree(tmp_path / "class")
    dataset.transform = v1.ToTensor()
    assert_same_batches(loader, expected)


def test_abandoned_epochs_leave_whole_files(root, cached):
    dataset = ImageFolder(root, CENTRE)
    loader = DataLoader(dataset, 2, shuffle=True, **cached)
    for _ in range(6):
        next(iter(loader))
    in_order = DataLoader(dataset, 2, **cached)
    in_order._file_cache = loader._file_cache
    assert_same_batches(in_order, torch.utils.data.DataLoader(dataset, 2))
    assert in_order.report().cached_files == 16
    assert in_order.report().cached_bytes < bytes_in(root) + 16 * overhead(cached)


def test_a_lowered_pixel_limit_holds_for_kept_files(root, cached, monkeypatch):
    loader = DataLoader(ImageFolder(root, CENTRE), 16, **cached)
    list(loader)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 500_000)
    with pytest.raises(Image.DecompressionBombError, match="other2"):
        list(loader)


@pytest.mark.gpu
@pytest.mark.skipif("PYTORCH_NO_CUDA_MEMORY_CACHING" in os.environ, reason="torch counts nothing")
def test_the_gpus_memory_is_torchs_and_returns_with_the_loader(root):
    gc.collect()
    before = torch.cuda.memory_allocated()
    loader = DataLoader(ImageFolder(root, CENTRE), 1, device="cuda", cache="gpu")
    list(loader)
    held = torch.cuda.memory_allocated() - before
    assert os.path.getsize(root / "class0" / "other2.jpg") < held < bytes_in(root) + 30_000
    total = torch.cuda.get_device_properties(0).total_memory
    assert loader._file_cache.budget == total // 4
    del loader
    gc.collect()
    assert torch.cuda.memory_allocated() <= before


def test_no_room_on_the_gpu_names_the_budget(root, monkeypatch):
    def empty(*size, **options):
        if "memory_format" in options or "pin_memory" in options:
            return allocate(*size, **options)
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(caching, "_require_gpu", lambda device: device)
    dataset, allocate = ImageFolder(root, CENTRE), torch.empty
    loader = DataLoader(dataset, 4, device="cpu", cache="gpu", cache_bytes=1e8)
    batches = iter(loader)
    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError, match="cache_bytes"):
        patch.setattr(torch, "empty", empty)
        list(batches)
    assert_same_batches(loader, torch.utils.data.DataLoader(dataset, 4))


def test_it_follows_the_loaders_arguments_and_samples(root):
    dataset = ImageFolder(root, CENTRE)
    loader = wrap(torch.utils.data.DataLoader(dataset, 4), device="cpu", cache="ram")
    list(loader)
    dataset.samples.reverse()
    assert_same_batches(loader, torch.utils.data.DataLoader(dataset, 4))
    for loader.cache, loader.cache_bytes, files in ("ram", 1, 0), ("ram", 1e8, 16), (None, None, 0):
        list(loader)
        assert loader.report().cached_files == files


def test_an_iterator_outlives_its_loaders_cache(root, cached):
    dataset = ImageFolder(root, CENTRE)
    loader = DataLoader(dataset, 1, **cached)
    list(loader)
    batches = iter(loader)
    del loader
    gc.collect()
    assert_same_batches(batches, torch.utils.data.DataLoader(dataset, 1))


def test_copies_start_empty(root, cached):
    loader = DataLoader(ImageFolder(root, CENTRE), 4, **cached)
    batches = list(loader)
    for other in copy.deepcopy(loader), pickle.loads(pickle.dumps(loader)):
        assert other.report().cached_files == 0
        assert_same_batches(other, batches)
        assert other.report().cached_files == 16


@pytest.mark.slow
def test_a_forked_child_has_its_own_and_memory_is_returned(root):
    source = """
    import gc, os, sys, torch, torchdali
    import torchvision.transforms as v1
    from torchvision.datasets import ImageFolder

    def reserved():
        return int(open("/proc/self/statm").read().split()[0]) * 4096 >> 36

    dataset = ImageFolder(sys.argv[1], v1.Compose([v1.CenterCrop(8), v1.PILToTensor()]))
    loader = torchdali.DataLoader(dataset, 16, device="cpu", cache="ram", cache_bytes=1 << 36)
    ((first, _),) = loader
    if os.fork() == 0:
        before = loader.report().cached_files
        ((again, _),) = loader
        print(before, torch.equal(first, again), loader.report().cached_files, flush=True)
        os._exit(0)
    print(os.wait()[1], reserved())
    del loader
    gc.collect()
    print(reserved())
    """
    assert run_script(source, root).split() == ["0", "True", "16", "0", "1", "0"]


def test_an_unedited_script_may_use_the_name_for_its_own(folder):
    loader = injected.DataLoader(ImageFolder(folder, CENTRE), 23, device="cpu")
    loader.cache = {}
    assert len(list(loader)) == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cache": True}, ValueError, "cache must be None, 'ram', 'gpu' or 'disk', got True"),
        ({"cache_dir": "a"}, ValueError, "cache_dir='a' needs cache='disk'"),
        ({"cache": "disk", "cache_dir": "s3://a/b"}, ValueError, "must be a local folder"),
        ({"cache": "gpu"}, ValueError, "cache='gpu' needs a GPU"),
        ({"cache_bytes": 5}, ValueError, "cache_bytes=5 needs cache="),
        *[
            ({"cache": "ram", "cache_bytes": bad}, ValueError, "cache_bytes must be a positive")
            for bad in (0, -1, "1GB", True, float("nan"), float("inf"))
        ],
        ({"cache": "ram", "cache_bytes": 2**62}, MemoryError, "cannot reserve cache_bytes="),
        ({"cache": "ram", "route": "traced"}, ValueError, "compiled route, but route='traced'"),
        ({"cache": "ram", "collate_fn": list}, ValueError, "compiled route, but collate_fn"),
    ],
)
def test_wrong_arguments_are_named(folder, options, error, message):
    with pytest.raises(error, match=message):
        iter(DataLoader(ImageFolder(folder, CENTRE), device="cpu", **options))
