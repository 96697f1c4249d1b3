"""Times a contender, and finds its best settings."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from torchdali._cli.bench.contenders import DALI, Contender, Settings
from torchdali._cli.bench.isolation import in_new_process
from torchdali._cli.bench.workload import Workload
from torchdali._engine.devices import usable_cores

_TRIAL_SECONDS = 0.8
_WARM_UP_SECONDS = 0.6
_LEAST_GAIN = 1.03  # Trials of equally good settings differ by about as much.


@dataclass(frozen=True)
class Measurement:
    contender: str
    settings: Settings
    images_per_second: float
    cores_busy: float
    gpu_bytes: int | None  # All that is in use on the device, the CUDA context included.


def measure_at_best(contender: Contender, workload: Workload) -> Measurement:
    """Measures the first of the contender's settings, and afresh any that a trial finds faster."""
    cores = min(contender.cores or usable_cores(), usable_cores())
    choices = contender.choices(workload.device, cores)
    if contender.name == DALI.name:  # It reads on without a pause at the end of its list.
        workload = dataclasses.replace(workload, one_epoch=False)
    first, best = in_new_process(_measure_and_try, contender, workload, choices)
    if best == first.settings:
        return first
    second, _ = in_new_process(_measure_and_try, contender, workload, [best])
    return max(first, second, key=lambda result: result.images_per_second)


def format_table(measurements: Sequence[Measurement], unit: str = "img/s") -> str:
    """The first measurement is the one that the others are compared with."""
    ours = measurements[0]
    lines = [f"{'':10} {unit:>9} {'ours/this':>10} {'cores busy':>11} {'GPU memory':>11}"]
    digits = int(min(result.images_per_second for result in measurements) < 100)
    for result in measurements:
        ratio = ours.images_per_second / result.images_per_second
        memory = "-" if result.gpu_bytes is None else f"{result.gpu_bytes / 1e9:.2f} GB"
        settings = ", ".join(f"{name}={value}" for name, value in result.settings.items())
        lines.append(
            f"{result.contender:10} {result.images_per_second:9,.{digits}f} {ratio:9.2f}x "
            f"{result.cores_busy:11.1f} {memory:>11}  {settings}"
        )
    return "\n".join(lines)


def _measure_and_try(
    contender: Contender, workload: Workload, choices: list[Settings]
) -> tuple[Measurement, Settings]:
    """The measurement of the first choice, and the best choice."""
    if contender.cores:
        hold_to_cores(contender.cores)
    in_processes = contender.name == "stock" or workload.dataset is not None

    def measure(workload: Workload, own: Settings) -> Measurement:
        return measure_once(contender, workload, own, in_processes or own.get("route") == "traced")

    runs = [measure(workload, choices[0]) for _ in range(workload.runs)]
    median = sorted(runs, key=lambda result: result.images_per_second)[(len(runs) - 1) // 2]
    trial = dataclasses.replace(workload, seconds=min(_TRIAL_SECONDS, workload.seconds))
    best = climb(choices, median.images_per_second, lambda s: measure(trial, s).images_per_second)
    # Later runs may find memory that earlier ones have left in a pool.
    return dataclasses.replace(median, gpu_bytes=runs[0].gpu_bytes), best


def climb(choices: list[Settings], rate: float, rate_of: Callable[[Settings], float]) -> Settings:
    """From the first choice, which has this rate, to one that no change of one setting beats."""
    best, *untried = choices
    while near := [own for own in untried if sum(own[key] != best[key] for key in own) <= 1]:
        untried.remove(near[0])
        if (found := rate_of(near[0])) > _LEAST_GAIN * rate:
            best, rate = near[0], found
    return best


def measure_once(
    contender: Contender, workload: Workload, settings: Settings, bursts: bool
) -> Measurement:
    """With `bursts` it times whole rounds of the worker processes, a batch from each."""
    batches = contender.batches(workload, **settings)
    burst = settings.get("num_workers", 1) if bursts else 1
    _consume(batches, 2 * burst, 0, workload.device)
    warm_up = workload.warm_up_seconds or min(_WARM_UP_SECONDS, workload.seconds)
    _consume(batches, burst, warm_up, workload.device)
    cpu_started, started = cpu_seconds(), time.perf_counter()
    count = _consume(batches, burst, workload.seconds, workload.device)
    elapsed, cpu = time.perf_counter() - started, cpu_seconds() - cpu_started
    gpu_bytes = None
    if workload.device == "cuda":
        free, total = torch.cuda.mem_get_info()
        gpu_bytes = total - free
    rate = count * workload.batch_size / elapsed
    return Measurement(contender.name, settings, rate, cpu / elapsed, gpu_bytes)


def _consume(batches: Iterator[object], burst: int, seconds: float, device: str) -> int:
    deadline = time.perf_counter() + seconds
    for count, _ in enumerate(batches, 1):
        if count % burst == 0 and time.perf_counter() >= deadline:
            if device == "cuda":
                torch.cuda.current_stream().synchronize()
            return count
    raise RuntimeError("the epoch ended before the measurement did")


def hold_to_cores(count: int) -> None:
    cores = sorted(os.sched_getaffinity(0))[:count]
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)
    torch.set_num_threads(min(count, torch.get_num_threads()))  # More would spin, and starve it.


def cpu_seconds() -> float:
    """Of this process and its children."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):  # The process has ended.
            fields = path.read_text().rpartition(")")[2].split()
            if os.getpid() in (int(path.parent.name), int(fields[1])):
                ticks += int(fields[11]) + int(fields[12])  # In user and in kernel mode.
    return ticks / os.sysconf("SC_CLK_TCK")
