"""A worker_init_fn takes effect, and one that only seeds keeps the compiled route."""

import argparse
import functools
import multiprocessing
import os
import random
import signal
import time
import warnings

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from PIL import Image, ImageFile  # noqa: F401
from support.oracles.loading import assert_same_batches, labels_of, numbered
from torch.utils.data import get_worker_info

from torchdali import DataLoader
from torchdali._loader.compile import worker_init, worker_trial

pytestmark = pytest.mark.filterwarnings("ignore:torchdali")
OFFSET = 0


def small():
    return v1.Compose([v1.Resize((9, 9)), v1.ToTensor()])


def seed_worker(worker):
    seed = torch.initial_seed() % 2**32
    np.random.seed(seed)
    random.seed(seed)


def seed_everything(worker, arguments):
    os.environ["PYTHONHASHSEED"] = str(arguments.seed)
    torch.backends.cudnn.deterministic = True
    torch.manual_seed(arguments.seed + worker)
    torch.cuda.manual_seed_all(arguments.seed + worker)
    print("seeded")


def one_thread(worker):
    import cv2

    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    seed_worker(worker)


class DataModule:
    def __init__(self, dataset):
        self.dataset, self.seed = dataset, 3

    def seed_worker(self, worker):
        self.generator = np.random.default_rng(self.seed + worker)


def of_library(module, name, **keywords):
    return lambda _: functools.partial(getattr(pytest.importorskip(module), name), **keywords)


SEEDERS = {
    "torch's": lambda _: seed_worker,
    "lambda": lambda _: lambda worker: np.random.seed(np.random.get_state()[1][0] + worker),
    "builtin": lambda _: np.random.seed,
    "partial": lambda _: functools.partial(seed_everything, arguments=argparse.Namespace(seed=1)),
    "threads": lambda _: pytest.importorskip("cv2") and one_thread,
    "method": lambda dataset: DataModule(dataset).seed_worker,
    "reads the dataset": lambda _: lambda worker: random.seed(len(get_worker_info().dataset)),
    "Lightning's": of_library("lightning.fabric.utilities.seed", "pl_worker_init_function", rank=0),
    "timm's": of_library("timm.data.loader", "_worker_init", worker_seeding="all"),
}


@pytest.mark.parametrize("name", SEEDERS)
def test_seeding_keeps_the_compiled_route_and_its_batches(name, folder, capfd):
    dataset = numbered(folder, v1.Compose([v1.RandomResizedCrop(9), v1.ToTensor()]))
    function = SEEDERS[name](dataset)

    def epoch(function):
        torch.manual_seed(0)
        arguments = {"num_workers": 2, "worker_init_fn": function, "route": "compiled"}
        return list(DataLoader(dataset, 8, True, **arguments))

    assert_same_batches(epoch(function), epoch(None))
    assert "seeded" not in capfd.readouterr().out


def hidden(statement):
    """Reading this function shows nothing, so only a trial can find its effect."""
    code = compile(statement, "<statement>", "exec")
    return lambda worker: exec(code, {**globals(), "worker": worker})


def relabel(worker):
    get_worker_info().dataset.target_transform = lambda label: label + 1


def now_and_then(worker):
    if random.random() < 1e-9:
        get_worker_info().dataset.transform = None


def shift(worker):
    global OFFSET
    OFFSET = 100


EFFECTS = [
    (relabel, "relabel may change the dataset"),
    (now_and_then, "may change the dataset"),
    (lambda _: setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True), "may change something in PIL"),
    (lambda _: get_worker_info().dataset.samples.reverse(), "changes the dataset"),
    (shift, "changes the dataset"),
    (lambda _: os.chdir("/"), "changes the working directory"),
    (lambda _: torch.set_default_dtype(torch.float64), "changes torch's default dtype"),
    (hidden("get_worker_info().dataset.transform.transforms[0].size = 5, 5"), "changes the data"),
    (hidden("if worker == 1: Image.MAX_IMAGE_PIXELS = None"), "changes PIL.Image.MAX_IMAGE_PIXELS"),
    (hidden("Image.register_open('NEW', id, lambda _: False)"), "changes Pillow's formats"),
    (hidden("v1.Resize.forward = lambda _, i: i.crop((0, 0, 9, 9))"), "Resize.forward is replaced"),
    (lambda _: warnings.simplefilter("error", BytesWarning), "which warnings are errors"),
]


