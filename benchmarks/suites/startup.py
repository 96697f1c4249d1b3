"""Time and memory from constructing a loader to its first batch, for very long lists of files.

Memory is the loader's own, with that batch's buffers. The dataset or list is made beforehand. The
process is held to two cores.
"""

import gc
import re
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch.utils.data import ConcatDataset, Dataset, DistributedSampler, Subset

import torchdali
from benchmarks.results import Row
from benchmarks.run import Run
from torchdali import fn
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.measure import hold_to_cores
from torchdali._cli.bench.workload import dataset_of, find_images, generate_folder, transform_for

DEVICE = "cpu"
# On a busy machine, `cpu_clock` counts the time on the cores in place of the wall's.
SETTINGS = {"paths": 14_000_000, "cpu_clock": False}
JOBS = {
    "loader": "An `ImageFolder`: worst of plain, `Subset`, `ConcatDataset`, sharded and resumed",
    "reader-files": "`readers.file` with `files`",
    "reader-file-list": "`readers.file` with a `file_list` of 60-byte lines, which stays in memory",
}
LIMITS = {"time_s": 10, "memory_mb": 2000}
GROWTH_ALLOWANCE = 1.5  # A longer list fits the processor's caches worse.
BATCH_SIZE = 256

Start = Callable[[], tuple]  # Returns what must stay alive, after the first batch.


class Cases:
    """Each method prepares the user's side, and returns what is to be measured."""

    def __init__(self, root: Path, count: int) -> None:
        self._root, self._count = root, count
        self._files = find_images(root)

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

    def _folder(self, count: int) -> Dataset:
        files, dataset = self._files, dataset_of([], transform_for("train"))
        dataset.samples = [(files[index % len(files)], index % 200) for index in range(count)]
        return dataset

    def _loading(self, dataset: Dataset, state: dict | None = None, **arguments: object) -> Start:
        def start() -> tuple:
            loader = torchdali.DataLoader(
                dataset, BATCH_SIZE, device=DEVICE, route="compiled", **arguments
            )
            if state is not None:
                loader.load_state_dict(state)
            batches = iter(loader)
            return loader, batches, next(batches), len(loader), loader.state_dict()

        return start

    def _reading(self, **arguments: object) -> Start:
        def start() -> tuple:
            pipeline = torchdali.Pipeline(BATCH_SIZE, 4, None)
            with pipeline:
                files, labels = fn.readers.file(random_shuffle=True, **arguments)
                images = fn.decoders.image(files, device="cpu")
                pipeline.set_outputs(fn.resize(images, size=(224, 224)), labels)
            return pipeline, pipeline.run()

        return start


LOADER_CASES = [name for name in vars(Cases) if not name.startswith(("_", "reader"))]


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def cost_of(case: str, root: Path, count: int, run: Run) -> Row:
    hold_to_cores(2)
    start = getattr(Cases(root, count), case)()
    clock = time.process_time if run.settings.cpu_clock else time.perf_counter
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    held, began = resident_bytes("VmRSS"), clock()
    _alive = start()
    return {"time_s": clock() - began, "memory_mb": (resident_bytes("VmHWM") - held) / 1e6}


def write_files(root: Path) -> None:
    # With the label, a line of the list is about 60 bytes.
    generate_folder(root / "a_data_set_with_fourteen_million_images", 2, 4)


def measure(run: Run, job: str) -> list[Row]:
    root, sizes = run.folder(write_files), (run.settings.paths // 10, run.settings.paths)
    rows = [{"paths_count": size, **dict.fromkeys(LIMITS, 0.0)} for size in sizes]
    for case in LOADER_CASES if job == "loader" else [job.replace("-", "_")]:
        short, long = (in_new_process(cost_of, case, root, size, run) for size in sizes)
        for key, limit in LIMITS.items():
            run.require(long[key] <= limit, f"{case}: {key} is over {limit}")
            is_linear = long[key] <= short[key] * 10 * GROWTH_ALLOWANCE
            run.require(is_linear, f"{case}: {key} grows faster than the list")
            for row, cost in zip(rows, (short, long), strict=True):
                row[key] = max(row[key], cost[key])
    return rows
