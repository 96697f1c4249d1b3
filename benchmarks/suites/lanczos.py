"""Resize(256, LANCZOS), RandomCrop(256), flip and normalize, beside the stock loader.

An `ImageFolder` at batch {batch_size} is timed for {seconds:g} seconds. With `route="auto"` the
first batch must equal the stock loader's. The compiled route draws other crops, so it is checked
with a centre crop.
"""

import functools

from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.contenders import trying
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali import DataLoader
from torchdali._cli.bench.contenders import STOCK, TORCHDALI
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.pixels import check_first_batch
from torchdali._cli.bench.workload import MEAN, STD, dataset_of, find_images

SETTINGS = ON_PHOTOS | {"seconds": 3.0}
JOBS = {"lanczos": "Lanczos"}


def make_dataset(files: list[str], random: bool = True) -> ImageFolder:
    resize = transforms.Resize(256, transforms.InterpolationMode.LANCZOS)
    crop = [transforms.RandomCrop(256), transforms.RandomHorizontalFlip()]
    ending = [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    steps = [resize, *(crop if random else [transforms.CenterCrop(256)]), *ending]
    return dataset_of(files, transforms.Compose(steps))


CENTRED = functools.partial(make_dataset, random=False)


def obstacle_to_compiling(files: list[str]) -> str | None:
    try:
        iter(DataLoader(make_dataset(files), device="cpu", route="compiled"))
    except ValueError as error:
        return str(error)
    return None


def measure(run: Run, job: str) -> list[Row]:
    workload = run.workload(run.copies(), dataset=make_dataset)
    run.check(check_first_batch, workload, "auto")
    routes = ["auto"]
    if obstacle := in_new_process(obstacle_to_compiling, find_images(run.photos)):
        run.note(f"The compiled route is left out: {obstacle}")
    else:
        run.check(check_first_batch, run.workload(run.copies(), dataset=CENTRED), "compiled")
        routes.append("compiled")
    ours = [trying(TORCHDALI, num_workers=[16], route=[route]) for route in routes]
    return run.compare(workload, ours, [trying(STOCK, num_workers=[16])])
