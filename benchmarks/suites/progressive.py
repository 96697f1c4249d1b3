"""Progressive JPEGs on the host, on the GPU and shared between them, where cores are short.

The job is training's, at batch {batch_size}, on the photos saved again as progressive files. Each
figure is one run of {seconds:g} seconds, and our runs of a job share a process. The shared mode
first gets {shared_warm_up:g} seconds to choose a side. A model's share is of its rate on a constant
batch.
"""

import dataclasses
import gc
import itertools

import torch
import torchvision

from benchmarks.contenders import trying
from benchmarks.results import Row
from benchmarks.run import Run, with_ratios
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

SETTINGS = {"seconds": 1.5, "shared_warm_up": 6.0, "runs": 1, "copies": 16, "batch_size": 256}
JOBS = {
    "two-cores": "All files progressive, on 2 cores",
    "resnet50": "ResNet-50 on progressive files",
}
MODES = [Sharing("host"), Sharing("shared"), Sharing("gpu")]


def check_gpu_pixels(workload: Workload) -> str:
    Context.sharing = Sharing("gpu", most_cost=1 << 30)
    return check_pixels(workload)


def warming_up(workload: Workload, sharing: Sharing) -> Workload:
    return workload if sharing == MODES[1] else dataclasses.replace(workload, warm_up_seconds=None)


def time_loading(workload: Workload, cores: int) -> list[Row]:
    torch.set_num_threads(1)  # Its threads would spin, and starve a process on few cores.
    hold_to_cores(cores)
    rows: list[Row] = []
    for Context.sharing in MODES:
        gc.collect()
        torch.cuda.empty_cache()
        # On few cores, the sampler runs far enough ahead only without workers.
        warmed = warming_up(workload, Context.sharing)
        result = measure_once(TORCHDALI, warmed, {"num_workers": 0}, bursts=False)
        rows.append(
            {
                "loader": f"torchdali, {Context.sharing.mode}",
                "cores": cores,
                "rate": round(result.images_per_second, 1),
                "times_dali": None,
                "cores_busy": round(result.cores_busy, 2),
                "gpu_memory_gb": result.gpu_bytes and round(result.gpu_bytes / 1e9, 3),
            }
        )
    return rows


def time_training(workload: Workload, cores: int) -> list[Row]:
    model = torchvision.models.resnet50().to(workload.device, memory_format=torch.channels_last)
    batch = torch.randn(workload.batch_size, 3, 224, 224, device=workload.device)
    constant = images_per_second(model, itertools.repeat(batch), warming_up(workload, MODES[0]))
    rows: list[Row] = [{"loader": "A constant batch", "rate": constant}]
    for Context.sharing in MODES:
        batches = (images for images, _ in TORCHDALI.batches(workload, num_workers=cores))
        share = images_per_second(model, batches, warming_up(workload, Context.sharing)) / constant
        rows.append({"loader": f"torchdali, {Context.sharing.mode}", "of_that_rate_share": share})
    return rows


def prepare(run: Run, job: str) -> None:
    run.check(check_gpu_pixels, Workload(files_of(run, "progressive") / "0", device=run.device))


def measure(run: Run, job: str) -> list[Row]:
    workload = run.workload(files_of(run, "progressive"), beyond_any_rate=30_000)
    ours = dataclasses.replace(workload, warm_up_seconds=run.settings.shared_warm_up)
    if job == "resnet50":
        return in_new_process(time_training, ours, min(16, usable_cores()))
    cores = min(2, usable_cores())
    dali = trying(DALI, cores, num_threads=[cores], hw_decoder_load=[0.65])
    return with_ratios(in_new_process(time_loading, ours, cores), run.time_peers(workload, [dali]))
