"""Epochs start afresh, errors come at their turn, and nothing is left behind."""

import copy
import gc
import inspect
import os
import pickle
import signal
import sysconfig
import threading

import pytest
import torch
import torchvision.transforms as v1
from support.cases.ways import our_threads, thread_ids, until_none
from support.oracles.loading import labels_of, numbered
from support.writers.images import picture, write_folder
from torchvision.datasets import ImageFolder

from torchdali import DataLoader
from torchdali._engine import job

SMALL = v1.Compose([v1.Resize((20, 20)), v1.ToTensor()])


@pytest.fixture
def dataset(folder):
    return numbered(folder, SMALL)


def test_it_is_torchs_loader_with_the_users_own_objects(dataset):
    ours = list(inspect.signature(DataLoader.__init__).parameters.values())
    stock = inspect.signature(torch.utils.data.DataLoader.__init__).parameters.values()
    assert [(p.name, p.default, p.kind) for p in ours[: len(stock)]] == [
        (p.name, p.default, p.kind) for p in stock
    ]
    sampler = [3, 1, 2]
    loader = DataLoader(dataset, 2, sampler=sampler, dtype=torch.half)
    assert labels_of(loader) == sampler
    assert isinstance(loader, torch.utils.data.DataLoader)
    assert loader.dataset is dataset and loader.sampler is sampler
    assert loader.collate_fn is torch.utils.data.default_collate
    assert len(loader) == len(iter(loader)) == 2


def test_a_used_loader_can_be_copied_and_pickled(dataset, device):
    loader = DataLoader(dataset, 8, device=device)
    next(iter(loader))
    for twin in (copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))):
        assert labels_of(twin) == list(range(23))


@pytest.mark.parametrize("persistent", [False, True])
def test_every_iter_is_a_fresh_epoch(persistent, dataset, device):
    loader = DataLoader(dataset, 4, num_workers=2, persistent_workers=persistent, device=device)
    whole = list(range(23))
    assert labels_of(loader) == whole
    for _ in range(2):
        batches = iter(loader)
        assert labels_of(next(batches) for _ in range(len(loader))) == whole
    for _ in loader:
        break
    assert labels_of(loader) == whole
    assert list(batches) == list(batches) == []


def test_iterators_of_one_loader_are_independent(dataset, device):
    loader = DataLoader(dataset, 4, device=device)
    for first, second in zip(loader, loader, strict=True):
        assert torch.equal(first[0], second[0])


def test_empty_and_endless_samplers(dataset):
    assert list(DataLoader(dataset, 64, drop_last=True)) == []
    batches = iter(DataLoader(dataset, 3, sampler=iter(lambda: 7, None)))
    assert labels_of(next(batches) for _ in range(20)) == [7] * 60


