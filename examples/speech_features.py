"""Log-mel features for speech recognition, as Jasper and RNN-T make them, from generated sound."""

import math
import tempfile
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchdali import fn, pipeline_def
from torchdali.plugin.pytorch import DALIGenericIterator

RATE = 16000
BANDS = 64


def write_utterances(folder: Path, count: int, seconds: tuple[float, float]) -> list[str]:
    """WAV files of a gliding, pulsing voice in noise, with silence before and after it."""
    random, files = np.random.default_rng(0), []
    for number in range(count):
        time = np.arange(int(RATE * random.uniform(*seconds)), dtype=np.float32) / RATE
        phase = 2 * np.pi * random.uniform(90, 250) * (time + 0.02 * np.sin(5 * time))
        voice = sum(np.sin(k * phase) / k for k in (1, 2, 3, 5)) * (1.2 + np.sin(20 * time))
        sound = 2500 * voice + 200 * random.standard_normal(len(time), np.float32)
        before, after = random.uniform(0.2, 0.5, 2)
        sound[(time < before) | (time > time[-1] - after)] = 0
        files.append(str(folder / f"{number}.wav"))
        with wave.open(files[-1], "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(sound.astype("<i2").tobytes())
    return files


def draw_masks(count: int) -> Iterator[tuple[Any, Any]]:
    """SpecAugment: two ranges of bands, and two of frames. Anchors are shares of the extents."""
    random, whole = np.random.default_rng(), 100_000
    while True:
        anchors = random.random((count, 8), np.float32) * np.float32([1, 0, 1, 0, 0, 1, 0, 1])
        shapes = random.integers(0, [10, 1, 10, 1, 1, 40, 1, 40], (count, 8))
        yield anchors, (shapes + whole * np.array([0, 1, 0, 1, 1, 0, 1, 0])).astype(np.float32)


@pipeline_def
def speech_pipeline(files: list[str], on_gpu: bool, masks: Any = None) -> Any:
    """With `masks` it is for training: it also shuffles, varies the speed, and dithers."""
    encoded, labels = fn.readers.file(files=files, random_shuffle=bool(masks), name="reader")
    stretch = fn.random.uniform(range=(0.85, 1.15)) if masks else 1
    audio, _ = fn.decoders.audio(encoded, sample_rate=RATE * stretch, downmix=True)
    begin, length = fn.nonsilent_region(audio, cutoff_db=-60)
    audio = fn.slice(audio, begin, length, axes=[0])
    if on_gpu:
        audio, labels = audio.gpu(), labels.gpu()
    if masks:
        audio = audio + fn.random.normal(audio) * 1e-5
    audio = fn.preemphasis_filter(audio, preemph_coeff=0.97)
    power = fn.spectrogram(audio, nfft=512, window_length=320, window_step=160)
    mel = fn.mel_filter_bank(power, sample_rate=RATE, nfilter=BANDS)
    features = fn.to_decibels(mel, multiplier=math.log(10), reference=1, cutoff_db=math.log(1e-20))
    shapes = features.shape()
    features = fn.pad(fn.normalize(features, axes=[1]), axes=[1], align=16)
    if masks:
        anchors, extents = fn.external_source(masks, num_outputs=2)
        features = fn.erase(
            features, anchor=anchors, shape=extents, axes=[0, 1], normalized_anchor=True
        )
    return features, shapes, labels


def main() -> None:
    on_gpu = torch.cuda.is_available()
    with tempfile.TemporaryDirectory() as folder:
        files = write_utterances(Path(folder), 24, seconds=(2, 4))
        pipeline = speech_pipeline(
            files,
            on_gpu,
            masks=draw_masks(8),
            batch_size=8,
            num_threads=4,
            device_id=0 if on_gpu else None,
        )
        names = ["features", "shapes", "labels"]
        for (batch,) in DALIGenericIterator(pipeline, names, reader_name="reader"):
            features, frames = batch["features"], batch["shapes"][:, 1]
            print(f"{list(features.shape)} on {features.device}, frames: {frames.tolist()}")


if __name__ == "__main__":
    main()
