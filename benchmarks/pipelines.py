"""DALI programs on torchdali and on DALI: the same source, with only the package changed."""

import argparse
import dataclasses
import functools
import importlib
import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from photo_sets import copy_images

from torchdali._bench.contenders import DALI, Contender, dali_is_installed
from torchdali._bench.isolation import in_new_process
from torchdali._bench.measure import format_table, measure_at_best
from torchdali._bench.workload import MEAN, STD, Workload, find_images

JOBS = ("training", "validation", "colour")


def define(package: str, job: str, on_gpu: bool, reader: Any, hw_decoder_load: float = 0.65) -> Any:
    """The graphs of ResNet-50 training and validation, and one with colour steps and a branch.

    `reader` has the file reader's arguments, or is a function from the package to the two nodes.
    """
    dali = importlib.import_module(package)
    fn, types = dali.fn, dali.types
    decoding = {"device": "mixed" if on_gpu else "cpu", "hw_decoder_load": hw_decoder_load}
    smooth = {"interp_type": types.INTERP_TRIANGULAR}

    @dali.pipeline_def(enable_conditionals=job == "colour", device_id=0 if on_gpu else None)
    def graph() -> Any:
        encoded, labels = reader(dali) if callable(reader) else fn.readers.file(**reader)
        if job == "validation":
            images = fn.decoders.image(encoded, **decoding)
            images, mirror = fn.resize(images, size=256, mode="not_smaller", **smooth), False
        else:
            area = {
                "random_aspect_ratio": [0.8, 1.25],
                "random_area": [0.1, 1.0],
                "num_attempts": 100,
            }
            images = fn.decoders.image_random_crop(encoded, **area, **decoding)
            images = fn.resize(images, resize_x=224, resize_y=224, **smooth)
            mirror = fn.random.coin_flip()
        if job == "colour":
            names = "brightness", "contrast", "saturation"
            factors = {name: fn.random.uniform(range=(0.6, 1.4)) for name in names}
            images = fn.color_twist(images, hue=fn.random.uniform(range=(-36, 36)), **factors)
            if fn.random.coin_flip():
                images = fn.gaussian_blur(images, sigma=fn.random.uniform(range=(0.1, 2.0)))
        moments = {"mean": [255 * mean for mean in MEAN], "std": [255 * std for std in STD]}
        images = fn.crop_mirror_normalize(images, crop=(224, 224), mirror=mirror, **moments)
        return images, labels.gpu() if on_gpu else labels

    return graph


def batches(
    package: str, job: str, workload: Workload, num_threads: int, **decoding: Any
) -> Iterator[Any]:
    with tempfile.NamedTemporaryFile("w") as listing:
        listing.writelines(f"{file} 0\n" for file in find_images(workload.folder))
        listing.flush()
        reader = {"file_list": listing.name, "random_shuffle": True}
        graph = define(package, job, workload.device == "cuda", reader, **decoding)
        pipeline = graph(batch_size=workload.batch_size, num_threads=num_threads)
        pipeline.build()
    return (pipeline.run() for _ in itertools.count())


def check_pixels(folder: Path, on_gpu: bool) -> float:
    """The largest difference from DALI's CPU pipeline, in grey levels."""
    files, results = find_images(folder)[:64], []
    for package, gpu in (("torchdali", on_gpu), ("nvidia.dali", False)):
        pipeline = define(package, "validation", gpu, {"files": files})(
            batch_size=len(files), num_threads=4
        )
        results.append(pipeline.run()[0].as_cpu().as_array())
    levels = float((np.abs(results[0] - results[1]) * 255 * np.reshape(STD, (3, 1, 1))).max())
    if levels > 1.01:
        raise RuntimeError(f"the pixels differ from DALI's by {levels:.2f} levels")
    return levels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the photos")
    parser.add_argument("--copies", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=5.0)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--no-peers", action="store_true", help="measure torchdali alone")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.device_count() else "cpu"
    if dali_is_installed():
        levels = in_new_process(check_pixels, options.folder, device == "cuda")
        print(f"The validation job is within {levels:.2f} grey levels of DALI's on the CPU.")
    else:
        print("DALI is not installed, so it is left out, and the pixels are not checked.")
    with tempfile.TemporaryDirectory() as scratch:
        copy_images(Path(scratch), options.folder, options.copies)
        workload, figures = Workload(Path(scratch), device=device, seconds=options.seconds), {}
        for job in options.jobs:
            contenders = [
                Contender("torchdali", functools.partial(batches, "torchdali", job), our_choices)
            ]
            if dali_is_installed() and not options.no_peers:
                contenders.append(
                    dataclasses.replace(
                        DALI, batches=functools.partial(batches, "nvidia.dali", job)
                    )
                )
            results = [measure_at_best(contender, workload) for contender in contenders]
            print(f"\n{job}\n{format_table(results)}", flush=True)
            figures[job] = list(map(dataclasses.asdict, results))
            if options.json:
                options.json.write_text(json.dumps(figures, indent=2))


def our_choices(device: str, cores: int) -> list[dict[str, Any]]:
    return [{"num_threads": min(cores, 12)}]


if __name__ == "__main__":
    main()
