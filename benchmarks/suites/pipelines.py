"""DALI's image pipelines, with the same source on both packages.

The batch is {batch_size}, and a run lasts {seconds:g} seconds. DALI has the best of 8 and 16
threads with a `hw_decoder_load` of 0.75 and 0.9.
"""

import functools
from pathlib import Path

import numpy as np

from benchmarks.contenders import on_both_packages
from benchmarks.graphs import STD, Reader, image_graph
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from torchdali import Pipeline
from torchdali._cli.bench.workload import Workload, find_images

SETTINGS = ON_PHOTOS
JOBS = {
    "validation": "ResNet-50's validation pipeline",
    "colour": "Training with `color_twist` and a conditional blur",
}


def make_pipeline(
    job: str, package: str, workload: Workload, num_threads: int, **decoding: float
) -> Pipeline:
    reader = {"files": find_images(workload.folder), "random_shuffle": True}
    graph = image_graph(package, job, workload.device == "cuda", reader, **decoding)
    return graph(batch_size=workload.batch_size, num_threads=num_threads)


def validation_batch(package: str, device: str, reader: Reader, size: int) -> list[np.ndarray]:
    """That graph has no random steps."""
    graph = image_graph(package, "validation", device == "cuda", reader)
    pipeline = graph(batch_size=size, num_threads=4)
    return [np.array(output.as_cpu().as_array()) for output in pipeline.run()]


def check_against_dali(device: str, reader: Reader, size: int) -> str:
    images, labels = validation_batch("torchdali", device, reader, size)
    their_images, their_labels = validation_batch("nvidia.dali", "cpu", reader, size)
    levels = (np.abs(images - their_images) * np.reshape(STD, (3, 1, 1))).max()
    if not (levels <= 1.01 and np.array_equal(labels, their_labels)):
        raise RuntimeError(f"the labels differ from DALI's, or the pixels by {levels:.2f} levels")
    return f"The validation pipeline is within {levels:.2f} grey levels of DALI's on the CPU."


def check_files(photos: Path, device: str) -> str:
    files = find_images(photos)[:64]
    return check_against_dali(device, {"files": files}, len(files))


def prepare(run: Run, job: str) -> None:
    run.copies()
    run.check_with_dali(check_files, run.photos, run.device)


def measure(run: Run, job: str, **changes: object) -> list[Row]:
    contenders = on_both_packages(functools.partial(make_pipeline, job))
    return run.compare(run.workload(run.copies(), **changes), *contenders)
