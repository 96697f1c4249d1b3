"""The compiled route beside its peers: rate, cores busy and GPU memory."""

import argparse
import dataclasses
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from photo_sets import copy_images, twelve_megapixels, web_mix

from torchdali._bench.contenders import DALI, STOCK, TORCHDALI, Contender, dali_is_installed
from torchdali._bench.measure import Measurement, format_table, measure_at_best
from torchdali._bench.pixels import check_pixels
from torchdali._bench.workload import Task, Workload


def cached(cache: str) -> Contender:
    return dataclasses.replace(TORCHDALI, choices=lambda *_: [{"num_workers": 0, "cache": cache}])


@dataclasses.dataclass(frozen=True)
class Scenario:
    device: str = "cuda"
    task: Task = "train"
    batch_size: int = 256
    write_files: Callable[[Path, int, Path], None] = copy_images
    ours: Contender = TORCHDALI
    peers: tuple[Contender, ...] = (DALI,)
    our_cores: int | None = None  # None: all of them.
    peer_cores: int | None = None


SCENARIOS = {
    "train": Scenario(),
    "train-8-cores": Scenario(our_cores=8, peers=(DALI, STOCK)),
    "train-2-cores": Scenario(our_cores=2, peer_cores=2),
    "ram-cache-2-cores": Scenario(ours=cached("ram"), our_cores=2),
    "gpu-cache-2-cores": Scenario(ours=cached("gpu"), our_cores=2),
    "eval": Scenario(task="eval", our_cores=8),
    "batch-32": Scenario(batch_size=32),
    "12-megapixels": Scenario(write_files=twelve_megapixels),
    "web-mix": Scenario(write_files=web_mix),
    "cpu": Scenario("cpu", peers=(STOCK, DALI), our_cores=2, peer_cores=2),
    "cpu-web-mix": Scenario(
        "cpu", write_files=web_mix, peers=(STOCK, DALI), our_cores=2, peer_cores=2
    ),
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
        )
        entries = [(scenario.ours, dataclasses.replace(job, cores=scenario.our_cores))]
        for peer in () if options.no_peers else scenario.peers:
            if peer is not DALI or dali_is_installed():
                entries.append((peer, dataclasses.replace(job, cores=scenario.peer_cores)))
        for entry in entries:
            if entry not in self._measured:
                self._measured[entry] = measure_at_best(*entry)
        return [self._measured[entry] for entry in entries]

    def _files(self, scenario: Scenario) -> Path:
        folder = self._scratch / scenario.write_files.__name__
        if not folder.exists():
            folder.mkdir()
            scenario.write_files(self._options.folder, self._options.copies, folder)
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
