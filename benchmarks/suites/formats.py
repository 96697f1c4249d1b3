"""The training job on other formats than sequential JPEG, beside DALI and the stock loader.

The photos are saved again in each format, and a run lasts {seconds:g} seconds, after {warm_up:g} in
which buffers grow to their size, processes start, and torchdali chooses between the host and the
GPU for progressive files. The batch is {batch_size}, and an eighth of that for the two jobs with
large images. Loaders with workers get a quarter of that batch, so that a round of the workers fits
the run. Every loader has 16 threads or workers. "Own dataset" is a hand-written one, on the traced
route. WebP is lossy, of quality 90. Its files repeat, as in a later epoch, except in the job that
says otherwise. The pairs are mosaics of photos with palette masks, cropped to 768 pixels and
flipped alike.
"""

import dataclasses
import importlib.metadata
from pathlib import Path

from benchmarks import datasets_by_hand as by_hand
from benchmarks import format_sets
from benchmarks.contenders import COMPILED, STOCK_LOADER, TRACED, trying
from benchmarks.photo_sets import web_mix
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run, checked, with_ratios
from torchdali._cli.bench.contenders import DALI
from torchdali._cli.bench.pixels import check_first_batch, check_pixels
from torchdali._cli.bench.workload import Workload

SETTINGS = ON_PHOTOS | {"warm_up": 4.0, "copies": 4}
JOBS = {
    "progressive": "Progressive JPEG",
    "web-mix": "Web mix: 20% progressive, 5% PNG",
    "png": "PNG",
    "webp": "WebP",
    "webp-once": "WebP, each file seen once",
    "avif": "AVIF",
    "tiff": "TIFF with LZW",
    "bmp": "BMP",
    "cmyk": "CMYK JPEG",
    "png-1024": "PNG of 1024x1024",
    "pairs": "PNG images and masks of 2048x1024",
}
OWN_DATASET = dataclasses.replace(TRACED, name="torchdali, own dataset")
DALI_ON_HOST = trying(DALI, num_threads=[16], hw_decoder_load=[0.75])
DALI_ON_BOTH = trying(DALI, num_threads=[16], hw_decoder_load=(0.9, 0.65))
WITH_DALI = {"web-mix": DALI_ON_BOTH} | dict.fromkeys(
    ("progressive", "png", "webp", "tiff", "bmp", "png-1024"), DALI_ON_HOST
)
WITH_OWN_DATASET = ("progressive", "png", "webp", "pairs")
MOST_ONCE_RATE = 6000  # Images a second, on 16 cores.


def own_dataset(files: list[str]) -> object:
    return by_hand.Photos(files, by_hand.standard(by_hand.VERSIONS["v1"]))


def files_of(run: Run, job: str) -> Path:
    if job == "web-mix":
        return run.copies(web_mix)
    if job == "pairs":
        return run.folder(format_sets.pairs, run.photos)
    if job == "webp-once":
        seconds = run.settings.seconds + run.settings.warm_up + 0.5
        count = MOST_ONCE_RATE * seconds + 16 * run.settings.batch_size
        return run.folder(format_sets.distinct_webps, files_of(run, "webp") / "0", int(count))
    return run.folder(format_sets.saved_again, run.photos, job, run.settings.copies)


def workloads(run: Run, job: str) -> tuple[Workload, Workload]:
    """For a loader with threads, and for one with workers."""
    size = max(run.settings.batch_size // (8 if job in ("png-1024", "pairs") else 1), 1)
    warm_up = run.settings.warm_up
    pace = {"beyond_any_rate": 100_000, "warm_up_seconds": warm_up, "one_epoch": job != "webp-once"}
    in_threads = run.workload(files_of(run, job), batch_size=size, **pace)
    dataset = format_sets.Pairs if job == "pairs" else own_dataset
    return in_threads, dataclasses.replace(
        in_threads, batch_size=max(size // 4, 1), dataset=dataset
    )


def prepare(run: Run, job: str) -> None:
    in_threads, in_workers = workloads(run, job)
    if job != "pairs":
        checked(check_pixels, Workload(in_threads.folder / "0", device=run.device))
        run.note("In each format, pixels equal Pillow's and torchvision's.")
    if job in WITH_OWN_DATASET:
        run.check(check_first_batch, in_workers, "traced")


def has_nvtiff() -> bool:
    names = (f"nvidia-nvtiff-cu{cuda}" for cuda in (12, 13))
    return any(list(importlib.metadata.distributions(name=name)) for name in names)


def measure(run: Run, job: str) -> list[Row]:
    in_threads, in_workers = workloads(run, job)
    ours = run.time(in_threads, [COMPILED] if job != "pairs" else [])
    ours += run.time(in_workers, [OWN_DATASET] if job in WITH_OWN_DATASET else [])
    peers = run.time_peers(in_threads, [WITH_DALI[job]] if job in WITH_DALI else [])
    if peers and job == "tiff" and run.device == "cuda" and not has_nvtiff():
        run.note("nvTIFF is not installed, so DALI decodes TIFF on the host.")
    if job != "webp-once":
        in_workers = dataclasses.replace(in_workers, beyond_any_rate=20_000)
        peers += run.time_peers(in_workers, [STOCK_LOADER])
    return with_ratios(ours, peers)
