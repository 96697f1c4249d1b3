"""`VideoClips` on the traced route, and what that route does with damaged videos."""

import shutil
from pathlib import Path

import pytest
import torch

pytest.importorskip("av")

from support.cases.video_idioms import ON_TENSORS, standard
from support.oracles.tracing import assert_traces_exactly
from support.oracles.videos import Videos, assert_all_accelerated, torchcodec_with_ffmpeg
from support.writers.videos import spoil_packet, write_video

import torchdali
from torchdali.datasets import VideoClips

pytestmark = pytest.mark.filterwarnings("ignore:torchdali (leaves|skipped|replaced)")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Unlike the other libraries, PyAV gives our frames for every kind of file."""
    root = tmp_path_factory.mktemp("videos")
    return [
        write_video(root / "plain.mp4"),
        write_video(root / "old.avi", "mpeg4", seed=1),
        write_video(root / "deep.mp4", size=(48, 64), pixel_format="yuv420p10le", rotation=90),
    ]


@pytest.fixture(scope="module")
def undecodable(tmp_path_factory):
    root = tmp_path_factory.mktemp("damaged")
    return spoil_packet(write_video(root / "sound.webm", "vp9"), root / "bad.webm", 1)


def by_torchcodec(paths):
    decoders = torchcodec_with_ffmpeg().decoders
    return Videos(paths, lambda path: (decoders.VideoDecoder(path)[:4], Path(path).stem))


@pytest.mark.parametrize("name", ["standard", "V-JEPA 2"])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_transform_that_does_not_compile(name, workers, files, device):
    paths = [Path(path).read_bytes() for path in files] if workers else files
    dataset = VideoClips(paths, range(3), 4, 3, lambda clip: ON_TENSORS[name](clip))
    report = assert_traces_exactly(dataset, device, num_workers=workers)
    assert_all_accelerated(report)
    assert report.images == 12
    assert any("clips were decoded by" in note for note in report.notes)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_many_workers_decode_the_short_clips(files, tmp_path, device):
    long = write_video(tmp_path / "long.mp4", size=(640, 480))
    dataset = VideoClips([*files, long], range(4), 4, 3, lambda clip: standard(clip))
    report = assert_traces_exactly(dataset, device, num_workers=4)
    assert_all_accelerated(report)
    assert "3 clips were decoded by the workers, as they are so short" in report.notes


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_a_short_clip_that_is_damaged_fails_like_any_other(files, undecodable):
    dataset = VideoClips([files[0], undecodable], range(2), 24, transform=lambda x: standard(x))
    with pytest.raises(OSError, match=r"bad\.webm"):
        list(torchdali.DataLoader(dataset, 2, num_workers=4, device="cpu"))


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_the_compiled_route_warns_of_short_clips(files, recwarn):
    for workers in 2, 4:
        list(torchdali.DataLoader(VideoClips(files[:1] * 40, None, 2), num_workers=workers))
        assert sum("clips as short" in str(own.message) for own in recwarn) == (workers == 4)


def test_a_transform_that_needs_pixels(files):
    dataset = VideoClips(files, None, 2, "even", lambda clip: torch.tensor(clip.numpy()))
    assert assert_traces_exactly(dataset, "cpu", may_force=True).pillow_decoded == 6


def test_a_cut_file_fails_inside_the_dataset(files, tmp_path):
    (cut := tmp_path / "cut.mp4").write_bytes(Path(files[0]).read_bytes()[:-900])
    clips = VideoClips([files[0], cut], ["sound", "cut"], 4, transform=lambda clip: standard(clip))
    for dataset in (clips, by_torchcodec([files[0], str(cut)])):
        loader = torchdali.DataLoader(dataset, 2, device="cpu", on_error="skip")
        assert [len(batch[0]) for batch in loader] == [1]
        assert loader.report().skipped == [str(cut)]


def test_torchcodec_conceals_damage_as_it_would_have(tmp_path, device):
    sound = write_video(tmp_path / "sound.mp4", size=(64, 40))  # Too small for NVDEC.
    damaged = spoil_packet(sound, tmp_path / "damaged.mp4", 1, start=8)
    dataset = by_torchcodec([sound, damaged])
    report = assert_traces_exactly(dataset, device, may_force=True, num_workers=1)
    assert (report.images, report.accelerated, report.pillow_decoded) == (8, 4, 4)
    assert f"4 frames were left to torchcodec, since {damaged} is damaged" in report.notes


def test_damage_that_only_decoding_shows_is_raised_at_its_turn(files, undecodable):
    for dataset in (
        by_torchcodec([files[0], undecodable, files[0]]),
        VideoClips([files[0], undecodable, files[0]], range(3), 24, transform=lambda clip: clip),
    ):
        batches = iter(torchdali.DataLoader(dataset, device="cpu", num_workers=1))
        first = next(batches)
        with pytest.raises(OSError, match=f"cannot decode {undecodable}") as raised:
            next(batches)
        assert "no handler in the dataset" in "".join(raised.value.__notes__)
        (last,) = batches
        assert torch.equal(last[0], first[0])


@pytest.mark.parametrize(("on_error", "expected"), [("skip", "ab"), ("replace", "abb")])
def test_on_error_goes_on_without_that_batch(on_error, expected, files, undecodable, tmp_path):
    first, last = (shutil.copy(files[0], tmp_path / f"{name}.mp4") for name in "ab")
    dataset = by_torchcodec([first, undecodable, last])
    loader = torchdali.DataLoader(dataset, device="cpu", on_error=on_error)
    with pytest.warns(UserWarning, match="lost a whole batch"):
        batches = list(loader)
    assert "".join(name for _, (name,) in batches) == expected
    assert len({clips.data_ptr() for clips, _ in batches}) == len(batches)
    assert loader.report().skipped == [undecodable]
