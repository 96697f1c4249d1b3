"""The DLIO benchmark, unedited, in each way that it runs on DALI."""

import json
import os
import re
import sys

import pytest
from support.libraries import needs
from support.loading import run_python
from support.records import write_tfrecord

pytestmark = [
    pytest.mark.large,
    needs("dlio_benchmark"),
]


def write_tfrecords(root):
    """DLIO's generator would need TensorFlow."""
    for part, count in ("train", 16), ("valid", 4):
        (root / part).mkdir(parents=True)
        (root / "index" / part).mkdir(parents=True)
        for number in range(count):
            path = root / part / f"{number}.tfrecord"
            _, index = write_tfrecord(path, [{"image": bytes(64)}])
            os.rename(index, root / "index" / part / f"{path.name}.idx")


# On DALI too, `dali` refuses TFRecord, and `native_dali` fails at a second epoch.
@pytest.mark.parametrize(
    ("loader", "format", "epochs"),
    [
        ("dali", "jpeg", 2),
        ("dali", "npy", 2),
        ("native_dali", "jpeg", 1),
        ("native_dali", "npy", 1),
        ("native_dali", "tfrecord", 1),
    ],
)
def test_dlio(loader, format, epochs, tmp_path):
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
    result = run_python(
        *["-m", "torchdali", "run", "dlio_benchmark", f"++workload={overrides}"],
        f"hydra.run.dir={tmp_path / 'hydra'}",
        PATH=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        PYTHONPROFILEIMPORTTIME="1",
    )
    imports, log = [], result.stdout
    for line in result.stderr.splitlines(keepends=True):
        if line.startswith("import time:"):
            imports.append(line.split()[-1])
        else:
            log += line
    assert result.returncode == 0, log
    assert "torchdali._graph.executor" in imports and "nvidia.dali.backend_impl" not in imports
    steps = re.findall(r"Ending (epoch|eval).* - (\d+) steps", log)
    assert steps == [("epoch", "4"), ("eval", "2")] * epochs
