"""Sends mutated videos, among sound ones, through the loader."""

import functools
import random
from collections import Counter

import numpy as np

import torchdali
from support.cases.videos import CASES
from support.writers.videos import decode_video, encode_video
from torchdali.datasets import VideoClips

SEEDS = (
    *("h264", "h264 in mkv", "h264 in avi", "h264 in ts", "h264 in fragments", "edit list"),
    *("h264 open gop", "hevc", "hevc in mkv", "vp9", "vp8", "av1", "av1 in webm", "mpeg4"),
)
FRAMES, STRIDE = 4, 5


@functools.cache
def seed_video(case):
    """It is large enough for NVDEC."""
    return encode_video(**CASES[case] | {"size": (160, 144)})


def middle_clip(frames):
    start = max(len(frames) - 1 - (FRAMES - 1) * STRIDE, 0) // 2
    return frames[np.minimum(start + STRIDE * np.arange(FRAMES), len(frames) - 1)]


@functools.cache
def sound_clip(case):
    return middle_clip(decode_video(seed_video(case)))


def mutate(contents, draws):
    data = bytearray(contents)
    for _ in range(draws.choice([1, 1, 2, 8])):
        # The headers and tables are at the two ends.
        reach = min(draws.choice([1200, len(data)]), len(data))
        at = draws.choice([draws.randrange(reach), len(data) - 1 - draws.randrange(reach)])
        length = draws.choice([1, 4, 60, 900])
        match draws.randrange(12):
            case 0:
                del data[at + 1 :]
            case 1:
                del data[at + 1 : at + 1 + length]
            case 2:
                data[at:at] = data[at : at + length]
            case 3 | 4 | 5:
                fill = draws.choice([draws.randbytes(length), bytes(length), b"\xff" * length])
                data[at : at + length] = fill
            case _:
                data[at] ^= 1 << draws.randrange(8)
    return bytes(data)


def outcome_of(clip, case, mutant):
    if np.array_equal(clip, sound_clip(case)):
        return "the sound file's frames"
    try:
        on_host = VideoClips([mutant], None, FRAMES, STRIDE, fixed_clips=1)[0]
    except OSError:
        return "frames, though FFmpeg finds damage"
    if np.array_equal(clip, on_host.permute(0, 2, 3, 1)):
        return "FFmpeg's frames, in which it finds no damage"
    return "other frames than those, in which it finds no damage"


def run_trial(seed, count, device, cases=SEEDS):
    """How often each outcome came. It raises if an error is unfit, or a sound file suffers."""
    draws = random.Random(seed)
    chosen = draws.choices(cases, k=count)
    mutants = [mutate(seed_video(case), draws) for case in chosen]
    files = [own for pair in zip(mutants, map(seed_video, chosen), strict=True) for own in pair]
    dataset = VideoClips(files, None, FRAMES, STRIDE, fixed_clips=1)
    batches = iter(torchdali.DataLoader(dataset, num_workers=2, timeout=60, device=device))
    outcomes = Counter()

    def take():
        return next(batches)[0].permute(0, 2, 3, 1).cpu().numpy()

    for number, (case, mutant) in enumerate(zip(chosen, mutants, strict=True)):
        try:
            outcomes[outcome_of(take(), case, mutant)] += 1
        except OSError as error:
            assert f"cannot decode paths[{2 * number}]" in str(error), error
            outcomes["an error that names the file"] += 1
        assert np.array_equal(take(), sound_clip(case)), (seed, number)
    return outcomes