@pytest.mark.parametrize(("function", "reason"), EFFECTS, ids=[reason for _, reason in EFFECTS])
def test_what_it_sets_takes_effect(function, reason, folder):
    dataset = numbered(folder, small())
    dataset.target_transform = lambda label: label + OFFSET
    arguments = {"batch_size": 12, "num_workers": 2, "worker_init_fn": function}
    with pytest.raises(ValueError, match=f"worker_init_fn .*{reason}"):
        iter(DataLoader(dataset, route="compiled", **arguments))
    loader = DataLoader(dataset, device="cpu", **arguments)
    assert_same_batches(loader, torch.utils.data.DataLoader(dataset, **arguments))


def test_effects_outside_the_worker_happen_once(folder, tmp_path):
    calls = multiprocessing.Value("i")

    def count(worker):
        with calls.get_lock():
            calls.value += 1

    def log(worker):
        with open(tmp_path / "log", "a") as file:
            file.write(str(worker))

    for function in count, log:
        list(DataLoader(numbered(folder, small()), 12, num_workers=2, worker_init_fn=function))
    assert (calls.value, sorted((tmp_path / "log").read_text())) == (2, ["0", "1"])


def test_its_error_reaches_the_user(folder):
    def too_large(worker):
        np.random.seed(torch.initial_seed())

    loader = DataLoader(numbered(folder, small()), 12, num_workers=1, worker_init_fn=too_large)
    with pytest.raises(ValueError, match="Seed must be between"):
        list(loader)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda _: time.sleep(60), "did not return within 0.2 seconds"),
        (lambda _: signal.raise_signal(signal.SIGKILL), "ended the process"),
    ],
)
def test_a_trial_that_does_not_end_well_is_not_trusted(function, reason, folder, monkeypatch):
    if "within" in reason:
        monkeypatch.setattr(worker_trial, "_PATIENCE_SECONDS", 0.2)
    arguments = {"num_workers": 1, "worker_init_fn": function, "route": "compiled"}
    with pytest.raises(ValueError, match=reason):
        iter(DataLoader(numbered(folder, small()), **arguments))


def test_it_is_tried_again_only_when_what_it_refers_to_changes(folder, monkeypatch):
    trials, schedule = [], {"late": False}
    monkeypatch.setattr(
        worker_init,
        "try_in_a_worker",
        lambda *arguments, **how: (
            trials.append(1) or worker_trial.try_in_a_worker(*arguments, **how)
        ),
    )

    def shift_late(worker):
        if schedule["late"]:
            shift(worker)

    dataset = numbered(folder, small())
    dataset.target_transform = lambda label: label + OFFSET
    loader = DataLoader(dataset, 12, num_workers=1, worker_init_fn=shift_late)
    assert (labels_of(loader)[0], labels_of(loader)[0], len(trials)) == (0, 0, 1)
    schedule["late"] = True
    assert (labels_of(loader)[0], len(trials)) == (100, 2)


def test_without_workers_it_is_never_called(folder):
    loader = DataLoader(numbered(folder, small()), 12, worker_init_fn=relabel, route="compiled")
    assert labels_of(loader) == list(range(23))


def test_a_spawning_loader_that_only_seeds_is_compiled(folder):
    arguments = {"num_workers": 1, "multiprocessing_context": "spawn", "route": "compiled"}
    loader = DataLoader(numbered(folder, small()), 12, worker_init_fn=seed_worker, **arguments)
    assert labels_of(loader) == list(range(23))
