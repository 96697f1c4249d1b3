"""Loaders to compare."""

import io
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import torch
from torchvision.datasets import ImageFolder

import torchdali
from support.forking import shared_server
from support.writers.images import assert_identical

ROOT = Path(__file__).parents[3]
_MOST_SECONDS = 240


def assert_same_batches(ours, stock):
    ours, stock = list(ours), list(stock)
    assert len(ours) == len(stock) > 0
    for number, (batch, expected) in enumerate(zip(ours, stock, strict=True)):
        assert type(batch) is type(expected)
        for part, expected_part in zip(batch, expected, strict=True):
            assert type(part) is type(expected_part)
            assert_identical(part, expected_part, f"in batch {number}")


def assert_compiles_exactly(dataset, device, **arguments):
    loader = torchdali.DataLoader(dataset, device=device, **arguments)
    assert_same_batches(loader, torch.utils.data.DataLoader(dataset, **arguments))
    report = loader.report()
    assert (report.route, report.reasons) == ("compiled", [])
    return report


def run_python(*arguments, **environment):
    """Runs Python, with the package under test.

    A script or module starts in a fork that has imported torch and torchdali, unless the test sets
    one of Python's own variables. Code after `-c` always gets a fresh interpreter.
    """
    path = [str(Path(torchdali.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, path)), **environment}
    if arguments[0] != "-c" and not any(name.startswith("PYTHON") for name in environment):
        return shared_server().run(arguments, env, _MOST_SECONDS)[1]
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=env,
        capture_output=True,
        text=True,
        timeout=_MOST_SECONDS,
        check=False,
    )


def output_of(*arguments, **environment):
    result = run_python(*arguments, **environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_script(source, *arguments, **environment):
    return output_of("-c", textwrap.dedent(source), *arguments, **environment)


def torchrun(port):
    """Python's arguments for starting two ranks."""
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    return ["-m", "torch.distributed.run", "--nproc-per-node=2", *address]


def numbered(root, transform):
    """An ImageFolder whose labels are its indices."""
    dataset = ImageFolder(root, transform)
    dataset.samples = [(path, index) for index, (path, _) in enumerate(dataset.samples)]
    return dataset


def labels_of(batches):
    return [label for _, labels in batches for label in labels.tolist()]


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def environment_for(device):
    """Keeps a program that takes a GPU if it finds one on the CPU."""
    return {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
