"""What `torchdali run` hands to Python, and what it refuses."""

import os
import sys
import zipapp
from pathlib import Path

import pytest

from torchdali._cli import main
from torchdali._loader.run.settings import RunSettings, run_settings

FILES = {
    "train.py": "print('trained')",
    "broken.py": "def (",
    "bare": "import sys",
    "package/__main__.py": "",
    "folder/data.txt": "",
    "launch.sh": "ls",
    "launch": "#!/usr/bin/env bash\npython train.py\n",
    "by_pip": "#!/bin/sh\n'''exec' /long/python \"$0\" \"$@\"\n' '''\nimport sys\n",
    "book.ipynb": '{"cells": []}',
    "config.yaml": "model: resnet 50\n",
    "weights.pt": "\x80\0\0",
    "srun": "\x7fELF\0",
}


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Runs the command, and returns Python's arguments in the place of starting it."""
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    zipapp.create_archive(tmp_path / "package", tmp_path / "app.pyz")
    calls = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(os, "execv", lambda program, words: calls.append(words[1:]))

    def run(command):
        main(["run", *command.split()])
        return " ".join(calls.pop())

    return run


@pytest.mark.parametrize(
    "command",
    [
        *("train.py", "broken.py", "bare", "package", "by_pip", "app.pyz"),
        *("-m train", "-m package", "-m json.tool"),
        "train.py -- -5",
        "train.py --route north --r 1 --ver -m x -h",
        "-m train --device tpu -- -m y",
    ],
)
def test_the_target_and_its_arguments_reach_python_unchanged(command, started):
    assert started(command) == command
    assert run_settings() == RunSettings()
    assert started(f"--route traced --device=cpu --verify {command}") == command
    assert run_settings() == RunSettings("traced", verify=True)


def test_an_inner_run_keeps_the_options_that_it_does_not_give(started):
    started("--route stock --device 1 --report out.json train.py")
    assert started("--route traced -mtrain -x") == "-m train -x"
    assert run_settings() == RunSettings("traced", False, os.path.abspath("out.json"))
    assert os.environ["TORCHDALI_DEVICE"] == "cuda:1"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("python train.py --lr 1", "write: torchdali run train.py --lr 1"),
        (f"{sys.executable} -u -m train", "write: torchdali run -m train"),
        ("launch.sh", "launch.sh is a shell script"),
        ("launch", "launch is a shell script"),
        ("folder", "folder is a directory without a __main__.py"),
        ("book.ipynb", "is a notebook"),
        ("config.yaml", "config.yaml is not a Python script"),
        ("weights.pt", "weights.pt is a binary file"),
        ("ls", "ls is a binary file"),
        ("srun train.py", "srun torchdali run"),
        ("lost.py", "no such script: lost.py"),
        ("json.tool", "write: torchdali run -m json.tool"),
        ("SEED=1 train.py", "SEED=1 torchdali run"),
        ("-m lost.train", "no such module: lost.train"),
        ("-m train.py", "leave out -m"),
        ("", "one of the arguments -m script is required"),
        ("--route fast train.py", "invalid choice: 'fast'"),
        ("--device tpu train.py", "invalid device value: 'tpu'"),
        ("--report train.py bare", "will not overwrite train.py"),
        ("--report folder train.py", "will not overwrite folder"),
        ("--report lost/out.json train.py", "lost/out.json"),
    ],
)
def test_a_wrong_command_is_explained(command, message, started, capsys):
    with pytest.raises(SystemExit) as end:
        started(command)
    assert end.value.code != 0
    assert message in capsys.readouterr().err
    assert Path("train.py").read_text() == FILES["train.py"]
