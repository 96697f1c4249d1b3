"""The choice of device, and builds that cannot serve it."""

import os
from types import SimpleNamespace

import pytest
import torch
from support.oracles.loading import run_script

from torchdali._engine import devices
from torchdali._engine.engine import Engine
from torchdali._runtime import native


@pytest.fixture
def four_gpus(monkeypatch):
    state = SimpleNamespace(started=False, current=0)

    def set_device(index):
        state.started, state.current = True, index

    monkeypatch.delenv("LOCAL_RANK", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: state.started)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: state.current)
    monkeypatch.setattr(torch.cuda, "set_device", set_device)
    return state


def test_the_given_device_comes_first(four_gpus, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    for given, expected in [("cuda:3", "cuda:3"), (2, "cuda:2"), (torch.device("cpu"), "cpu")]:
        assert devices.choose_device(given) == torch.device(expected)
    assert not four_gpus.started
    with pytest.raises(ValueError, match="finds 4 GPU"):
        devices.choose_device("cuda:4")


@pytest.mark.parametrize("given", [None, "cuda"])
def test_then_the_current_device_if_cuda_has_started(given, four_gpus, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    torch.cuda.set_device(2)
    assert devices.choose_device(given) == torch.device("cuda:2")


@pytest.mark.parametrize(("local_rank", "index"), [("3", 3), ("5", 1)])
def test_then_the_local_ranks_in_every_epoch(local_rank, index, four_gpus, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", local_rank)
    assert devices.choose_device(None) == devices.choose_device(None) == torch.device("cuda", index)


def test_a_gpu_that_torch_cannot_start_is_an_error_not_the_cpu(four_gpus, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="Update the driver"):
        devices.choose_device(None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert devices.choose_device(None) == torch.device("cpu")
    with pytest.raises(RuntimeError, match="finds no GPU"):
        devices.choose_device("cuda")


def test_a_cpu_only_build_on_a_gpu_machine_names_the_fix(monkeypatch):
    monkeypatch.setattr(native, "ops", lambda: SimpleNamespace(has_cuda=lambda: False))
    with pytest.raises(RuntimeError, match=r"built without CUDA.*CUDA_HOME.*device='cpu'"):
        Engine(torch.device("cuda:7"), 1)


def test_a_missing_driver_names_the_fix():
    if not native.ops().has_cuda() or os.path.exists("/dev/nvidiactl"):
        pytest.skip("needs a CUDA build on a machine without a driver")
    with pytest.raises(RuntimeError, match=r"built with CUDA 1\d\.\d, but found no NVIDIA driver"):
        Engine(torch.device("cuda:0"), 1)


def test_ranks_share_the_cores(monkeypatch):
    monkeypatch.setattr(devices, "usable_cores", lambda: 96)
    for ranks, on_cpu, on_gpu in [
        ("1", 96, 16),
        ("6", 16, 12),
        ("8", 12, 8),
        ("16", 6, 6),
        ("128", 1, 1),
    ]:
        monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
        assert devices.default_threads(torch.device("cpu")) == on_cpu
        assert devices.default_threads(torch.device("cuda")) == on_gpu


@pytest.mark.large
def test_nothing_before_iter_starts_cuda(folder, device):
    script = """
        import sys, torch, torchdali
        from torchvision import datasets, transforms
        loader = torchdali.DataLoader(datasets.ImageFolder(sys.argv[1], transforms.ToTensor()))
        print(loader.report().route, torch.cuda.is_initialized(), next(iter(loader))[0].device)
    """
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {"LOCAL_RANK": "0"}
    expected = "cpu" if device == "cpu" else "cuda:0"
    assert run_script(script, folder, **hidden).split() == ["compiled", "False", expected]
