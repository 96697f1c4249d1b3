"""Single image operators, on a batch that is on the device already, on both packages.

Each pipeline has one operator, and is fed {batch_size} photos once. They all have {width} by
{height} pixels, or sides of between half and one and a half times those. It runs for {seconds:g}
seconds. The rate includes each package's own time for a call. The kernels' time is for one batch,
and is what the operator takes from training. The difference is the mean one from what DALI gives on
the same device, in levels.
"""

import importlib
import itertools
import time
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.autograd import DeviceType

from benchmarks.results import Row
from benchmarks.run import Run
from torchdali._cli.bench.contenders import DALI
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.workload import find_images

if TYPE_CHECKING:
    from torchdali import Pipeline

SETTINGS = {"seconds": 0.2, "batch_size": 64, "width": 500, "height": 375}
JOBS = {"equal": "Samples of one size", "unequal": "Samples of different sizes"}

Samples = list[NDArray[np.generic]]
CHECKED = 2  # Samples.
WARM_UP = PROFILED = 6  # Batches.
_TILT = [0.9, 0.2, 3.0, -0.1, 1.1, 9.0, 0.0002, -0.0003, 1.0]
_HALVES = "shapes_rel=halves, out_anchors=corners, output_size=[2 * height, 2 * width]"
# `x` is the photos, `mosaic` their green channel, and `columns` and `rows` a map for each.
CALLS = {
    "no operator": "x",
    "grid_mask": "fn.grid_mask(x, tile=50, angle=0.3)",
    "jitter": "fn.jitter(x, nDegree=4)",
    "multi_paste": f"fn.multi_paste(x, x, x, x, {_HALVES})",
    "sphere": "fn.sphere(x)",
    "water": "fn.water(x, interp_type=types.INTERP_LINEAR)",
    "clahe": "fn.clahe(x, tiles_x=8, tiles_y=8, clip_limit=2.0)",
    "debayer": "fn.debayer(mosaic, blue_position=[0, 0])",
    "filter, 3x3": "fn.filter(x, np.full((3, 3), 1 / 9, np.float32))",
    "filter, 7x7": "fn.filter(x, np.full((7, 7), 1 / 49, np.float32))",
    "jpeg_compression_distortion": "fn.jpeg_compression_distortion(x, quality=30)",
    "laplacian, 3": "fn.laplacian(x)",
    "laplacian, 15": "fn.laplacian(x, window_size=15, normalized_kernel=True)",
    "tensor_resize": "fn.tensor_resize(x, sizes=[224, 224], axes=[0, 1])",
    "dilate": "fn.experimental.dilate(x)",
    "erode, 7x7": "fn.experimental.erode(x, mask_size=[7, 7])",
    "median_blur, 3x3": "fn.experimental.median_blur(x)",
    "median_blur, 7x7": "fn.experimental.median_blur(x, window_size=[7, 7])",
    "remap": "fn.experimental.remap(x, columns, rows)",
    "resize": "fn.experimental.resize(x, size=[224, 224])",
    "warp_perspective": f"fn.experimental.warp_perspective(x, matrix={_TILT})",
}
ONLY_ON_DALIS_GPU = "jitter", "dilate", "erode", "median_blur", "remap", "resize"


def call_of(name: str, on_gpu: bool) -> str:
    if name == "debayer" and on_gpu:  # Its default is another on the CPU.
        return CALLS[name].replace(")", ", algorithm='default_npp')")
    return CALLS[name]


