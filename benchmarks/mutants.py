"""Puts mutated JPEGs, mixed with sound ones, through the loader and a pipeline.

Each must give Pillow's pixels where Pillow decodes it, and an error that names it where Pillow
raises. Exits with 1 on a mismatch or a hang, and keeps the files that mismatched.
"""

import argparse
import faulthandler
import functools
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import PIL
import torch

from torchdali._engine.context import Context
from torchdali._engine.devices import usable_cores

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.mutations import seed_files
from support.trials import Findings, run_trial

MUTANTS_PER_TRIAL = 500
SETTINGS_IN_TURN = ["usual", "truncated", "usual", "low limit"]
MOST_SHOWN = 30


def trial(options: argparse.Namespace, number: int) -> Findings:
    faulthandler.dump_traceback_later(1200 if options.sanitizer else 120, exit=True)
    count = min(MUTANTS_PER_TRIAL, options.count - number * MUTANTS_PER_TRIAL)
    settings = SETTINGS_IN_TURN[number % len(SETTINGS_IN_TURN)]
    seed, most_errors = f"{options.seed}-{number}", 3 if options.sanitizer else options.most_errors
    with tempfile.TemporaryDirectory() as folder:
        findings = run_trial(Path(folder), seed, count, settings, options.device, most_errors)
        for place, (path, text) in enumerate(findings.mismatches):
            options.keep.mkdir(parents=True, exist_ok=True)
            kept = shutil.copy(path, options.keep / f"{seed}-{Path(path).name}")
            findings.mismatches[place] = kept, f"({settings}) {text}"
    faulthandler.cancel_dump_traceback_later()
    return findings


def run_trials(options: argparse.Namespace) -> list[Findings]:
    numbers = range(-(-options.count // MUTANTS_PER_TRIAL))
    work = functools.partial(trial, options)
    if options.sanitizer:
        return list(map(work, numbers))
    # Most of the time is Pillow's, under the GIL, so each process has loaders of its own.
    seed_files()
    processes = min(options.processes, len(numbers))
    os.environ["LOCAL_WORLD_SIZE"] = str(max(processes // 2, 1))  # Loaders share out the cores.
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(work, numbers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=100_000, help="(%(default)s)")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--like-gpu", action="store_true", help="the GPU's algorithm on the CPU")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=usable_cores())
    parser.add_argument("--sanitizer", action="store_true", help="no child processes, few batches")
    parser.add_argument(
        "--most-errors",
        type=int,
        help="failing batches for each trial and image size (all); the others are only skipped",
    )
    parser.add_argument("--keep", type=Path, default="mismatches", help="a folder (%(default)s)")
    options = parser.parse_args()
    Context.decode_like_gpu = options.like_gpu
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # A pipeline may still be running ahead after its trial.

    began, total = time.perf_counter(), Findings()
    for findings in run_trials(options):
        total.counts += findings.counts
        total.mismatches += findings.mismatches
    for (way, outcome), count in sorted(total.counts.items()):
        print(f"{way:18}{outcome:26}{count:>9,}")
    for path, text in total.mismatches[:MOST_SHOWN]:
        print(path, text)
    print(
        f"{options.count:,} mutants on {options.device} with Pillow {PIL.__version__}: "
        f"{len(total.mismatches):,} mismatches, {time.perf_counter() - began:.0f} s"
    )
    sys.exit(bool(total.mismatches))


if __name__ == "__main__":
    main()
