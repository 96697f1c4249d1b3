"""Jasper's speech features, from examples/speech_features.py, on both packages.

The data are {files} generated `.{format}` files of 2 to 16 seconds. The batch is {batch_size}, and
a run lasts {seconds:g} seconds. DALI has the best of 0.75, 1, 1.5 and 2 threads for each core.
"""

import dataclasses
import functools
import importlib
from pathlib import Path

import numpy as np

from benchmarks.contenders import on_both_packages, trying
from benchmarks.graphs import example_on
from benchmarks.results import Row
from benchmarks.run import Run
from torchdali import Pipeline
from torchdali._cli.bench.contenders import DALI, TORCHDALI, Settings
from torchdali._cli.bench.workload import Workload

SETTINGS = {"seconds": 1.5, "runs": 1, "batch_size": 64, "files": 128, "format": "wav"}
JOBS = {"speech": "Speech features"}
SECONDS = (2, 16)  # As in LibriSpeech.
example = functools.partial(example_on, name="speech_features")


def write_files(folder: Path, count: int, suffix: str) -> None:
    for name in example("torchdali")["write_utterances"](folder, count, SECONDS):
        if suffix != "wav":
            import soundfile

            soundfile.write(Path(name).with_suffix(f".{suffix}"), *soundfile.read(name))
            Path(name).unlink()


def make_pipeline(
    package: str, workload: Workload, num_threads: int, training: bool = True
) -> Pipeline:
    names, on_gpu = example(package), workload.device == "cuda"
    return names["speech_pipeline"](
        sorted(map(str, workload.folder.iterdir())),
        on_gpu,
        masks=names["draw_masks"](workload.batch_size) if training else None,
        batch_size=workload.batch_size,
        device_id=0 if on_gpu else None,
        num_threads=num_threads,
    )


def check_features(workload: Workload) -> float:
    """The largest difference from DALI's CPU pipeline, without the random steps."""
    results = []
    for package, device in (("torchdali", workload.device), ("nvidia.dali", "cpu")):
        pipeline = make_pipeline(package, dataclasses.replace(workload, device=device), 8, False)
        results.append([np.array(output.as_cpu().as_array()) for output in pipeline.run()])
    (ours, our_shapes, _), (theirs, their_shapes, _) = results
    if not np.array_equal(our_shapes, their_shapes):
        raise RuntimeError("the numbers of frames differ from DALI's")
    return float(np.abs(ours - theirs).max())


def check_resampling(folder: Path) -> float:
    """Apart from the features, as the last bits of a signal can move the end of its sound."""
    files, results = sorted(map(str, folder.iterdir()))[:16], []
    rates = np.linspace(0.85, 1.15, len(files), dtype=np.float32) * 16000
    for package in ("torchdali", "nvidia.dali"):
        dali = importlib.import_module(package)
        with dali.Pipeline(len(files), 8, None) as pipeline:
            encoded, _ = dali.fn.readers.file(files=files)
            rate = dali.fn.external_source(lambda: rates)
            pipeline.set_outputs(dali.fn.decoders.audio(encoded, sample_rate=rate)[0])
        (signals,) = pipeline.run()
        results.append(np.concatenate([signals.at(row) for row in range(len(files))]))
    return float(np.abs(results[0] - results[1]).max() / np.abs(results[1]).max())


def check(workload: Workload) -> str:
    features, signals = check_features(workload), check_resampling(workload.folder)
    report = (
        f"From DALI on the CPU, resampled signals differ by {signals:.1e} of their peak, and "
        f"features by {features:.1e} deviations."
    )
    if not (signals <= 1e-5 and features <= 5e-3):
        raise RuntimeError(report)
    return report


def dali_choices(device: str, cores: int) -> list[Settings]:
    counts = dict.fromkeys(max(cores * quarters // 4, 1) for quarters in (6, 4, 8, 3))
    return [{"num_threads": count} for count in counts]


def workload_of(run: Run) -> Workload:
    return run.workload(run.folder(write_files, run.settings.files, run.settings.format))


def prepare(run: Run, job: str) -> None:
    run.check_with_dali(check, workload_of(run))


def measure(run: Run, job: str) -> list[Row]:
    ours, dali = (
        trying(TORCHDALI, num_threads=[16]),
        dataclasses.replace(DALI, choices=dali_choices),
    )
    return run.compare(workload_of(run), *on_both_packages(make_pipeline, ours, dali))