def inputs_from(photos: Path, settings: SimpleNamespace, job: str) -> dict[str, Samples]:
    files, random = find_images(photos), np.random.default_rng(0)
    inputs: dict[str, Samples] = {"x": [], "mosaic": [], "columns": [], "rows": []}
    for number in range(settings.batch_size):
        zoom = random.uniform(0.5, 1.5, 2) if job == "unequal" else np.ones(2)
        width, height = (zoom * (settings.width, settings.height) // 2 * 2).astype(int).tolist()
        with Image.open(files[number % len(files)]) as photo:
            pixels = np.array(photo.convert("RGB").resize((width, height)))
        rows, columns = np.mgrid[:height, :width].astype(np.float32)
        made = pixels, pixels[..., 1:2].copy(), 0.9 * columns + 0.05 * rows + 1, 0.9 * rows + 1
        for samples, sample in zip(inputs.values(), made, strict=True):
            samples.append(sample)
    return inputs


def build(package: str, call: str, inputs: dict[str, Samples], on_gpu: bool) -> "Pipeline":
    root, fn, types = (importlib.import_module(package + part) for part in ("", ".fn", ".types"))
    height, width = np.max([image.shape[:2] for image in inputs["x"]], axis=0) // 2 + 1
    corners = np.array([[0, 0], [0, width], [height, 0], [height, width]], np.int32)
    names = {"fn": fn, "types": types, "np": np, "height": int(height), "width": int(width)}
    names |= {"corners": corners, "halves": np.full((4, 2), 0.5, np.float32)}
    used = {name: inputs[name] for name in compile(call, "", "eval").co_names if name in inputs}
    pipeline = root.Pipeline(len(inputs["x"]), 8, 0 if on_gpu else None, seed=1)
    with pipeline:
        for name, samples in used.items():
            # Without a GPU's driver, DALI takes a source but cannot be fed.
            fed = {"name": name, "device": "gpu", "repeat_last": True}
            how = fed if on_gpu else {"source": itertools.repeat(samples)}
            names[name] = fn.external_source(layout="HWC"[: samples[0].ndim], **how)
        pipeline.set_outputs(eval(call, names))
    pipeline.build()
    if on_gpu:  # Fed from the device, so that no iteration uploads anything.
        for name, samples in used.items():
            tensors = [torch.from_numpy(sample).cuda() for sample in samples]
            torch.cuda.synchronize()
            pipeline.feed_input(name, tensors)
    return pipeline


def first_samples(pipeline: "Pipeline") -> Samples:
    batch = pipeline.run()[0].as_cpu()
    return [np.array(batch.at(row)) for row in range(min(CHECKED, len(batch)))]


def differences(ours: Samples, theirs: Samples) -> NDArray[np.float64]:
    pairs = zip(ours, theirs, strict=True)
    return np.concatenate([np.abs(own.astype(float) - other).ravel() for own, other in pairs])


def check(call: str, made: Samples, inputs: dict[str, Samples], by_dali: bool) -> None:
    """Compares with the CPU's pixels. The canvas of a paste depends on the whole batch."""
    count = len(inputs["x"]) if "multi_paste" in call else CHECKED
    few = {key: samples[:count] for key, samples in inputs.items()}
    package = "nvidia.dali" if by_dali else "torchdali"
    errors = differences(made, first_samples(build(package, call, few, on_gpu=False)))
    if errors.max() > 1:
        raise RuntimeError(f"{np.count_nonzero(errors > 1):,} values differ from {package}'s")


def rate_of(pipeline: "Pipeline", seconds: float, on_gpu: bool) -> float:
    def run_until(deadline: float, least: int) -> int:
        count = 0
        while count < least or time.perf_counter() < deadline:
            pipeline.run()
            count += 1
        if on_gpu:
            torch.cuda.synchronize()
        return count

    run_until(0, WARM_UP)
    start = time.perf_counter()
    batches = run_until(start + seconds, WARM_UP)
    return batches * pipeline.max_batch_size / (time.perf_counter() - start)


def kernel_microseconds(pipeline: "Pipeline") -> float:
    """Each run starts one more batch, so the profile begins and ends with a full queue."""

    def come_to_rest() -> None:
        time.sleep(0.03)
        torch.cuda.synchronize()

    come_to_rest()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(PROFILED):
            pipeline.run()
            torch.cuda.synchronize()  # Kernels that overlap would each seem slower.
        come_to_rest()
    events = (each for each in profiler.events() if each.device_type == DeviceType.CUDA)
    kernels = (each for each in events if not (each.is_user_annotation or each.name[:3] == "Mem"))
    return round(sum(each.device_time for each in kernels) / PROFILED, 1)


def time_operator(
    name: str, inputs: dict[str, Samples], seconds: float, on_gpu: bool, with_dali: bool
) -> Row:
    call = call_of(name, on_gpu)
    on_dalis_cpu = call == CALLS[name] and not name.startswith(ONLY_ON_DALIS_GPU)
    pipeline = build("torchdali", call, inputs, on_gpu)
    made = first_samples(pipeline)
    check(call, made, inputs, with_dali and on_dalis_cpu)
    row: Row = {"operator": name, "rate": round(rate := rate_of(pipeline, seconds, on_gpu))}
    if with_dali and (on_gpu or on_dalis_cpu):
        pipeline = build("nvidia.dali", call, inputs, on_gpu)
        error = differences(made, first_samples(pipeline)).mean()
        theirs = rate_of(pipeline, seconds, on_gpu)
        row |= {"dali_rate": round(theirs), "times_dali": round(rate / theirs, 2)}
        row["difference"] = round(float(error), 3)
    return row


def profile_operator(name: str, inputs: dict[str, Samples], with_dali: bool) -> Row:
    row: Row = {}
    for package, key in [("torchdali", "kernels_us"), ("nvidia.dali", "dali_kernels_us")]:
        if package == "torchdali" or with_dali:
            pipeline = build(package, call_of(name, on_gpu=True), inputs, on_gpu=True)
            rate_of(pipeline, 0, on_gpu=True)
            row[key] = kernel_microseconds(pipeline)
    return row


def time_all(
    photos: Path, settings: SimpleNamespace, job: str, on_gpu: bool, with_dali: bool
) -> tuple[list[Row], list[str]]:
    """Returns the rows and the failures. An operator that fails does not stop the others."""
    inputs, rows, failures = inputs_from(photos, settings, job), [], []
    for name in CALLS:
        try:
            rows.append(time_operator(name, inputs, settings.seconds, on_gpu, with_dali))
            print(f"  {rows[-1]}", flush=True)
        except (RuntimeError, TypeError, ValueError) as error:
            failures.append(f"{job}, {name}: {error}")
    for row in rows if on_gpu else ():  # Last, since a profiler slows later launches.
        row |= profile_operator(row["operator"], inputs, with_dali)
    return rows, failures


def measure(run: Run, job: str) -> list[Row]:
    how = run.device == "cuda", bool(run.present([DALI]))
    rows, failures = in_new_process(time_all, run.photos, run.settings, job, *how)
    run.failures += failures
    run.note("Before it is timed, each operator is compared with DALI's on the CPU, or else ours.")
    return rows
