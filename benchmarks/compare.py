"""The compiled route beside its peers: rate, cores busy and GPU memory."""

import argparse
import dataclasses
import functools
import itertools
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from photo_sets import copy_images, twelve_megapixels, web_mix

from torchdali._bench.contenders import (
    DALI,
    STOCK,
    TORCHDALI,
    Contender,
    Settings,
    dali_is_installed,
)
from torchdali._bench.measure import Measurement, format_table, measure_at_best
from torchdali._bench.pixels import check_pixels
from torchdali._bench.workload import Task, Workload


def combinations(choices: dict[str, Sequence[Any]], device: str, cores: int) -> list[Settings]:
    """Threads beyond the cores are cut to those."""
    options = {
        name: sorted({min(n, cores) for n in values}) if name.startswith("num_") else values
        for name, values in choices.items()
    }
    return [dict(zip(options, row, strict=True)) for row in itertools.product(*options.values())]


def trying(contender: Contender, **choices: Sequence[Any]) -> Contender:
    return dataclasses.replace(contender, choices=functools.partial(combinations, choices))


OURS = trying(TORCHDALI, num_workers=(8, 12, 16))
DALI_ON_PHOTOS = trying(DALI, num_threads=(8, 16), hw_decoder_load=(0.75, 0.9))
DALI_ON_FEW_CORES = trying(DALI, num_threads=(2,), hw_decoder_load=(0.9, 1.0))
DALI_ON_OTHERS = trying(DALI, num_threads=(8, 16), hw_decoder_load=(0.65, 0.75, 1.0))


@dataclasses.dataclass(frozen=True)
class Scenario:
    device: str = "cuda"
    task: Task = "train"
    batch_size: int = 256
    write_files: Callable[[Path, int, Path], None] = copy_images
    ours: Contender = OURS
    peers: tuple[Contender, ...] = (DALI_ON_PHOTOS,)
    our_cores: int | None = None  # None: all of them.
    peer_cores: int | None = None
    beyond_any_rate: int | None = None


def cached(cache: str) -> Scenario:
    return Scenario(ours=trying(TORCHDALI, num_workers=(0,), cache=(cache,)), our_cores=2)


ON_OTHERS = Scenario(peers=(DALI_ON_OTHERS,))
ON_THE_CPU = Scenario("cpu", ours=TORCHDALI, peers=(STOCK, DALI), our_cores=2, peer_cores=2)
SCENARIOS = {
    "train": Scenario(),
    "train-8-cores": Scenario(our_cores=8),
    "gpu-cache-2-cores": cached("gpu"),
    "ram-cache-2-cores": cached("ram"),
    "train-2-cores": Scenario(peers=(DALI_ON_FEW_CORES,), our_cores=2, peer_cores=2),
    "eval": Scenario(task="eval", our_cores=8),
    "batch-32": dataclasses.replace(ON_OTHERS, batch_size=32, beyond_any_rate=200_000),
    "12-megapixels": dataclasses.replace(
        ON_OTHERS, write_files=twelve_megapixels, beyond_any_rate=20_000
    ),
    "web-mix": dataclasses.replace(ON_OTHERS, write_files=web_mix, beyond_any_rate=60_000),
    "cpu": ON_THE_CPU,
    "cpu-web-mix": dataclasses.replace(ON_THE_CPU, write_files=web_mix),
}


class Comparison:
    """Scenarios share their files, and the measurements that they have in common."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self._options = options
        self._scratch = scratch
        self._checked: set[tuple[Path, str]] = set()
        self._measured: dict[tuple[Contender, Workload], Measurement] = {}

    def run(self, scenario: Scenario) -> list[Measurement]:
        options = self._options
        job = Workload(
            self._files(scenario),
            scenario.task,
            scenario.device,
            scenario.batch_size,
            seconds=options.seconds,
            runs=options.runs,
            beyond_any_rate=scenario.beyond_any_rate,
        )
        entries = [(dataclasses.replace(scenario.ours, cores=scenario.our_cores), job)]
        for peer in () if options.no_peers else scenario.peers:
            if peer.name != DALI.name or dali_is_installed():
                entries.append((dataclasses.replace(peer, cores=scenario.peer_cores), job))
        for entry in entries:
            if entry not in self._measured:
                self._measured[entry] = measure_at_best(*entry)
        return [self._measured[entry] for entry in entries]

    def _files(self, scenario: Scenario) -> Path:
        folder = self._scratch / scenario.write_files.__name__
        if not folder.exists():
            folder.mkdir()
            scenario.write_files(folder, self._options.folder, self._options.copies)
        if (folder, scenario.device) not in self._checked:
            print(check_pixels(Workload(folder / "0", device=scenario.device)))
            self._checked.add((folder, scenario.device))
        return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the photos")
    parser.add_argument("--copies", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=5.0)
    parser.add_argument("--runs", type=int, default=3, help="the median counts")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS)
    parser.add_argument("--no-peers", action="store_true", help="measure torchdali alone")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.device_count() else "cpu"
    names = options.scenarios or [name for name in SCENARIOS if SCENARIOS[name].device == device]
    if not dali_is_installed():
        print("DALI is not installed, and is left out.")

    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(options, Path(scratch))
        for name in names:
            print(f"\n{name}")
            results = comparison.run(SCENARIOS[name])
            print(format_table(results), flush=True)
            figures[name] = [dataclasses.asdict(result) for result in results]
            if options.json:
                options.json.write_text(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
