"""The training job from local shards, beside DALI's WebDataset reader and plain reading.

The batch is {batch_size}, and a run in the page cache lasts {seconds:g} seconds. DALI's figure is
that of the suite `records`, from indexed tar files of the same photos. From a cold disk one whole
epoch of {cold_copies} copies is timed, from `iter()` on, after the files have been dropped from the
page cache. Plain reading takes them whole, in steps of 8 MiB, on the better of 1 and 8 threads.
"""

import dataclasses
import functools
import io
import itertools
import os
import shutil
import tarfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from benchmarks.contenders import trying
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run, with_ratios
from benchmarks.suites import records
from torchdali import DataLoader
from torchdali._cli.bench.contenders import TORCHDALI
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.workload import Task, Workload, find_images, transform_for
from torchdali._engine.devices import usable_cores
from torchdali.datasets import ImageFiles, ImageShards

SETTINGS = ON_PHOTOS | {"cold_copies": 128}
JOBS = {"page-cache": "Shards in the page cache", "cold": "Tar shards on a cold disk"}
# `datasets` writes plain pages now, and most data sets on its hub have Snappy's dictionary pages.
PARQUET = {"parquet": {"compression": "none", "use_dictionary": False}, "snappy": {}}
FORMATS = "tar", *PARQUET
_STEP_BYTES = 8 << 20


def write_tar(path: Path, photos: list[bytes]) -> None:
    with tarfile.open(path, "w") as archive:
        for label, photo in enumerate(photos):
            for extension, content in ("cls", b"%d" % label), ("jpg", photo):
                member = tarfile.TarInfo(f"{label:06}.{extension}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def write_parquet(path: Path, photos: list[bytes], **options: object) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    images = [{"bytes": photo, "path": f"{number}.jpg"} for number, photo in enumerate(photos)]
    table = pa.table({"image": images, "cls": list(range(len(photos)))})
    pq.write_table(table, path, row_group_size=100, **options)


def write_shards(folder: Path, photos: Path, copies: int, formats: tuple[str, ...]) -> None:
    """A shard for each copy."""
    contents = [Path(file).read_bytes() for file in find_images(photos)]
    for format in formats:
        first = folder / f"0000.{format}"
        if format == "tar":
            write_tar(first, contents)
        else:
            write_parquet(first, contents, **PARQUET[format])
        for copy in range(1, copies):
            shutil.copyfile(first, folder / f"{copy:04}.{format}")


def dataset_in(folder: Path, format: str, task: Task, **options: int | None) -> ImageShards:
    os.environ["TORCHDALI_CACHE"] = str(folder / "cache")
    return ImageShards(folder / f"*.{format}", "jpg", "cls", transform_for(task), **options)


def check_against_files(folder: Path, formats: tuple[str, ...], photos: Path, device: str) -> str:
    files = find_images(photos)[:64]
    plain = ImageFiles(files, range(len(files)), transform_for("eval"))
    expected = next(iter(torch.utils.data.DataLoader(plain, len(files))))
    for format, budget in itertools.product(formats, (None, 1 << 26)):
        dataset = dataset_in(folder, format, "eval", shuffle_bytes=budget)
        batch = next(iter(DataLoader(dataset, len(files), device=device, route="compiled")))
        torch.testing.assert_close(batch, expected, rtol=0, atol=0, check_device=False)
    return "The shards give the pixels and labels that the stock loader gets from the plain files."


def our_batches(workload: Workload, num_workers: int, format: str) -> Iterator[object]:
    dataset = dataset_in(workload.folder, format, "train")
    epochs = int(400_000 * (workload.seconds + 1)) // len(dataset) + 1
    order = torch.cat([torch.randperm(len(dataset)) for _ in range(epochs)]).tolist()
    settings = {"num_workers": num_workers, "device": workload.device, "route": "compiled"}
    return iter(DataLoader(dataset, workload.batch_size, sampler=order, **settings))


def cold_seconds(paths: list[Path], work: Callable[[], object]) -> float:
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return seconds(work)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def read_plainly(paths: list[Path], threads: int) -> None:
    def read(own: list[Path]) -> None:
        room = bytearray(_STEP_BYTES)
        for path in own:
            with path.open("rb", buffering=0) as file:
                while file.readinto(room):
                    pass

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, (paths[first::threads] for first in range(threads))))


def cold_rows(workload: Workload) -> tuple[list[Row], float]:
    """The rows, and how many times as fast plain reading is from the page cache."""
    paths, rows = sorted(workload.folder.glob("*.tar")), []
    size = sum(path.stat().st_size for path in paths)
    plain, threads = min(
        (cold_seconds(paths, functools.partial(read_plainly, paths, n)), n) for n in (1, 8)
    )
    warm = seconds(functools.partial(read_plainly, paths, 8))
    for budget in None, 1 << 30:
        dataset = dataset_in(workload.folder, "tar", "train", shuffle_bytes=budget)
        settings = {"num_workers": usable_cores(), "device": workload.device, "route": "compiled"}
        loader = DataLoader(dataset, workload.batch_size, shuffle=True, **settings)

        def epoch(loader: DataLoader[object] = loader) -> int:
            return int(sum(labels.sum() for _, labels in loader))

        epoch()
        taken = cold_seconds(paths, epoch)
        rows.append(("torchdali", taken, f"`shuffle_bytes={budget}`"))
    return [
        {
            "loader": name,
            "rate": round(len(dataset) / taken, 1),
            "read_in_a_second_gb": round(size / taken / 1e9, 2),
            "of_plain_reading_share": round(plain / taken, 3),
            "settings": settings,
        }
        for name, taken, settings in [*rows, ("Plain reading", plain, f"`threads={threads}`")]
    ], plain / warm


def files_of(run: Run, job: str) -> tuple[Path, tuple[str, ...]]:
    """The folder, and its formats."""
    settings = run.settings
    copies, formats = (
        (settings.cold_copies, ("tar",)) if job == "cold" else (settings.copies, FORMATS)
    )
    return run.folder(write_shards, run.photos, copies, formats), formats


def prepare(run: Run, job: str) -> None:
    run.check(check_against_files, *files_of(run, job), run.photos, run.device)
    if job == "page-cache":
        records.files_of(run, "webdataset")


def measure(run: Run, job: str) -> list[Row]:
    folder, _ = files_of(run, job)
    if job == "cold":
        rows, speed_up = in_new_process(cold_rows, run.workload(folder))
        run.require(speed_up > 1.5, "the files stayed in a cache; point TMPDIR at a real disk")
        return rows
    ours = dataclasses.replace(TORCHDALI, batches=our_batches)
    formats = [trying(ours, num_workers=[12], format=[format]) for format in FORMATS]
    tars, (_, dali) = records.files_of(run, "webdataset"), records.contenders_of("webdataset")
    return with_ratios(
        run.time(run.workload(folder), formats), run.time_peers(run.workload(tars), dali)
    )
