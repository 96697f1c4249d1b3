"""The full comparison behind docs/performance.md: rate, cores busy and GPU memory."""

import argparse
import dataclasses
import json
import shutil
import tempfile
from pathlib import Path

import torch

from torchdali._bench.contenders import DALI, STOCK, TORCHDALI, Contender, dali_is_installed
from torchdali._bench.measure import format_table, measure_at_best
from torchdali._bench.pixels import check_pixels
from torchdali._bench.workload import Task, Workload, find_images


@dataclasses.dataclass(frozen=True)
class Scenario:
    task: Task
    device: str
    our_cores: int
    peer_cores: int | None  # None: all of them.
    peers: tuple[Contender, ...]


SCENARIOS = {
    "train": Scenario("train", "cuda", 8, None, (DALI, STOCK)),
    "train-2-cores": Scenario("train", "cuda", 2, 2, (DALI,)),
    "eval": Scenario("eval", "cuda", 8, None, (DALI,)),
    "cpu": Scenario("train", "cpu", 2, 2, (STOCK, DALI)),
}


def copy_images(folder: Path, copies: int, target: Path) -> None:
    """Real copies, so that the files overflow the processor's caches but sit in the page cache."""
    files = find_images(folder)
    for copy in range(copies):
        (target / str(copy)).mkdir()
        for number, file in enumerate(files):
            shutil.copyfile(file, target / str(copy) / f"{number}{Path(file).suffix}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the photos")
    parser.add_argument("--copies", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=5.0)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS)
    parser.add_argument("--no-peers", action="store_true", help="measure torchdali alone")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.device_count() else "cpu"
    names = options.scenarios or [name for name in SCENARIOS if SCENARIOS[name].device == device]
    if not dali_is_installed():
        print("DALI is not installed, and is left out.")

    for used in sorted({SCENARIOS[name].device for name in names}):
        print(f"{used}: {check_pixels(Workload(options.folder, device=used))}", flush=True)
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        copy_images(options.folder, options.copies, Path(scratch))
        for name in names:
            scenario = SCENARIOS[name]
            job = Workload(Path(scratch), scenario.task, scenario.device, seconds=options.seconds)
            entries = [(TORCHDALI, scenario.our_cores)] + [
                (peer, scenario.peer_cores)
                for peer in scenario.peers
                if not options.no_peers and (peer is not DALI or dali_is_installed())
            ]
            results = [
                measure_at_best(contender, dataclasses.replace(job, cores=cores))
                for contender, cores in entries
            ]
            print(f"\n{name}\n{format_table(results)}", flush=True)
            figures[name] = [dataclasses.asdict(result) for result in results]
            if options.json:
                options.json.write_text(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
