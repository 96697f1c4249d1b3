"""The pipeline of examples/speech_features.py, on torchdali and on DALI."""

import argparse
import dataclasses
import functools
import importlib
import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import peers
import torch

from torchdali._bench.contenders import Contender, dali_is_installed
from torchdali._bench.isolation import in_new_process
from torchdali._bench.measure import format_table, measure_at_best
from torchdali._bench.workload import Workload

BATCH_SIZE = 64
SECONDS = (2, 16)  # As in LibriSpeech.


def example_on(package: str) -> Any:
    return SimpleNamespace(**peers.example_on(package, "speech_features"))


def write_files(folder: Path, count: int, suffix: str) -> None:
    for name in example_on("torchdali").write_utterances(folder, count, SECONDS):
        if suffix != "wav":
            import soundfile

            soundfile.write(Path(name).with_suffix(f".{suffix}"), *soundfile.read(name))
            Path(name).unlink()


def pipeline_of(example: Any, folder: Path, on_gpu: bool, **settings: Any) -> Any:
    files, device_id = sorted(map(str, folder.iterdir())), 0 if on_gpu else None
    return example.speech_pipeline(
        files, on_gpu, batch_size=BATCH_SIZE, device_id=device_id, **settings
    )


def batches(package: str, workload: Workload, num_threads: int) -> Iterator[Any]:
    example, on_gpu = example_on(package), workload.device == "cuda"
    masks = example.draw_masks(BATCH_SIZE)
    pipeline = pipeline_of(example, workload.folder, on_gpu, masks=masks, num_threads=num_threads)
    pipeline.build()
    return (pipeline.run() for _ in itertools.count())


def check_features(folder: Path, on_gpu: bool) -> float:
    """The largest difference from DALI's CPU pipeline, without the random steps."""
    results = []
    for package, gpu in (("torchdali", on_gpu), ("nvidia.dali", False)):
        pipeline = pipeline_of(example_on(package), folder, gpu, num_threads=8)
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


def check(folder: Path, on_gpu: bool) -> str:
    features, signals = check_features(folder, on_gpu), check_resampling(folder)
    report = (
        f"From DALI on the CPU, resampled signals differ by {signals:.1e} of their peak, and "
        f"features by {features:.1e} deviations."
    )
    if not (signals <= 1e-5 and features <= 5e-3):
        raise RuntimeError(report)
    return report


def our_choices(device: str, cores: int) -> list[dict[str, Any]]:
    return [{"num_threads": cores}]


def dali_choices(device: str, cores: int) -> list[dict[str, Any]]:
    counts = {max(cores * quarters // 4, 1) for quarters in (3, 4, 6, 8)}
    return [{"num_threads": count} for count in sorted(counts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=128)
    parser.add_argument("--format", choices=("wav", "flac"), default="wav")
    parser.add_argument("--seconds", type=float, default=3.0)
    parser.add_argument("--no-peers", action="store_true", help="measure torchdali alone")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.device_count() else "cpu"
    contenders = [Contender("torchdali", functools.partial(batches, "torchdali"), our_choices)]
    if dali_is_installed() and not options.no_peers:
        contenders.append(
            Contender("DALI", functools.partial(batches, "nvidia.dali"), dali_choices)
        )
    with tempfile.TemporaryDirectory() as scratch:
        write_files(Path(scratch), options.files, options.format)
        if dali_is_installed():
            print(in_new_process(check, Path(scratch), device == "cuda"))
        else:
            print("DALI is not installed, so it is left out, and the features are not checked.")
        workload = Workload(
            Path(scratch), device=device, batch_size=BATCH_SIZE, seconds=options.seconds
        )
        results = [measure_at_best(contender, workload) for contender in contenders]
    print(format_table(results).replace("img/s", "utt/s"))
    if options.json:
        options.json.write_text(json.dumps(list(map(dataclasses.asdict, results)), indent=2))


if __name__ == "__main__":
    main()
