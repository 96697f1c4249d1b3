"""This checkout against another built one, which --baseline names.

The checkouts take turns, and each goes first in every other round, for up to {runs} rounds or as
many as fit {job_seconds:g} seconds. Each turn is a new process, which is timed for {seconds:g}
seconds after a warm-up, at batch {batch_size}. Both must give the same first batch for one seed.
Rates are medians, the spread is from the slowest to the fastest round, and memory is the peak that
torch reserved. The caller's time is the processor time of the loop's own thread for a batch.
"""

import functools
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.results import ROOT, Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali._engine.devices import usable_cores

SETTINGS = ON_PHOTOS | {"runs": 9, "job_seconds": 45.0}
JOBS = {
    "compiled": "Training on the compiled route",
    "traced": "Training on the traced route",
    "pipeline": "ResNet-50's training pipeline",
}
WORKERS = {"compiled": 12, "traced": 16, "pipeline": 12}


@functools.cache
def start_workers(*checkouts: Path) -> list[subprocess.Popen[str]]:
    """They serve all jobs, since importing torch takes seconds, and end with this process."""
    workers = [start_worker(checkout) for checkout in checkouts]
    for worker in workers:
        worker.stdout.readline()  # Neither is timed while the other is still importing.
    return workers


def start_worker(checkout: Path) -> subprocess.Popen[str]:
    if not (checkout / "torchdali" / "__init__.py").is_file():
        raise FileNotFoundError(f"{checkout} is not a checkout of torchdali")
    path = os.pathsep.join(filter(None, [str(checkout), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, ROOT / "benchmarks" / "regression_worker.py"],
        env=os.environ | {"PYTHONPATH": path},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def take_turn(worker: subprocess.Popen[str], checkout: Path, ask: Row) -> Row:
    print(json.dumps(ask), file=worker.stdin, flush=True)
    answer = json.loads(worker.stdout.readline() or '{"error": "its worker has ended"}')
    if "error" in answer:
        raise RuntimeError(f"the job failed in {checkout}: {answer['error']}")
    if Path(answer["package"]).parents[1] != checkout:
        raise RuntimeError(f"{answer['package']} was imported, and not the one in {checkout}")
    return answer


def measure(run: Run, job: str) -> list[Row]:
    if run.baseline is None:
        raise ValueError("name the other checkout with --baseline")
    checkouts, settings = (ROOT.resolve(), run.baseline.resolve()), run.settings
    rounds: list[list[Row]] = []
    workers = start_workers(*checkouts)
    ask = {"job": job, "folder": str(run.copies()), "device": run.device, **vars(settings)}
    ask["workers"] = min(WORKERS[job], usable_cores())
    deadline, last = time.monotonic() + settings.job_seconds, 0.0
    while len(rounds) < settings.runs and (len(rounds) < 2 or time.monotonic() + last < deadline):
        started, ask["digest"] = time.monotonic(), not rounds
        order = -1 if len(rounds) % 2 else 1
        pairs = list(zip(workers, checkouts, strict=True))[::order]
        ours, theirs = [take_turn(*pair, ask) for pair in pairs][::order]
        run.require(ours["digest"] == theirs["digest"], f"{job}: the first batches differ")
        print(f"  {ours['rate']:,.0f} against {theirs['rate']:,.0f} a second", flush=True)
        rounds.append([ours, theirs])
        last = time.monotonic() - started
    rows = []
    for name, turns in zip(("This one", "Baseline"), zip(*rounds, strict=True), strict=True):
        rates, reserved = ([turn[key] for turn in turns] for key in ("rate", "reserved"))
        rows.append(
            {
                "checkout": name,
                "rounds": len(turns),
                "rate": statistics.median(rates),
                "times_baseline": None,
                "spread_share": (max(rates) - min(rates)) / statistics.median(rates),
                "best_rate": max(rates),
                "caller_ms": 1000 * statistics.median(turn["caller"] for turn in turns),
                "median_reserved_mib": statistics.median(reserved) / 2**20 or None,
                "most_reserved_mib": max(reserved) / 2**20 or None,
            }
        )
    rows[0]["times_baseline"] = rows[0]["rate"] / rows[1]["rate"]
    return rows
