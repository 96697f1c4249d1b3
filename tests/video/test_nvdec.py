"""The pool of NVDEC decoders: on a GPU, and with a stand-in on the host."""

import contextlib
import functools
import threading

import numpy as np
import pytest
import torch
from support import nvdec_stand_in
from support.cases.videos import CASES, video_of
from support.oracles.clips import in_memory, run_recipe, whole_frames
from support.writers.videos import decode_video, encode_video

from torchdali._engine.video import decoders, nvdec, nvdec_pool
from torchdali._engine.video.clips import Clip
from torchdali._engine.video.host import decode_on_host
from torchdali._engine.video.nvdec_pool import UNTRIED
from torchdali._io.video.excerpts import cut_excerpt
from torchdali._io.video.files import open_video
from torchdali._io.video.indexing import index_video

PICKS = [13], [22, 3, 3, 9], range(1, 24, 5), [7, 8], [23]


@pytest.fixture
def stand_in(monkeypatch):
    return nvdec_stand_in.install(monkeypatch)


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=pytest.mark.gpu)])
def pool_device(request):
    if request.param == "cuda":
        return "cuda"
    request.getfixturevalue("stand_in")
    return "cpu"


@functools.cache
def video(case="h264", size=(160, 146)):
    contents = encode_video(**CASES[case] | {"size": size})
    return in_memory(contents), decode_video(contents)


def decoders_of(videos, device="cpu", picks=PICKS, threads=1):
    """Checks the pixels too."""
    wanted = [(*own, np.array(frames) % len(own[1])) for frames in picks for own in videos]
    recipe = whole_frames([Clip(source, frames) for source, _, frames in wanted])
    result = run_recipe(recipe, device, threads)
    for found, (_, expected, frames) in zip(result.images, wanted, strict=True):
        assert np.array_equal(found.cpu().numpy(), expected[frames]), result.clip_decoders
    return result.clip_decoders


@pytest.mark.parametrize(
    "case",
    [
        *("h264", "h264 in avi", "h264 slices", "h264 all key frames", "h264 intra refresh"),
        *("edit list", "rotated 90", "bt709 full", "hevc", "hevc in mkv", "vp9"),
    ],
)
def test_nvdec_gives_pyavs_pixels_once_it_has_been_tried(case, pool_device):
    decoders_of([video(case)], pool_device, PICKS[:1])
    assert decoders_of([video(case)], pool_device) == {"NVDEC": len(PICKS)}


def test_decoders_serve_many_sizes_and_codecs(pool_device):
    sizes = (160, 146), (64, 48), (160, 150), (50, 290), (300, 64)
    videos = [video("hevc"), *(video("h264", size) for size in sizes), video("h264 slices")]
    decoders_of(videos, pool_device, PICKS[:1])
    assert decoders_of(videos, pool_device, PICKS[:3] * 2) == {"NVDEC": 6 * len(videos)}


def test_a_decoder_gives_other_crops_of_its_coded_size(pool_device):
    for size in (64, 48), (160, 146), (160, 150), (160, 146), (160, 150):
        found = decoders_of([video("h264", size)], pool_device, PICKS[:1])
    assert found == {"NVDEC": 1}


def test_a_decoder_is_kept_and_reconfigured(stand_in):
    for size in (160, 146), (64, 48), (64, 48), (160, 146):
        decoders_of([video("h264", size)], picks=PICKS[:1])
    assert (stand_in.made, stand_in.reconfigured) == (1, 2)


@pytest.mark.parametrize(("stale_seconds", "waits"), [(1000, True), (0, False)])
def test_a_full_pool_replaces_only_a_stale_decoder(stale_seconds, waits, stand_in, monkeypatch):
    monkeypatch.setattr(nvdec_pool, "DECODERS", 2)
    monkeypatch.setattr(nvdec_pool, "_STALE_SECONDS", stale_seconds)
    for case in "vp9", "hevc", "h264":
        decoders_of([video(case)], picks=PICKS[:1])
    pool, format = decoders.pool_on(None), index_video(video()[0]).format
    assert (stand_in.made, pool.size) == (3, 2)
    assert decoders_of([video()], picks=PICKS * 4) == {"NVDEC": 4 * len(PICKS)}
    assert pool.size == 2 and (stand_in.made == 3 or not waits)
    pool._take(format)
    assert pool._can_serve(format) != waits


