"""The processes in which Pillow decodes, once it has much to do."""

import os
import signal
import threading

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile, UnidentifiedImageError
from support.oracles.decoding import check
from support.writers.images import assert_identical, encode, picture, pillow_pixels

from torchdali import decode_images, fn, pipeline_def
from torchdali._engine import decode
from torchdali._engine.pillow import decode_with_pillow
from torchdali._engine.processes import DecodingProcesses
from torchdali._io.sources import InMemory, InShard

BMP = encode(picture(301, 203), "BMP")


def source_of(file):
    return InMemory(torch.frombuffer(bytearray(file), dtype=torch.uint8).numpy(), "the file")


def with_pid(image):
    return Image.new("RGB", (1, 1), os.getpid())


def pid_in(pixels):
    return int.from_bytes(bytes(pixels[0, 0, :3].tolist()), "little")


def dies(image):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr("torchdali._engine.processes._LEAST_SECONDS", 0)
    monkeypatch.setattr("torchdali._engine.processes._LEAST_CORES", 0)


def started():
    processes = DecodingProcesses(2, "Pillow")
    processes.start_if_needed()
    return processes


def test_a_few_files_stay_in_threads():
    processes = DecodingProcesses(2, "Pillow")
    for _ in range(3):
        pixels = decode_with_pillow(source_of(BMP), with_pid, processes=processes)
        assert pid_in(pixels) == os.getpid()
        processes.start_if_needed()


def test_they_take_turns_and_end_when_dropped(at_once):
    processes = started()
    pids = {pid_in(decode_with_pillow(source_of(BMP), with_pid, processes=processes)) for _ in "ab"}
    assert len(pids - {os.getpid()}) == 2
    del processes
    assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)


def test_an_engine_gives_pillows_pixels_through_them(device, at_once, monkeypatch):
    monkeypatch.setattr(decode, "default_threads", lambda device: 2)
    forks, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: forks.append(1) or fork())
    image = picture(40, 30)
    files = [BMP, encode(image, "TIFF"), encode(image, "GIF"), encode(image.convert("CMYK"))]
    check(device, files * 80)
    assert len(forks) == 2
    with pytest.raises(OSError, match=r"sources\[300\]: image file is truncated"):
        decode_images([*files * 75, BMP[:5000]], device)


def test_errors_and_later_settings_are_pillows(at_once, monkeypatch):
    processes, cut = started(), BMP[:5000]
    with pytest.raises(UnidentifiedImageError, match="cannot decode the file"):
        decode_with_pillow(source_of(b"words"), processes=processes)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_identical(
        decode_with_pillow(source_of(cut), processes=processes)[..., :3], pillow_pixels(cut)
    )
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(Image.DecompressionBombError):
        decode_with_pillow(source_of(BMP), processes=processes)


def test_without_room_only_the_size_comes(at_once):
    asked = []
    pixels = decode_with_pillow(source_of(BMP), has_room=asked.append, processes=started())
    assert (pixels.shape, asked) == ((203, 301, 0), [301 * 203])


def test_a_failed_read_of_the_source_loses_no_process(at_once):
    def read():
        raise ConnectionError("the store is down")

    processes = started()
    for _ in range(2):
        with pytest.raises(ConnectionError, match="the store is down"):
            decode_with_pillow(InShard("a.tar", None, "the file", read), processes=processes)
    assert pid_in(decode_with_pillow(source_of(BMP), with_pid, processes=processes)) != os.getpid()


def test_a_death_names_the_file_and_spares_the_next(at_once):
    processes = started()
    for _ in range(2):
        with pytest.raises(OSError, match=r"cannot decode the file: the process .* died"):
            decode_with_pillow(source_of(BMP), dies, processes=processes)
    pixels = decode_with_pillow(source_of(BMP), processes=processes)
    assert_identical(pixels[..., :3], pillow_pixels(BMP))


def test_a_failed_fork_warns(monkeypatch):
    def fail(self):
        raise OSError("no room for a process")

    monkeypatch.setattr(DecodingProcesses, "_fork", fail)
    processes = DecodingProcesses(2, "Pillow")
    processes._seconds = 60
    with pytest.warns(UserWarning, match="no room for a process.* in threads"):
        processes.start_if_needed()


def test_a_fork_that_an_audit_hook_refuses_warns(at_once, monkeypatch):
    """filelock has such a hook, for while another thread forks."""

    def refuse():
        raise RuntimeError("os.fork is unsafe")

    monkeypatch.setattr(os, "fork", refuse)
    with pytest.warns(UserWarning, match="os.fork is unsafe.* in threads"):
        processes = started()
    pixels = decode_with_pillow(source_of(BMP), processes=processes)
    assert_identical(pixels[..., :3], pillow_pixels(BMP))


def test_a_pipelines_workers_leave_forking_to_the_caller(device, at_once, monkeypatch):
    forkers, fork, on_gpu = [], os.fork, device != "cpu"
    monkeypatch.setattr(os, "fork", lambda: forkers.append(threading.current_thread()) or fork())

    @pipeline_def(batch_size=2, num_threads=2, device_id=0 if on_gpu else None)
    def graph():
        files = fn.external_source(lambda: [source_of(BMP).data] * 2)
        images = fn.decoders.image(files, device="mixed" if on_gpu else "cpu")
        return images ^ images[0, 0, 0]  # No fused graph holds this.

    pipeline, pixels = graph(), np.asarray(pillow_pixels(BMP))
    for _ in range(12):
        (images,) = pipeline.run()
        assert np.array_equal(images.as_cpu().at(1), pixels ^ pixels[0, 0, 0])
    assert not pipeline.report().fused
    assert set(forkers) == {threading.current_thread()}
