"""Runs benchmark suites beside their peers, and keeps their results."""

import argparse
import sys
import tempfile
import time
import traceback
from pathlib import Path
from types import ModuleType, SimpleNamespace

import torch

from benchmarks import results, suites
from benchmarks.run import Run
from benchmarks.tables import table
from torchdali._bench.workload import find_images, generate_folder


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
    add("--baseline", type=Path, help="another built checkout, for the regression suite")
    add("--commit", help="of this checkout (default: ask git)")
    add("--output", type=Path, help="write the results to this JSON file, after each job")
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
            settings[name] = kind(changes[name])
        except ValueError:
            raise ValueError(f"{name} takes {kind.__name__}, not {changes[name]!r}") from None
        if kind is not str and not (settings[name] > 0 or suite.SETTINGS[name] == settings[name]):
            raise ValueError(f"{name} must be positive, not {changes[name]}")
    return settings


def refuse_unknown(kind: str, given: list[str], known: list[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        choices = ", ".join(dict.fromkeys(known))
        raise ValueError(f"there is no {kind} {unknown[0]!r}; choose from {choices}")


def run_suites(options: argparse.Namespace, scratch: Path) -> list[str]:
    """Returns the failures. A job that fails does not stop the others."""
    chosen = {name: suites.load(name) for name in options.suites}
    changes = dict(change.partition("=")[::2] for change in options.set)
    refuse_unknown("job", options.jobs, [job for s in chosen.values() for job in s.JOBS])
    refuse_unknown("setting", list(changes), [key for s in chosen.values() for key in s.SETTINGS])
    settings = {name: settings_of(suite, changes) for name, suite in chosen.items()}
    commit = options.commit or results.current_commit()
    photos = options.photos or scratch / "photos"
    if not options.photos:
        generate_folder(photos, classes=4, images_per_class=25)
    data = f"The photos are {len(find_images(photos)):,} {'' if options.photos else 'generated '}"
    usual_device = options.device or ("cuda" if torch.cuda.device_count() else "cpu")
    found: results.Results = {}
    for name, suite in chosen.items():
        print(f"\n# {name}", flush=True)
        started, device = time.monotonic(), getattr(suite, "DEVICE", usual_device)
        if device == "cuda" and not torch.cuda.device_count():
            raise ValueError(f"the suite {name} needs a GPU, and there is none")
        own = SimpleNamespace(**settings[name])
        run = Run(photos, scratch, device, own, not options.no_peers, options.baseline)
        if "copies" in suite.SETTINGS:
            run.note(f"{data}files.")
        found[name] = result = {
            **results.origin(commit, device),
            "method": suites.summary_and_method(suite)[1].format(**settings[name]),
            "settings": settings[name],
            "notes": run.notes,
            "failures": run.failures,
            "jobs": {},
        }
        for job in (job for job in suite.JOBS if job in options.jobs or not options.jobs):
            print(f"\n{job}", flush=True)
            try:
                result["jobs"][job] = {"title": suite.JOBS[job], "rows": suite.measure(run, job)}
                print(table([result["jobs"][job]], aligned=True), flush=True)
            except Exception as error:
                traceback.print_exc()
                run.failures.append(f"{job}: {type(error).__name__}: {error}")
            if options.output:
                results.write(options.output, found)
        print(f"\n{name} took {time.monotonic() - started:.0f} s.", flush=True)
    return [f"{name}, {text}" for name, result in found.items() for text in result["failures"]]


def main(arguments: list[str] | None = None) -> int:
    parser = make_parser()
    options, failures = parser.parse_args(arguments), []
    try:
        refuse_unknown("suite", options.suites, suites.names())
        if options.list:
            list_suites(options.suites or suites.names())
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
