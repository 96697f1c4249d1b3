"""Runs benchmark suites beside their peers, and keeps their results."""

import argparse
import dataclasses
import math
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType, SimpleNamespace

import torch

from benchmarks import docs, results, suites
from benchmarks.run import Run
from benchmarks.tables import table
from torchdali._cli.arguments import positive
from torchdali._cli.bench import isolation
from torchdali._cli.bench.workload import find_images, generate_folder
from torchdali._engine.devices import usable_cores

FLAGS = {"true": True, "1": True, "false": False, "0": False}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE")
    add("--list", action="store_true", help="show the suites, with their jobs and settings")
    add("--photos", type=Path, help="a folder of JPEG files (default: generated ones)")
    add("--jobs", nargs="+", default=[], metavar="JOB", help="run only these")
    add("--set", nargs="+", action="extend", default=[], metavar="NAME=VALUE", help="a setting")
    add("--device", choices=["cpu", "cuda"], help="(default: cuda, given a GPU)")
    add("--no-peers", action="store_true", help="measure torchdali alone")
    add("--limit", type=positive(int), metavar="SECONDS", help="end a process that takes longer")
    add("--baseline", type=Path, help="another built checkout, for the regression suite")
    add("--commit", help="of this checkout (default: ask git)")
    add("--output", type=Path, help="write the results to this JSON file, after each job")
    add("--merge", type=Path, metavar="FILE", help="publish the sound suites of such a file")
    add("--write-docs", action="store_true", help="regenerate the docs' figures; --merge does too")
    return parser


def list_suites(names: list[str]) -> None:
    for name in names:
        suite = suites.load(name)
        settings = " ".join(f"{key}={value}" for key, value in suite.SETTINGS.items())
        print(f"{name}: {suites.summary_and_method(suite)[0]}")
        print(f"    jobs: {' '.join(suite.JOBS)}\n    settings: {settings}")


def settings_of(suite: ModuleType, changes: dict[str, str]) -> dict[str, results.Value]:
    settings = dict(suite.SETTINGS)
    for name in settings.keys() & changes.keys():
        kind = type(settings[name])
        try:
            settings[name] = FLAGS[changes[name].lower()] if kind is bool else kind(changes[name])
        except (KeyError, ValueError):
            raise ValueError(f"{name} takes {kind.__name__}, not {changes[name]!r}") from None
        is_changed = settings[name] != suite.SETTINGS[name]
        if kind in (int, float) and is_changed and not 0 < settings[name] < math.inf:
            raise ValueError(f"{name} must be positive, not {changes[name]}")
    return settings


