"""A failed read has a type, and raises what opening the file in Python would."""

import errno
import os
import resource
import socket

import pytest
import torch
from support.writers.images import encode, picture

from torchdali import decode_images
from torchdali._engine import pillow
from torchdali._io.blocking_pool import BlockingPool
from torchdali._io.read_errors import status_of, status_of_errno
from torchdali._loader.errors.failures import is_outage
from torchdali._program.types import ReadStatus


def bind_socket(path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)


UNREADABLE = {
    "absent": (lambda path: None, ReadStatus.MISSING),
    "folder": (os.mkdir, ReadStatus.MISSING),
    "loop": (lambda path: os.symlink(path, path), ReadStatus.MISSING),
    "n" * 300: (lambda path: None, ReadStatus.MISSING),
    "pipe": (os.mkfifo, ReadStatus.DAMAGED),
    "socket": (bind_socket, ReadStatus.DAMAGED),
}


@pytest.mark.parametrize("name", UNREADABLE, ids=lambda name: name[:6])
def test_a_failed_read_is_not_repeated_in_python(name, tmp_path, monkeypatch, device):
    monkeypatch.chdir(tmp_path)
    make, status = UNREADABLE[name]
    make(name)
    (tmp_path / "sound.jpg").write_bytes(encode(picture(16, 8)))
    with pytest.raises(OSError, match=name) as wanted:
        pillow.read_file(name)
    decode_images(["sound.jpg"], device)
    monkeypatch.delattr(pillow, "read_file")
    paths = ["sound.jpg", name]
    for read in lambda: decode_images(paths, device), lambda: BlockingPool(1).read(paths, False):
        with pytest.raises(OSError, match=name) as found:
            read()
        assert (found.type, str(found.value)) == (wanted.type, str(wanted.value))
        assert status_of(found.value) == status
        assert not is_outage(found.value)


def test_a_lack_of_descriptors_is_an_outage(tmp_path):
    path, pool = tmp_path / "file", BlockingPool(1)
    path.write_bytes(b"contents")
    pool.read([str(path)], False)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with pytest.raises(OSError, match="Too many open files") as found:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
            pool.read([str(path)], False)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert status_of(found.value) == ReadStatus.RESOURCE == status_of_errno(errno.EMFILE)
    assert is_outage(found.value)


def test_a_file_without_a_size_is_no_error(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "full").write_bytes(b"contents")
    paths = [str(tmp_path / "empty"), "/proc/version", str(tmp_path / "full")]
    memory, extents = BlockingPool(1).read(paths, False)
    assert extents.tolist() == [[0, 0], [0, 0], [0, 8]]
    assert memory[:8].numpy().tobytes() == b"contents"


def test_one_batch_draws_on_several_stores_and_codecs(tmp_path, decoder, sent_to_pillow):
    image, sources = picture(40, 24), []
    files = encode(image), encode(image, progressive=True), encode(image, "PNG")
    for number, file in enumerate([*files, encode(image, "BMP")]):
        (tmp_path / str(number)).write_bytes(file)
        sources += [str(tmp_path / str(number)), file]
    found = decode_images(sources, decoder)
    for path, *images in zip(sources[::2], found[::2], found[1::2], strict=True):
        wanted = pillow.decode_with_pillow(path)[..., :3]
        assert all(torch.equal(image.cpu(), wanted) for image in images)
    assert sorted(sent_to_pillow) == [sources[6], "sources[7]"]
