"""Resize(256, LANCZOS), RandomCrop(256), flip and normalize, beside the stock loader.

An `ImageFolder` at batch {batch_size} is timed for {seconds:g} seconds. The stock loader has a
quarter of that batch, so that a round of its workers fits the run. With `route="auto"` the first
batch must equal the stock loader's. The compiled route draws other crops, so it is checked with a
centre crop.
"""

import functools

from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.contenders import STOCK_LOADER, trying
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run, for_stock, with_ratios
from torchdali._cli.bench.contenders import TORCHDALI
from torchdali._cli.bench.pixels import check_first_batch
from torchdali._cli.bench.workload import MEAN, STD, dataset_of

SETTINGS = ON_PHOTOS
JOBS = {"lanczos": "Lanczos"}


def make_dataset(files: list[str], random: bool = True) -> ImageFolder:
    resize = transforms.Resize(256, transforms.InterpolationMode.LANCZOS)
    crop = [transforms.RandomCrop(256), transforms.RandomHorizontalFlip()]
    ending = [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    steps = [resize, *(crop if random else [transforms.CenterCrop(256)]), *ending]
    return dataset_of(files, transforms.Compose(steps))


CENTRED = functools.partial(make_dataset, random=False)


def prepare(run: Run, job: str) -> None:
    run.check(check_first_batch, run.workload(run.copies(), dataset=make_dataset), "auto")
    run.check(check_first_batch, run.workload(run.copies(), dataset=CENTRED), "compiled")


def measure(run: Run, job: str) -> list[Row]:
    workload = run.workload(run.copies(), dataset=make_dataset)
    routes = [trying(TORCHDALI, num_workers=[16], route=[route]) for route in ("auto", "compiled")]
    ours = run.time(workload, routes)
    return with_ratios(ours, run.time_peers(for_stock(workload), [STOCK_LOADER]))
