"""What a suite is given: its settings, its data, and the means to check and to compare."""

import dataclasses
import importlib
import itertools
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import TypeVar

import torch

from benchmarks.photo_sets import copy_images
from benchmarks.results import ROOT, Row
from torchdali._cli.bench.contenders import DALI, Contender, dali_is_installed
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.measure import measure_at_best
from torchdali._cli.bench.pixels import check_pixels
from torchdali._cli.bench.workload import Workload
from torchdali._engine.devices import usable_cores

# The settings of a suite that compares loaders on photos.
ON_PHOTOS = {"seconds": 1.5, "runs": 1, "copies": 32, "batch_size": 256}

_Result = TypeVar("_Result")


@dataclasses.dataclass
class Run:
    """One run of one suite. The suites of a command share `scratch`."""

    photos: Path
    scratch: Path
    device: str
    settings: SimpleNamespace
    with_peers: bool = True
    baseline: Path | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    failures: list[str] = dataclasses.field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def require(self, holds: bool, failure: str) -> None:
        """Fails the command unless the condition holds, but keeps the job's figures."""
        if not holds:
            self.failures.append(failure)

    def check(self, check: Callable[..., str], *arguments: Hashable) -> None:
        """Runs a check once, in a process of its own. It raises, or says what it found."""
        self.note(checked(check, *arguments))

    def check_with_dali(self, check: Callable[..., str], *arguments: Hashable) -> None:
        if dali_is_installed():
            self.check(check, *arguments)
        else:
            self.note("The pipelines' outputs are not compared with DALI's, which is missing.")

    def folder(self, write: Callable[..., object], *arguments: Hashable) -> Path:
        """The folder that `write(folder, *arguments)` fills, once for all suites."""
        return once(_write, self.scratch, write, *arguments)

    def copies(self, write: Callable[[Path, Path, int], None] = copy_images) -> Path:
        return self.folder(write, self.photos, self.settings.copies)

    def workload(self, folder: Path, **changes: object) -> Workload:
        timing = {name: getattr(self.settings, name) for name in ("batch_size", "seconds", "runs")}
        return Workload(folder, device=self.device, **{**timing, **changes})

    def check_pixels(self, folder: Path) -> None:
        self.check(check_pixels, Workload(folder, device=self.device))

    def present(self, peers: Sequence[Contender]) -> list[Contender]:
        """The peers that can run. A missing one is noted."""
        if self.with_peers and not dali_is_installed() and DALI.name in (p.name for p in peers):
            self.note("DALI is not installed, and is left out.")
            return [peer for peer in peers if peer.name != DALI.name]
        return list(peers) if self.with_peers else []

    def compare(
        self, workload: Workload, ours: Sequence[Contender], peers: Sequence[Contender]
    ) -> list[Row]:
        """Times each contender at its best settings. Our rows have a ratio to each peer."""
        return with_ratios(self.time(workload, ours), self.time_peers(workload, peers))

    def time_peers(self, workload: Workload, peers: Sequence[Contender]) -> list[Row]:
        return self.time(workload, self.present(peers))

    def time(self, workload: Workload, contenders: Sequence[Contender]) -> list[Row]:
        """A contender that the command has timed on this workload keeps that figure."""
        rows = []
        for contender in contenders:
            result = once(measure_at_best, contender, workload)
            print(f"  {contender.name}: {result.images_per_second:,.0f} a second", flush=True)
            settings = (f"`{name}={value!r}`" for name, value in result.settings.items())
            rows.append(
                {
                    "loader": contender.name,
                    "cores": min(contender.cores or usable_cores(), usable_cores()),
                    "rate": round(result.images_per_second, 1),
                    **dict.fromkeys(("times_dali", "times_stock")),
                    "cores_busy": round(result.cores_busy, 2),
                    "gpu_memory_gb": result.gpu_bytes and round(result.gpu_bytes / 1e9, 3),
                    "settings": ", ".join(settings),
                }
            )
        return rows


def with_ratios(ours: list[Row], peers: list[Row]) -> list[Row]:
    for own, peer in itertools.product(ours, peers):
        own[f"times_{peer['loader'].lower()}"] = round(own["rate"] / peer["rate"], 3)
    return ours + peers


def for_stock(workload: Workload) -> Workload:
    """With a quarter of the batch, at which a round of the stock loader's workers fits a run."""
    size = max(workload.batch_size // 4, 1)
    return dataclasses.replace(workload, batch_size=size, beyond_any_rate=20_000)


def import_test_support(name: str) -> ModuleType:
    """A module of tests/support, which has the writers of unusual files."""
    if str(ROOT / "tests") not in sys.path:
        sys.path.append(str(ROOT / "tests"))
    return importlib.import_module(f"support.{name}")


_outcomes: dict[Hashable, Future] = {}
_outcomes_lock = threading.Lock()
_folder_numbers = itertools.count()


def once(work: Callable[..., _Result], *arguments: Hashable) -> _Result:
    """Any later call, from any thread, gets the first one's result or error."""
    own: Future[_Result] = Future()
    with _outcomes_lock:
        outcome = _outcomes.setdefault((work, *arguments), own)
    if outcome is own:
        try:
            own.set_result(work(*arguments))
        except BaseException as error:
            own.set_exception(error)
    return outcome.result()


def checked(check: Callable[..., _Result], *arguments: Hashable) -> _Result:
    """What the check has returned, in a process of its own."""
    return once(in_new_process, _on_one_thread, check, *arguments)


def _on_one_thread(check: Callable[..., _Result], *arguments: Hashable) -> _Result:
    torch.set_num_threads(1)  # Checks run side by side, and torch's threads spin.
    return check(*arguments)


def _write(scratch: Path, write: Callable[..., object], *arguments: Hashable) -> Path:
    folder = scratch / str(next(_folder_numbers))
    folder.mkdir()
    write(folder, *arguments)
    return folder
