"""Time and memory from constructing a loader to its first batch, for very long lists of files.

Each case and size runs in a new process. What the user's program holds (the dataset, the list of
paths) is made before the measurement starts. Exits with 1 if a case exceeds a limit, or grows
faster than the list.
"""

import argparse
import gc
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.utils.data import ConcatDataset, DistributedSampler, Subset

import torchdali
from torchdali import fn
from torchdali._bench.isolation import in_new_process
from torchdali._bench.workload import dataset_of, find_images, generate_folder, transform_for

MOST_SECONDS, MOST_BYTES = 10, 2e9
GROWTH_ALLOWANCE = 1.5  # A longer list fits the processor's caches worse.
BATCH_SIZE = 256

Start = Callable[[], Any]  # Returns what must stay alive, after the first batch.


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


class Cases:
    """Each method prepares the user's side, and returns what is to be measured."""

    def __init__(self, root: Path, count: int, device: str) -> None:
        self._root, self._count, self._device = root, count, device
        self._files = find_images(root)

    def in_order(self) -> Start:
        return self._loading(self._folder(self._count))

    def shuffled(self) -> Start:
        return self._loading(self._folder(self._count), shuffle=True)

    def subset(self) -> Start:
        indices = torch.randperm(self._count).tolist()
        return self._loading(Subset(self._folder(self._count), indices), shuffle=True)

    def concatenated(self) -> Start:
        parts = [self._folder(self._count // 10) for _ in range(10)]
        return self._loading(ConcatDataset(parts), shuffle=True)

    def on_error(self) -> Start:
        return self._loading(self._folder(self._count), shuffle=True, on_error="replace")

    def shard(self) -> Start:
        return self._loading(self._folder(self._count), shuffle=True, shard="equal")

    def distributed_sampler(self) -> Start:
        dataset = self._folder(self._count)
        return self._loading(dataset, sampler=DistributedSampler(dataset, 3, 2), shard="exact")

    def resumed(self) -> Start:
        """Near the end of an epoch, which is the worst place."""
        dataset, arguments = self._folder(self._count), {"shuffle": True, "shard": "equal"}
        state = self._loading(dataset, **arguments)()[0].state_dict()
        for field in ("sampled", "delivered"):
            state["epoch"][field] += self._count // BATCH_SIZE - 20
        return self._loading(dataset, state, **arguments)

    def reader_file_list(self) -> Start:
        names = [str(Path(file).relative_to(self._root)) for file in self._files]
        lines = [f"{names[label % len(names)]} {label}\n" for label in range(20_000)]
        with open(self._root / "list.txt", "w") as file:
            for start in range(0, self._count, len(lines)):
                file.write("".join(lines[: self._count - start]))
        return self._reading(file_list=self._root / "list.txt")

    def reader_files(self) -> Start:
        names = [str(Path(file).relative_to(self._root)) for file in self._files]
        files = [f"./{names[index % len(names)]}" for index in range(self._count)]
        labels = [index % 20_000 for index in range(self._count)]
        return self._reading(file_root=self._root, files=files, labels=labels)

    def _folder(self, count: int) -> Any:
        files, dataset = self._files, dataset_of([], transform_for("train"))
        dataset.samples = [(files[index % len(files)], index % 200) for index in range(count)]
        return dataset

    def _loading(self, dataset: Any, state: Any = None, **arguments: Any) -> Start:
        def start() -> Any:
            loader = torchdali.DataLoader(
                dataset, BATCH_SIZE, device=self._device, route="compiled", **arguments
            )
            if state is not None:
                loader.load_state_dict(state)
            batches = iter(loader)
            return loader, batches, next(batches), len(loader), loader.state_dict()

        return start

    def _reading(self, **arguments: Any) -> Start:
        def start() -> Any:
            on_gpu = self._device != "cpu"
            pipeline = torchdali.Pipeline(BATCH_SIZE, 4, 0 if on_gpu else None)
            with pipeline:
                files, labels = fn.readers.file(random_shuffle=True, **arguments)
                images = fn.decoders.image(files, device="mixed" if on_gpu else "cpu")
                pipeline.set_outputs(fn.resize(images, size=(224, 224)), labels)
            return pipeline, pipeline.run()

        return start


CASES = [name for name in vars(Cases) if not name.startswith("_")]


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(case: str, root: Path, count: int, device: str) -> Cost:
    torch.zeros(1, device=device)  # Starting CUDA is not the loader's cost.
    start = getattr(Cases(root, count, device), case)()
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    held, began, cpu_began = resident_bytes("VmRSS"), time.perf_counter(), time.process_time()
    alive = start()
    seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_began
    cost = Cost(seconds, cpu_seconds, resident_bytes("VmHWM") - held)
    del alive
    return cost


def faults(sizes: list[int], costs: list[Cost], clock: str) -> list[str]:
    most_growth = GROWTH_ALLOWANCE * sizes[-1] / sizes[0]
    found = []
    for field, limit in ((clock, MOST_SECONDS), ("peak_bytes", MOST_BYTES)):
        first, last = getattr(costs[0], field), getattr(costs[-1], field)
        found += [f"{field} over the limit"] * (last > limit)
        found += [f"{field} grew too fast"] * (last > first * most_growth)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1_400_000, 14_000_000])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--busy", action="store_true", help="judge by CPU time, not wall time")
    options = parser.parse_args()
    sizes, failed = sorted(options.sizes), False
    print(f"{'':20}" + "".join(f"{f'{size:,} paths':>32}" for size in sizes))
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        # With the label, a line of the list is about 60 bytes.
        generate_folder(root / "a_data_set_with_fourteen_million_images", 2, 4)
        for case in options.cases:
            costs = [in_new_process(measure, case, root, size, options.device) for size in sizes]
            found = faults(sizes, costs, "cpu_seconds" if options.busy else "seconds")
            failed |= bool(found)
            cells = (f"{s:.1f} s ({cpu:.1f} s CPU) {peak / 1e6:6,.0f} MB" for s, cpu, peak in costs)
            row = "".join(f"{cell:>32}" for cell in cells)
            print(f"{case:20}{row}", *found, sep="  ", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
