"""Whether mutated videos and long use leave the loader sound.

Each of {mutants:,} mutated files must give frames or an error that names it, and the sound file
after it must give PyAV's pixels. The soak loads {clips:,} clips of small videos, of several codecs
and sizes, in {epochs} equal epochs. These must have one checksum, and growth is counted after the
first fifth of them.
"""

import faulthandler
import itertools
import time
from collections import Counter
from types import SimpleNamespace

import torch
from torchvision.transforms import v2

from benchmarks.results import Row
from benchmarks.run import Run, import_test_support
from benchmarks.suites import endurance
from torchdali import DataLoader
from torchdali._cli.bench.isolation import in_new_process
from torchdali._engine.devices import usable_cores
from torchdali._engine.video.nvdec_pool import DECODERS, NvdecPool, pool_on
from torchdali.datasets import VideoClips

SETTINGS = {"mutants": 2000, "seed": 0, "clips": 20_000, "epochs": 10}
JOBS = {"mutants": "Mutated videos", "soak": "Soak"}
MUTANTS_PER_TRIAL = 250
SOAKED = [("h264", 160), ("h264", 192), ("h264", 256), ("hevc", 160), ("vp9", 160), ("mpeg4", 96)]


def mutants(options: SimpleNamespace, device: str) -> list[Row]:
    run_trial = import_test_support("cases.video_mutants").run_trial
    outcomes: Counter[str] = Counter()
    for first in range(0, options.mutants, MUTANTS_PER_TRIAL):
        faulthandler.dump_traceback_later(300, exit=True)
        count = min(MUTANTS_PER_TRIAL, options.mutants - first)
        outcomes += run_trial(f"{options.seed}-{first}", count, device)
    faulthandler.cancel_dump_traceback_later()
    return [{"outcome": outcome, "files_count": count} for outcome, count in outcomes.most_common()]


def soak(options: SimpleNamespace, device: str) -> list[Row]:
    encode_video = import_test_support("writers.videos").encode_video
    videos = [encode_video("mp4", codec, size=(width, 144)) for codec, width in SOAKED]
    length = -(-options.clips // options.epochs)
    steps = v2.RandomResizedCrop(32), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, True)
    dataset = VideoClips(videos, range(len(videos)), 4, 2, v2.Compose(steps))
    order = list(itertools.islice(itertools.cycle(range(len(videos))), length))
    how = {"num_workers": min(usable_cores(), 16), "generator": torch.Generator(), "device": device}
    loader = DataLoader(dataset, 16, sampler=order, route="compiled", **how)
    on_gpu, checksums, usages = device == "cuda", set(), []
    for epoch in range(1, options.epochs + 1):
        checksums.add(int(endurance.checksum_of_an_epoch(loader, waits=True)))
        print(f"  {epoch * length:,} clips", flush=True)
        if epoch in (max(options.epochs // 5, 1), options.epochs):
            time.sleep(0.1)
            usages.append(endurance.measure_idle(on_gpu))
    pool = pool_on(torch.device(device, 0))
    decoders = pool.size if isinstance(pool, NvdecPool) else 0
    # The decoders that the pool keeps are of several codecs, and their sizes differ.
    allowed = endurance.ALLOWED_WHEN_IDLE._replace(device=256, tensors=3, gpu=32)
    return [
        {
            "clips_count": length * options.epochs,
            "checksums_count": len(checksums),
            "decoders_count": decoders,
            **endurance.growth(usages[0], usages[-1], allowed),
        }
    ]


def measure(run: Run, job: str) -> list[Row]:
    rows = in_new_process(mutants if job == "mutants" else soak, run.settings, run.device)
    if job == "soak":
        (row,) = rows
        run.require(row["undue_growth"] == "none", f"the soak grew in {row['undue_growth']}")
        run.require(row["checksums_count"] == 1, "the soak's epochs differ")
        run.require(row["decoders_count"] <= DECODERS, "the pool has kept too many decoders")
    return rows
