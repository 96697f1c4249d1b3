"""Mutated files among sound ones, through the compiled route, the traced route and a pipeline.

Each of a job's {count:,} mutants must give Pillow's pixels where Pillow decodes it, and an error
that names it where Pillow raises. All take the compiled route with `on_error="skip"`. Some also
take it without that, and some take the traced route and a pipeline.
"""

import faulthandler
import functools
import multiprocessing
import os
import shutil
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from benchmarks.results import Row
from benchmarks.run import Run, import_test_support
from torchdali._cli.bench.isolation import in_new_process
from torchdali._engine.context import Context
from torchdali._engine.devices import usable_cores
from torchdali._engine.sharing import Sharing

SETTINGS = {
    "count": 100_000,
    "seed": 0,
    "like_gpu": False,  # The GPU's algorithm on the CPU.
    "sanitizer": False,  # No child processes, and few failing batches.
    "most_errors": 10,  # Failing batches for each trial and image size, or 0 for all.
    "keep": "mismatches",  # The folder for the files that fail.
}
JOBS = {
    "mutants": "Mutated JPEGs",
    "progressive": "Mutated progressive JPEGs",
    "png": "Mutated PNGs",
    "webp": "Mutated WebPs",
}
MUTANTS_PER_TRIAL = 500
SETTINGS_IN_TURN = ["usual", "truncated", "usual", "low limit"]
MOST_SHOWN = 30
# How often each way had each outcome, and the mismatches.
Findings = tuple[Counter[tuple[str, str]], list[str]]


def trial(run: Run, format: str, number: int) -> Findings:
    options, mismatches = run.settings, []
    faulthandler.dump_traceback_later(1200 if options.sanitizer else 120, exit=True)
    count = min(MUTANTS_PER_TRIAL, options.count - number * MUTANTS_PER_TRIAL)
    settings = SETTINGS_IN_TURN[number % len(SETTINGS_IN_TURN)]
    seed, most_errors = f"{options.seed}-{number}", 3 if options.sanitizer else options.most_errors
    run_trial = import_test_support("cases.trials").run_trial
    with tempfile.TemporaryDirectory() as folder:
        findings = run_trial(
            Path(folder), seed, count, settings, run.device, most_errors or None, format
        )
        for path, text in findings.mismatches:
            os.makedirs(options.keep, exist_ok=True)
            kept = shutil.copy(path, Path(options.keep, f"{seed}-{Path(path).name}"))
            mismatches.append(f"{kept} ({settings}) {text}")
    faulthandler.cancel_dump_traceback_later()
    return findings.counts, mismatches


def run_trials(run: Run, format: str) -> list[Findings]:
    Context.decode_like_gpu = run.settings.like_gpu
    Context.sharing = Sharing("gpu" if format == "progressive" else "host", most_cost=1 << 30)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # A pipeline may still be running ahead after its trial.
    numbers = range(-(-run.settings.count // MUTANTS_PER_TRIAL))
    work = functools.partial(trial, run, format)
    if run.settings.sanitizer:
        return list(map(work, numbers))
    # Most of the time is Pillow's, under the GIL, so each process has loaders of its own.
    import_test_support("writers.mutations").seed_files(format == "progressive")
    processes = min(usable_cores(), len(numbers))
    os.environ["LOCAL_WORLD_SIZE"] = str(max(processes // 2, 1))  # Loaders share out the cores.
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(work, numbers))


def measure(run: Run, job: str) -> list[Row]:
    given = run, "jpeg" if job == "mutants" else job
    trials = run_trials(*given) if run.settings.sanitizer else in_new_process(run_trials, *given)
    counts = sum((counts for counts, _ in trials), Counter())
    mismatches = [text for _, texts in trials for text in texts]
    run.failures += mismatches[:MOST_SHOWN]
    for (way, outcome), count in sorted(counts.items()):
        print(f"  {way}: {outcome}: {count:,}")
    by_pillow = sum(count for (way, _), count in counts.items() if way == "Pillow")
    return [
        {
            "mutants_count": by_pillow,
            "pillow_decodes_count": counts["Pillow", "decodes"],
            "pillow_raises_count": by_pillow - counts["Pillow", "decodes"],
            "mismatches_count": len(mismatches),
        }
    ]