@pytest.mark.parametrize("damage", ["missing", "empty", "cut off", "text"])
def test_a_bad_file_fails_at_its_turn_and_harms_nothing_else(damage, tmp_path, device):
    dataset = ImageFolder(write_folder(tmp_path, 12), SMALL)
    loader = DataLoader(dataset, 2, num_workers=2, device=device)
    expected = [images for images, _ in loader]
    bad = tmp_path / dataset.samples[5][0]
    sound = bad.read_bytes()
    bad.write_bytes({"cut off": sound[: len(sound) // 2], "text": b"404"}.get(damage, b""))
    if damage == "missing":
        bad.unlink()

    batches = iter(loader)
    delivered = [next(batches), next(batches)]
    with pytest.raises(OSError, match=bad.name):
        next(batches)
    delivered += batches
    bad.write_bytes(sound)
    delivered += loader
    for (images, _), wanted in zip(delivered, expected[:2] + expected[3:] + expected, strict=True):
        assert torch.equal(images, wanted)


@pytest.mark.parametrize(
    ("geometry", "error", "message"),
    [
        (v1.RandomCrop(500), ValueError, r"000\.jpg: the crop size 500x500 is larger"),
        (v1.Resize(30), RuntimeError, r"equal size, but .*000\.jpg gives .* and .*003\.jpg gives"),
    ],
)
def test_geometry_that_does_not_fit_names_the_file(geometry, error, message, folder, device):
    dataset = ImageFolder(folder, v1.Compose([geometry, v1.ToTensor()]))
    with pytest.raises(error, match=message):
        next(iter(DataLoader(dataset, 4, device=device)))


def test_errors_of_the_sampler_and_the_target_transform_come_at_their_turn(dataset):
    def sampler():
        yield from (1, 0, 1)
        raise KeyError("no more")

    dataset.target_transform = lambda target: 1 // target
    batches = iter(DataLoader(dataset, sampler=sampler()))
    for error in (ZeroDivisionError, KeyError):
        assert labels_of([next(batches)]) == [1]
        with pytest.raises(error):
            next(batches)
    assert list(batches) == []


def test_wrong_arguments_are_named(dataset):
    for name, value in [
        ("device", "gpu"),
        ("dtype", torch.int32),
        ("memory_format", "NHWC"),
        ("route", "fast"),
        ("shard", True),
        ("on_error", "ignore"),
    ]:
        with pytest.raises(ValueError, match=f"{name} must be .*, got"):
            DataLoader(dataset, **{name: value})
    with pytest.raises(ValueError, match="would destroy"):
        iter(DataLoader(dataset, dtype=torch.uint8))


def test_timeout(dataset, tmp_path, monkeypatch):
    dataset.samples[3] = (tmp_path / "slow.bmp", 3)
    picture(9, 9).save(tmp_path / "slow.bmp")
    released, decode = threading.Event(), job.decode_with_pillow
    monkeypatch.setattr(
        job, "decode_with_pillow", lambda *what, **how: released.wait(60) and decode(*what, **how)
    )
    batches = iter(DataLoader(dataset, 23, num_workers=1, timeout=0.5))
    with pytest.raises(RuntimeError, match=r"timed out after 0\.5 seconds"):
        next(batches)
    released.set()
    assert labels_of(batches) == list(range(23))


def test_report(dataset):
    loader = DataLoader(dataset, 4, worker_init_fn=print)
    assert (loader.report().route, loader.report().samples) == ("compiled", 0)
    next(iter(loader))
    list(loader)
    report = loader.report()
    assert (report.samples, report.pillow_decoded, report.reasons) == (27, 0, [])
    assert report.wait_seconds > 0
    assert "compiled" in str(report)
    assert "worker_init_fn is not used" in str(report)


def test_ctrl_c_ends_the_wait_and_the_next_epoch_works(dataset, tmp_path, monkeypatch):
    dataset.samples[0] = (tmp_path / "slow.bmp", 0)
    picture(9, 9).save(tmp_path / "slow.bmp")
    released, decode = threading.Event(), job.decode_with_pillow

    def interrupt_and_stall(*what, **how):
        if not released.is_set():
            os.kill(os.getpid(), signal.SIGINT)
        return released.wait(60) and decode(*what, **how)

    monkeypatch.setattr(job, "decode_with_pillow", interrupt_and_stall)
    loader = DataLoader(dataset, 4)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(loader)
    finally:
        signal.signal(signal.SIGINT, previous)
        released.set()
    assert labels_of(loader) == list(range(23))


def test_threads_are_num_workers_and_end_with_the_iterator(dataset, device):
    earlier = thread_ids()
    dataset.samples[1] = dataset.samples[5] = ("missing.jpg", 0)
    gc.disable()  # Reference counts alone must do it.
    try:
        batches = iter(DataLoader(dataset, 2, num_workers=3, device=device))
        try:
            next(batches)
        except FileNotFoundError:
            next(batches)
        assert our_threads(earlier).count("torchdali\n") == 3
        del batches
        # That build frees the error only when the thread that made it wakes, or in a collection.
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            gc.collect()
        assert until_none(lambda: our_threads(earlier)) == []
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore:This process")
def test_a_forked_child_can_start_its_own_epoch_but_not_continue_ours(dataset):
    loader = DataLoader(dataset, 4, device="cpu")
    inherited = iter(loader)
    if (child := os.fork()) == 0:
        try:
            with pytest.raises(RuntimeError, match="forked"):
                next(inherited)
            del inherited
            os._exit(labels_of(loader) != list(range(23)))
        finally:
            os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
    assert labels_of(inherited) == list(range(23))
