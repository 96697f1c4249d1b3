"""The results file: for each suite, its figures and where they come from."""

import datetime
import functools
import importlib.metadata
import json
import platform
import re
import subprocess
from pathlib import Path
from typing import TypedDict

import torch

from benchmarks import suites
from torchdali._cli.bench.isolation import in_new_process
from torchdali._engine.devices import usable_cores

ROOT = Path(__file__).parents[1]
COMMITTED = ROOT / "benchmarks" / "results.json"
VERSION = 1

Value = float | str | None
Row = dict[str, Value]


class JobResult(TypedDict):
    title: str
    rows: list[Row]


class Origin(TypedDict):
    commit: str
    date: str | None  # None if the figures were measured at or before the commit, on any day.
    hardware: dict[str, Value]
    versions: dict[str, str]


class SuiteResult(Origin):
    summary: str
    method: str
    settings: dict[str, Value]
    notes: list[str]  # What the checks found, and which peers were missing.
    failures: list[str]
    jobs: dict[str, JobResult]


Results = dict[str, SuiteResult]


def read(path: Path) -> Results:
    stored = json.loads(path.read_text())
    if not isinstance(stored, dict) or stored.get("version") != VERSION:
        raise ValueError(f"{path} is not a results file of version {VERSION}")
    return stored["suites"]


def write(path: Path, results: Results) -> None:
    text = json.dumps({"version": VERSION, "suites": results}, indent=1, ensure_ascii=False)
    # A row to a line keeps the file and its diffs short.
    text = re.sub(r"\{\n[^{}\[\]]*\}", lambda row: re.sub(r"\n *", " ", row[0]), text)
    if path.is_file():  # A command that is killed must not leave half a file.
        (draft := Path(f"{path.resolve()}.draft")).write_text(text + "\n")
        draft.replace(path.resolve())
    else:
        path.write_text(text + "\n")


def merge(committed: Results, new: Results) -> tuple[Results, dict[str, str]]:
    """Returns the results, and why each suite that it has left out could not be taken.

    A suite is replaced as a whole, so only a run that is sound and complete may replace it.
    """
    merged, left_out = _still_measured(committed), {}
    for name, result in new.items():
        if flaw := _flaw(name, result, merged.get(name, result)):
            left_out[name] = flaw
        else:
            merged[name] = result
    return merged, left_out


def _still_measured(results: Results) -> Results:
    """Without the figures that no suite or job can regenerate."""
    kept: Results = {}
    for name, result in results.items():
        known = suites.load(name).JOBS if name in suites.names() else {}
        if jobs := {job: figures for job, figures in result["jobs"].items() if job in known}:
            kept[name] = result | {"jobs": jobs}
    return kept


def _flaw(name: str, result: SuiteResult, earlier: SuiteResult) -> str | None:
    if name not in suites.names():
        return "there is no such suite"
    if result["failures"]:
        return f"it failed: {result['failures'][0]}"
    missing = suites.load(name).JOBS.keys() - result["jobs"].keys()
    missing = missing or _loaders(earlier) - _loaders(result)
    return f"it lacks {', '.join(sorted(missing))}" if missing else None


def _loaders(result: SuiteResult) -> set[str]:
    rows = (row for job in result["jobs"].values() for row in job["rows"])
    return {row["loader"] for row in rows if "loader" in row}


def current_commit() -> str:
    command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError) as error:
        raise ValueError("git does not know this checkout's commit; pass --commit") from error


@functools.cache
def origin(commit: str, device: str) -> Origin:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    hardware: dict[str, Value] = {
        # A CUDA context in this process would count towards every loader's memory.
        "gpu": in_new_process(torch.cuda.get_device_name) if device == "cuda" else None,
        "cpu": models[0] if models and models[0] != "unknown" else platform.machine(),
        "cores": usable_cores(),
    }
    versions = {"Python": platform.python_version()}
    packages = {name: name for name in ("torch", "torchvision", "Pillow")}
    packages |= {f"nvidia-dali-cuda{cuda}": "DALI" for cuda in (120, 130)}
    for package, name in packages.items():
        for found in importlib.metadata.distributions(name=package):
            versions.setdefault(name, found.version)
    date = datetime.datetime.now(datetime.timezone.utc).date().isoformat()
    return {"commit": commit, "date": date, "hardware": hardware, "versions": versions}
