"""The DLIO benchmark, unedited, in each way that it runs on DALI."""

import json
import os
import re
import sys

import pytest
from support.libraries import needs
from support.oracles.loading import output_of, run_python
from support.writers.records import write_tfrecord

pytestmark = [pytest.mark.large, needs("dlio_benchmark"), needs("tensorflow")]
PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])


def write_tfrecords(root):
    """DLIO's generator would need TensorFlow."""
    for part, count in ("train", 16), ("valid", 4):
        (root / part).mkdir(parents=True)
        (root / "index" / part).mkdir(parents=True)
        for number in range(count):
            path = root / part / f"{number}.tfrecord"
            _, index = write_tfrecord(path, [{"image": bytes(64)}])
            os.rename(index, root / "index" / part / f"{path.name}.idx")


def arguments_for(loader, format, epochs, tmp_path):
    if format == "tfrecord":
        write_tfrecords(tmp_path / "data")
    settings = {
        "framework": "pytorch",
        "workflow": {"generate_data": format != "tfrecord", "train": True, "evaluation": True},
        "dataset": {
            "format": format,
            "data_folder": str(tmp_path / "data"),
            "num_files_train": 16,
            "num_files_eval": 4,
            "num_subfolders_train": 0,
            "num_subfolders_eval": 0,
        },
        "reader": {"data_loader": loader, "batch_size": 4, "batch_size_eval": 2},
        "train": {"epochs": epochs, "computation_time": 0},
        "evaluation": {"eval_time": 0},
        "output": {"folder": str(tmp_path / "out")},
    }
    overrides = re.sub(r'"(\w+)":', r"\1:", json.dumps(settings))  # Hydra's keys are unquoted.
    return [f"++workload={overrides}", f"hydra.run.dir={tmp_path / 'hydra'}"]


def check_steps(log, epochs):
    steps = re.findall(r"Ending (epoch|eval).* - (\d+) steps", log)
    assert steps == [("epoch", "4"), ("eval", "2")] * epochs, log


@pytest.mark.slow
def test_the_command(tmp_path):
    result = run_python(
        *["-m", "torchdali", "run", "dlio_benchmark", *arguments_for("dali", "jpeg", 2, tmp_path)],
        PATH=PATH,
        PYTHONPROFILEIMPORTTIME="1",
    )
    imports, log = [], result.stdout
    for line in result.stderr.splitlines(keepends=True):
        if line.startswith("import time:"):
            imports.append(line.split()[-1])
        else:
            log += line
    assert result.returncode == 0, log
    assert (
        "torchdali._dali.execution.executor" in imports
        and "nvidia.dali.backend_impl" not in imports
    )
    check_steps(log, 2)


# On DALI too, `dali` refuses TFRecord, and `native_dali` fails at a second epoch.
OTHER_WAYS = [
    ("dali", "npy", 2),
    ("native_dali", "jpeg", 1),
    ("native_dali", "npy", 1),
    ("native_dali", "tfrecord", 1),
]
# Imports take most of a run's time, so they are shared. DLIO can run only once in a process.
EACH_IN_A_FORK = """
import json, multiprocessing, sys
import pandas, tensorflow, torchvision

def run(arguments):
    from dlio_benchmark.main import main  # It starts MPI, which does not survive a fork.
    sys.argv[1:] = arguments
    main()
    assert "torchdali._dali.execution.executor" in sys.modules
    assert "nvidia.dali.backend_impl" not in sys.modules

for arguments in json.loads(sys.argv[1]):
    process = multiprocessing.get_context("fork").Process(target=run, args=[arguments])
    process.start()
    process.join()
    assert process.exitcode == 0, arguments
"""


@pytest.mark.slow
def test_the_other_loaders_and_formats(tmp_path):
    folders = [tmp_path / f"{loader}-{format}" for loader, format, _ in OTHER_WAYS]
    runs = [arguments_for(*way, folder) for way, folder in zip(OTHER_WAYS, folders, strict=True)]
    (tmp_path / "script.py").write_text(EACH_IN_A_FORK)
    output_of("-m", "torchdali", "run", tmp_path / "script.py", json.dumps(runs), PATH=PATH)
    for (_, _, epochs), folder in zip(OTHER_WAYS, folders, strict=True):
        check_steps((folder / "out" / "dlio.log").read_text(), epochs)