def refuse_unknown(kind: str, given: list[str], known: list[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        choices = ", ".join(dict.fromkeys(known))
        raise ValueError(f"there is no {kind} {unknown[0]!r}; choose from {choices}")


def jobs_of(suite: ModuleType, wanted: list[str]) -> list[str]:
    return [job for job in suite.JOBS if job in wanted or not wanted]


def prepare_all(runs: dict[ModuleType, Run], wanted: list[str]) -> None:
    """Writes and checks for all jobs side by side. An error comes again at its job's turn."""
    if not (runs := {suite: run for suite, run in runs.items() if hasattr(suite, "prepare")}):
        return
    print("Writing the data and checking the outputs.", flush=True)
    started, pool = time.monotonic(), ThreadPoolExecutor(max(usable_cores() // 2, 1))
    try:
        for suite, run in runs.items():
            for job in jobs_of(suite, wanted):
                pool.submit(suite.prepare, dataclasses.replace(run, notes=[], failures=[]), job)
        pool.shutdown()
    finally:
        pool.shutdown(cancel_futures=True)
    os.sync()  # Otherwise the kernel would write the files out beside the first timings.
    print(f"That took {time.monotonic() - started:.0f} s.", flush=True)


def run_job(suite: ModuleType, run: Run, job: str) -> results.JobResult:
    if hasattr(suite, "prepare"):
        suite.prepare(run, job)
    return {"title": suite.JOBS[job], "rows": suite.measure(run, job)}


def run_suites(options: argparse.Namespace, scratch: Path) -> list[str]:
    """Returns the failures. A job that fails does not stop the others."""
    chosen = {name: suites.load(name) for name in options.suites}
    changes = dict(change.partition("=")[::2] for change in options.set)
    refuse_unknown("job", options.jobs, [job for s in chosen.values() for job in s.JOBS])
    refuse_unknown("setting", list(changes), [key for s in chosen.values() for key in s.SETTINGS])
    settings = {name: settings_of(suite, changes) for name, suite in chosen.items()}
    usual = options.device or ("cuda" if torch.cuda.device_count() else "cpu")
    devices = {name: getattr(suite, "DEVICE", usual) for name, suite in chosen.items()}
    if "cuda" in devices.values() and not torch.cuda.device_count():
        raise ValueError("this run needs a GPU, and there is none")
    commit = options.commit or results.current_commit()
    photos = options.photos or scratch / "photos"
    if not options.photos:
        generate_folder(photos, classes=4, images_per_class=25)
    data = f"There are {len(find_images(photos)):,} {'' if options.photos else 'generated '}photos"
    isolation.most_seconds = options.limit or 0
    shared = {"with_peers": not options.no_peers, "baseline": options.baseline}
    runs = {
        suite: Run(photos, scratch, devices[name], SimpleNamespace(**settings[name]), **shared)
        for name, suite in chosen.items()
    }
    prepare_all(runs, options.jobs)
    found: results.Results = {}
    for name, suite in chosen.items():
        print(f"\n# {name}", flush=True)
        started, run = time.monotonic(), runs[suite]
        if "copies" in suite.SETTINGS:
            run.note(f"{data}, copied {run.settings.copies} times.")
        summary, method = suites.summary_and_method(suite)
        found[name] = result = {
            **results.origin(commit, run.device),
            "summary": summary,
            "method": method.format(**settings[name]),
            "settings": settings[name],
            "notes": run.notes,
            "failures": run.failures,
            "jobs": {},
        }
        for job in jobs_of(suite, options.jobs):
            print(f"\n{job}", flush=True)
            try:
                result["jobs"][job] = run_job(suite, run, job)
                print(table([result["jobs"][job]], aligned=True), flush=True)
            except Exception as error:
                traceback.print_exc()
                run.failures.append(f"{job}: {type(error).__name__}: {error}")
            if options.output:
                results.write(options.output, found)
        print(
            "", *run.notes, f"{name} took {time.monotonic() - started:.0f} s.", sep="\n", flush=True
        )
    return [f"{name}, {text}" for name, result in found.items() for text in result["failures"]]


def publish(run_file: Path | None) -> list[str]:
    """Returns what it has left out of the file."""
    new = results.read(run_file) if run_file else {}
    merged, left_out = results.merge(results.read(results.COMMITTED), new)
    for path, text in docs.pages(merged).items():
        path.write_text(text)
    results.write(results.COMMITTED, merged)
    if taken := [name for name in new if name not in left_out]:
        print(f"Merged: {' '.join(taken)}")
        commits = {new[name]["commit"] for name in taken}
        if others := [name for name, result in merged.items() if result["commit"] not in commits]:
            print(f"Still from other commits: {' '.join(others)}")
    return [f"{name} is left out, as {flaw}" for name, flaw in left_out.items()]


def main(arguments: list[str] | None = None) -> int:
    parser = make_parser()
    options, failures = parser.parse_args(arguments), []
    try:
        refuse_unknown("suite", options.suites, suites.names())
        if options.list:
            list_suites(options.suites or suites.names())
        elif options.merge or options.write_docs:
            if options.suites:
                parser.error("run the suites with --output first, and then merge that file")
            failures = publish(options.merge)
        elif options.suites:
            if options.output:
                options.output.touch()  # A bad path fails now, and not after the first job.
            with tempfile.TemporaryDirectory(prefix="torchdali-bench-") as scratch:
                failures = run_suites(options, Path(scratch))
        else:
            parser.error("name a suite; --list shows them")
    except (OSError, ValueError) as error:
        parser.exit(2, f"benchmarks: {error}\n")
    for failure in failures:
        print(f"FAILED: {failure}", file=sys.stderr)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