def ffmpeg_finds_damage(source, frame):
    with open_video(source) as file, contextlib.suppress(OSError):
        decode_on_host(cut_excerpt(file, index_video(source), [frame]))
        return False
    return True


@pytest.mark.parametrize(("case", "frame"), [("h264", 0), ("h264", 4), ("hevc", 0)])
def test_damage_in_an_unwanted_frame_is_an_error(case, frame, pool_device):
    source, _ = video(case)
    decoders_of([video(case)], pool_device, PICKS[:1])
    index = index_video(source)
    (packet,) = np.flatnonzero(index.ranks == frame)
    start, size = index.offsets[packet], index.sizes[packet]

    def spoiled(seed):
        contents = source.data.copy()
        half = contents[start + size // 2 : start + size]
        half[:] = np.random.default_rng(seed).integers(4, 256, len(half))
        return in_memory(contents.tobytes())

    damaged = next(own for own in map(spoiled, range(40)) if ffmpeg_finds_damage(own, 3))
    with pytest.raises(OSError, match="cannot decode"):
        run_recipe(whole_frames([Clip(damaged, [3])]), pool_device, 1)
    assert decoders_of([video(case)], pool_device) == {"NVDEC": len(PICKS)}


def test_the_host_takes_clips_while_nvdec_is_busy(stand_in, monkeypatch):
    decoders_of([video()], picks=PICKS[:1])
    host_has_begun, decode = threading.Event(), decoders.decode_on_host
    stand_in.meddle = lambda frames: host_has_begun.wait(60) and frames
    monkeypatch.setattr(decoders, "decode_on_host", lambda own: host_has_begun.set() or decode(own))
    found = decoders_of([video()], picks=[[1]] * 40, threads=8)
    assert found.keys() == {"NVDEC", "the host, beside NVDEC"}


def test_a_kind_whose_pixels_differ_stays_on_the_host(stand_in):
    def spoil(frames):
        for frame in frames:
            memoryview(frame.planes[2])[0] ^= 1
        return frames

    stand_in.meddle = spoil
    assert decoders_of([video()], picks=PICKS[:1]) == {f"the host, as {UNTRIED}": 1}
    assert decoders_of([video()]) == {"the host, as NVDEC gives other pixels for them": len(PICKS)}


@pytest.mark.parametrize("meddle", [lambda frames: frames[1:], lambda frames: None])
def test_a_decoder_that_fails_is_replaced_and_loses_no_clip(stand_in, meddle):
    decoders_of([video()], picks=PICKS[:1])
    sound, stand_in.meddle = stand_in.meddle, meddle
    (decoder,) = decoders_of([video()], picks=PICKS[:1])
    assert decoder.startswith("the host, as NVDEC failed")
    stand_in.meddle = sound
    assert (decoders_of([video()], picks=PICKS[:1]), stand_in.made) == ({"NVDEC": 1}, 2)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("mpeg4", "not used for mpeg4"),
        ("10 bits", "only FFmpeg converts yuv420p10le"),
        ("tiny", "only from 48 to 4096 pixels"),
        ("h264 interlaced", "interlaced"),
    ],
)
def test_what_nvdec_cannot_do_exactly_has_a_reason(case, reason):
    assert reason in nvdec.why_not_nvdec(index_video(in_memory(video_of(case))).format)


def test_large_frames_are_queued_less_far_ahead():
    depth = decoders.ClipDecoders(torch.device("cpu"), 16).depth
    assert [depth(8, size << 20) for size in (20, 500, 5000)] == [14, 4, 3]


def test_a_missing_driver_library_is_named(monkeypatch):
    def fail(name):
        raise OSError(name)

    monkeypatch.setattr(nvdec.ctypes, "CDLL", fail)
    assert "libnvcuvid.so.1 is missing" in nvdec.why_no_driver()
