"""How long one very large or awkward JPEG delays its batch, beside Pillow's time for that file.

The batch is {batch_size}. Each time is the median of up to five runs.
"""

import io
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

from benchmarks.photo_sets import mosaic
from benchmarks.results import Row
from benchmarks.run import Run, import_test_support
from torchdali import DataLoader
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.workload import dataset_of, find_images

SETTINGS = {"side": 10_000, "batch_size": 256}
JOBS = {
    "sequential": "A photo",
    "progressive": "A progressive photo",
    "dense": "Never in step, with dense blocks",
    "flat": "Never in step, with flat blocks",
}
WHOLE = transforms.Compose([transforms.Resize((224, 224)), transforms.PILToTensor()])


def milliseconds_for(work: Callable[[], object]) -> float:
    """The median of up to five runs, as many as start within a second."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return 1e3 * statistics.median(times)


def delay_of(file: Path, usual: list[str], device: str) -> Row:
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    plain, delayed = (
        DataLoader(dataset_of(files, WHOLE), len(files), device=device)
        for files in (usual, [str(file), *usual[1:]])
    )
    if not torch.equal(next(iter(delayed))[0][0].cpu(), delayed.dataset[0][0]):
        raise RuntimeError("the pixels differ from Pillow's")
    contents, usual_time = file.read_bytes(), milliseconds_for(lambda: list(plain))
    delay = milliseconds_for(lambda: list(delayed)) - usual_time
    pillow = milliseconds_for(lambda: Image.open(io.BytesIO(contents)).convert("RGB"))
    return {"delay_ms": max(round(delay), 0), "pillow_ms": round(pillow)}


def delays_of(files: list[Path], usual: list[str], device: str) -> list[Row]:
    return [delay_of(file, usual, device) for file in files]


def write_file(folder: Path, photos: Path, job: str, side: int) -> None:
    if job in ("dense", "flat"):
        writer = import_test_support("writers.jpeg_writer")
        (folder / "large.jpg").write_bytes(writer.never_in_step(side, side, job == "dense"))
    else:
        image = mosaic(find_images(photos), side, side)
        image.save(folder / "large.jpg", quality=90, progressive=job == "progressive")


def files_of(run: Run, job: str) -> dict[int, Path]:
    """By their sides."""
    sides = [
        run.settings.side // part for part in ([20, 5, 1] if job in ("dense", "flat") else [1])
    ]
    return {side: run.folder(write_file, run.photos, job, side) / "large.jpg" for side in sides}


def prepare(run: Run, job: str) -> None:
    files_of(run, job)


def measure(run: Run, job: str) -> list[Row]:
    files, rows = files_of(run, job), []
    usual = np.resize(find_images(run.photos), run.settings.batch_size).tolist()
    delays = in_new_process(delays_of, list(files.values()), usual, run.device)
    for side, row in zip(files, delays, strict=True):
        is_short = row["delay_ms"] <= 2 * row["pillow_ms"] + 20
        run.require(is_short, f"{job}: over twice Pillow's time and 20 ms, at {side} pixels a side")
        rows.append({"megapixels": side * side / 1e6, **row})
    return rows
