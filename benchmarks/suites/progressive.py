"""Progressive JPEGs on the host, on the GPU and shared between them, with a sweep of the settings.

The job is training's, at batch {batch_size}, on the photos saved again as progressive files. Each
figure is one run of {seconds:g} seconds, and a job's runs share a process. The shared mode first
gets {shared_warm_up:g} seconds to choose a side. The sweep changes one of its settings at a time. A
model's share is of its rate on a constant batch.
"""

import dataclasses
import gc
import itertools

import torch
import torchvision

from benchmarks.contenders import trying
from benchmarks.results import Row
from benchmarks.run import Run
from benchmarks.suites.formats import files_of
from benchmarks.suites.training import images_per_second
from torchdali._cli.bench.contenders import DALI, TORCHDALI
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.measure import hold_to_cores, measure_once
from torchdali._cli.bench.pixels import check_pixels
from torchdali._cli.bench.workload import Workload
from torchdali._engine.context import Context
from torchdali._engine.devices import usable_cores
from torchdali._engine.sharing import Sharing

SETTINGS = {"seconds": 2.0, "shared_warm_up": 4.0, "runs": 1, "copies": 32, "batch_size": 256}
JOBS = {
    "progressive": "All files progressive",
    "web-mix": "Web mix: 20% progressive, 5% PNG",
    "two-cores": "All files progressive, on 2 cores",
    "resnet50": "ResNet-50 on progressive files",
}
MODES = [Sharing("host"), Sharing("shared"), Sharing("gpu")]
SWEEP = [
    *(Sharing("shared", most_cost=kibibytes << 10) for kibibytes in (128, 384)),
    *(Sharing("shared", images_ahead=images) for images in (512, 2048)),
]


def check_gpu_pixels(workload: Workload) -> str:
    Context.sharing = Sharing("gpu", most_cost=1 << 30)
    return check_pixels(workload)


def warming_up(workload: Workload, sharing: Sharing) -> Workload:
    return workload if sharing == MODES[1] else dataclasses.replace(workload, warm_up_seconds=None)


def columns(sharing: Sharing) -> Row:
    sizes = f"`most_cost={sharing.most_cost >> 10} << 10`, `images_ahead={sharing.images_ahead}`"
    return {
        "loader": f"torchdali, {sharing.mode}",
        "settings": "" if sharing.mode == "host" else sizes,
    }


def time_loading(workload: Workload, sharings: list[Sharing], cores: int) -> tuple[str, list[Row]]:
    """Checks the pixels first, in the same process, as starting CUDA takes seconds."""
    torch.set_num_threads(1)  # Its threads would spin, and starve a process on few cores.
    hold_to_cores(cores)
    note = check_gpu_pixels(dataclasses.replace(workload, folder=workload.folder / "0"))
    rows = []
    for Context.sharing in sharings:
        gc.collect()
        torch.cuda.empty_cache()
        # On few cores, the sampler runs far enough ahead only without workers.
        settings = {"num_workers": cores * (cores > 4)}
        result = measure_once(TORCHDALI, warming_up(workload, Context.sharing), settings, False)
        figures = {
            "rate": round(result.images_per_second, 1),
            "cores_busy": round(result.cores_busy, 2),
            "gpu_memory_gb": result.gpu_bytes and round(result.gpu_bytes / 1e9, 3),
        }
        rows.append(columns(Context.sharing) | {"cores": cores} | figures)
    return note, rows


def time_training(workload: Workload, cores: int) -> list[Row]:
    model = torchvision.models.resnet50().to(workload.device, memory_format=torch.channels_last)
    batch = torch.randn(workload.batch_size, 3, 224, 224, device=workload.device)
    constant = images_per_second(model, itertools.repeat(batch), warming_up(workload, MODES[0]))
    rows: list[Row] = [{"loader": "A constant batch", "rate": constant}]
    for Context.sharing in MODES:
        batches = (images for images, _ in TORCHDALI.batches(workload, num_workers=cores))
        share = images_per_second(model, batches, warming_up(workload, Context.sharing)) / constant
        rows.append(columns(Context.sharing) | {"of_that_rate_share": share})
    return rows


def measure(run: Run, job: str) -> list[Row]:
    files = files_of(run, job if job == "web-mix" else "progressive")
    workload = run.workload(files, beyond_any_rate=100_000)
    ours = dataclasses.replace(workload, warm_up_seconds=run.settings.shared_warm_up)
    cores = min(2 if job == "two-cores" else 16, usable_cores())
    if job == "resnet50":
        run.check(check_gpu_pixels, Workload(files / "0", device=run.device))
        return in_new_process(time_training, ours, cores)
    sharings = MODES + SWEEP if job == "progressive" else MODES
    note, rows = in_new_process(time_loading, ours, sharings, cores)
    run.note(note)
    dali = trying(DALI, cores, num_threads=[16], hw_decoder_load=[0.65])
    for peer in run.compare(workload, [], [dali]):
        rows = [row | {"times_dali": round(row["rate"] / peer["rate"], 3)} for row in rows]
        rows.append(peer)
    return rows
