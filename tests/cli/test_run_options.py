"""The injected loader under each option of `torchdali run`, in this process."""

import contextlib
import gc
import multiprocessing.util
import sys
import weakref

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from support.oracles.loading import assert_same_batches
from torchvision.datasets import ImageFolder

import torchdali
from torchdali._engine import devices
from torchdali._loader.run import records
from torchdali._loader.run.host_errors import is_host_error
from torchdali._loader.run.injected import DataLoader
from torchdali._loader.run.settings import RunSettings

pytestmark = pytest.mark.filterwarnings("ignore:torchdali")

RANDOM = v1.Compose([v1.RandomResizedCrop(8), v1.ToTensor()])
UNCOMPILED = v1.Compose([v1.CenterCrop(8), v1.Lambda(lambda image: image), v1.ToTensor()])


@pytest.fixture
def under_run(monkeypatch, capsys):
    """Takes the options, and returns a function that gives the lines of the exit."""
    at_exit = []
    monkeypatch.setenv("TORCHDALI_RUN", "")
    monkeypatch.setenv("TORCHDALI_DEVICE", "cpu")
    monkeypatch.setattr(sys, "exit", sys.exit)
    monkeypatch.setitem(vars(sys), "last_value", None)
    monkeypatch.setattr(records, "_records", {})
    finalize = multiprocessing.util.Finalize

    def keep_ours(owner, function, *arguments, **options):
        if function.__module__ == records.__name__:
            return at_exit.append(function)
        return finalize(owner, function, *arguments, **options)

    monkeypatch.setattr(multiprocessing.util, "Finalize", keep_ours)

    def end():
        at_exit[0]()
        return capsys.readouterr().err.splitlines()

    def start(**options):
        RunSettings(**options).export()
        return end

    return start


@pytest.mark.parametrize("route", ["traced", "stock"])
def test_a_slower_route_gives_the_stock_crops(route, under_run, folder):
    end, dataset = under_run(route=route), ImageFolder(folder, RANDOM)
    torch.manual_seed(0)
    batches = list(DataLoader(dataset, 8, shuffle=True))
    torch.manual_seed(0)
    assert_same_batches(batches, torch.utils.data.DataLoader(dataset, 8, shuffle=True))
    [line] = end()
    assert f"{route} route" in line


@pytest.mark.parametrize("route", ["compiled", "traced", "stock"])
def test_loaders_without_images_run_on_any_route(route, under_run):
    under_run(route=route, verify=True)
    batches = iter(DataLoader(range(4), 2))
    assert (len(batches), [batch.tolist() for batch in batches]) == (2, [[0, 1], [2, 3]])


def test_the_compiled_route_refuses_images_that_it_cannot_serve(under_run, folder):
    under_run(route="compiled")
    assert len(list(DataLoader(ImageFolder(folder, RANDOM), 8))) == 3
    with pytest.raises(ValueError, match=r"--route compiled cannot serve this loader.*Lambda"):
        next(iter(DataLoader(ImageFolder(folder, UNCOMPILED), 8)))
    assert len(list(DataLoader(ImageFolder(folder, UNCOMPILED), 8, route="traced"))) == 3


def test_the_device_is_the_default_of_every_loader(under_run, folder, monkeypatch):
    under_run()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert devices.choose_device(None) == torch.device("cpu")
    for loader in DataLoader, torchdali.DataLoader:
        assert next(iter(loader(ImageFolder(folder, UNCOMPILED))))[0].is_cpu


def test_verify_runs_once_and_changes_no_batch(under_run, folder):
    def two_epochs():
        torch.manual_seed(0)
        loader = DataLoader(ImageFolder(folder, RANDOM), 4, shuffle=True)
        return [*loader, *loader]

    expected = two_epochs()
    end = under_run(verify=True)
    assert_same_batches(two_epochs(), expected)
    lines = end()
    [verdict] = [line for line in lines if "4 batches" in line]
    assert "--verify (ImageFolder)" in verdict and "equal" in verdict
    [summary] = [line for line in lines if "accelerated" in line]
    assert "46 of 46 images" in summary


class TellsTheLoadersApart:
    """Its values depend on who asks, which is the one way to make the batches differ."""

    def __len__(self):
        return 4

    def __getitem__(self, index):
        frame = sys._getframe()
        while frame and frame.f_globals["__name__"] != "torchdali._loader.routes.stock":
            frame = frame.f_back
        return int(frame is None)


class Unseeded(TellsTheLoadersApart):
    def __getitem__(self, index):
        return np.random.default_rng().random()


def test_verify_fails_on_a_difference_but_not_where_it_cannot_compare(under_run):
    end = under_run(verify=True)
    with pytest.raises(RuntimeError, match=r"--verify .* differs .* batch 0"):
        iter(DataLoader(TellsTheLoadersApart(), 2))
    assert len(list(DataLoader(Unseeded(), 2))) == 2
    assert any("cannot compare" in line for line in end())


def test_many_loaders_share_lines_and_are_not_kept(under_run, folder):
    end, dataset = under_run(), ImageFolder(folder, UNCOMPILED)
    loader = DataLoader(dataset, 23)
    ((images, _),) = loader
    loader._stats.recent_batches.append(images)  # As on a GPU.
    kept = [weakref.ref(item) for item in (loader, dataset, images)]
    del loader, dataset, images
    for _ in range(200):
        list(DataLoader(range(2)))
    gc.collect()
    assert [reference() for reference in kept] == [None] * 3
    assert sorted(line.split(" images")[0] for line in end()) == [
        "torchdali: 1 loader (ImageFolder): 23 of 23",
        "torchdali: 200 loaders (range): 0 of 0",
    ]


@pytest.mark.parametrize("caught", [False, True])
@pytest.mark.parametrize("on_gpu", [False, True])
def test_the_note_needs_images_on_a_gpu(caught, on_gpu, under_run, folder, monkeypatch):
    end = under_run()
    monkeypatch.delenv("TORCHDALI_DEVICE")
    loader = DataLoader(ImageFolder(folder, RANDOM) if on_gpu else range(2))
    next(iter(loader))
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    error = TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu()")
    if caught:
        with contextlib.suppress(SystemExit):
            try:
                raise error
            except TypeError:
                sys.exit(1)
    else:
        sys.last_value = error
    assert ("--device cpu" in end()[0]) == on_gpu


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Expected all tensors to be on the same device, but found at least two devices", True),
        ("Input type (torch.cuda.FloatTensor) and weight type (torch.FloatTensor) should", True),
        ("Input type (CUDAFloatType) and weight type (CPUFloatType) should be the same", True),
        ("Tensor for argument #2 'mat1' is on CPU, but expected it to be on GPU", True),
        ("cannot pin 'torch.cuda.FloatTensor' only dense CPU tensors can be pinned", True),
        ("Input type (torch.cuda.HalfTensor) and weight type (torch.cuda.FloatTensor)", False),
        ("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of", False),
        ("mat1 and mat2 shapes cannot be multiplied", False),
    ],
)
def test_errors_about_the_host_are_told_from_others(message, expected):
    outer = ValueError("the step failed")
    outer.__cause__ = RuntimeError(message)
    assert is_host_error(outer) == expected
