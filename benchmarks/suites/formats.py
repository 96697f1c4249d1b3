"""The training job on other formats than sequential JPEG, beside DALI and the stock loader.

The photos are saved again in each format, and a run lasts {seconds:g} seconds, after {warm_up:g} in
which buffers grow to their size. The batch is {batch_size}, and an eighth of that for the two jobs
with large images. Loaders with workers get a quarter of that batch, so that a round of the workers
fits the run. Every loader has 16 threads or workers. "Own dataset" is a hand-written one, on the
traced route. WebP is lossy, of quality 90. Its files repeat, as in a later epoch, except in the job
that says otherwise. The pairs are mosaics of photos with palette masks, cropped to 768 pixels and
flipped alike.
"""

import dataclasses
import functools
import itertools
from pathlib import Path

from benchmarks import datasets_by_hand as by_hand
from benchmarks import format_sets
from benchmarks.contenders import TRACED, trying
from benchmarks.photo_sets import web_mix
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali._cli.bench.contenders import DALI, STOCK, TORCHDALI
from torchdali._cli.bench.pixels import check_first_batch

SETTINGS = ON_PHOTOS | {"seconds": 1.5, "warm_up": 1.5, "copies": 8}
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
COMPILED = trying(TORCHDALI, num_workers=[16])
OWN_DATASET = dataclasses.replace(TRACED, name="torchdali, own dataset")
STOCK_LOADER = trying(STOCK, num_workers=[16])
DALI_ON_HOST = trying(DALI, num_threads=[16], hw_decoder_load=[0.75])
DALI_ON_BOTH = trying(DALI, num_threads=[16], hw_decoder_load=(0.65, 0.9))
WITH_DALI = {"web-mix": DALI_ON_BOTH} | dict.fromkeys(
    ("progressive", "png", "webp", "tiff", "bmp", "png-1024"), DALI_ON_HOST
)
MOST_ONCE_RATE = 6000  # Images a second, on 16 cores.


def own_dataset(files: list[str]) -> object:
    return by_hand.Photos(files, by_hand.standard(by_hand.VERSIONS["v1"]))


def files_of(run: Run, job: str) -> Path:
    if job == "web-mix":
        return run.copies(web_mix)
    copies = run.settings.copies
    if job == "webp-once":
        seconds = run.settings.seconds + run.settings.warm_up + 0.5
        count = MOST_ONCE_RATE * seconds + 16 * run.settings.batch_size
        return run.folder(format_sets.distinct_webps, files_of(run, "webp") / "0", int(count))
    return run.folder(format_sets.saved_again, run.photos, job, copies)


def measure(run: Run, job: str) -> list[Row]:
    size = run.settings.batch_size // (8 if job in ("png-1024", "pairs") else 1)
    pace = {"beyond_any_rate": 100_000, "warm_up_seconds": run.settings.warm_up}
    in_threads = functools.partial(run.workload, batch_size=max(size, 1), **pace)
    in_workers = functools.partial(in_threads, batch_size=max(size // 4, 1))
    if job == "pairs":
        pairs = in_workers(run.folder(format_sets.pairs, run.photos), dataset=format_sets.Pairs)
        run.check(check_first_batch, pairs, "traced")
        return run.compare(pairs, [OWN_DATASET], [STOCK_LOADER])
    folder = files_of(run, job)
    run.check_pixels(folder / "0")
    if job == "webp-once":
        return run.compare(in_threads(folder, one_epoch=False), [COMPILED], [])
    ours = run.compare(in_threads(folder), [COMPILED], [])
    if job in ("progressive", "png", "webp", "png-1024"):
        traced = in_workers(folder, dataset=own_dataset)
        run.check(check_first_batch, traced, "traced")
        ours += run.compare(traced, [OWN_DATASET], [])
    peers = run.compare(in_threads(folder), [], [WITH_DALI[job]] if job in WITH_DALI else [])
    peers += run.compare(in_workers(folder), [], [STOCK_LOADER])
    for own, peer in itertools.product(ours, peers):
        own[f"times_{peer['loader'].lower()}"] = round(own["rate"] / peer["rate"], 3)
    return ours + peers
