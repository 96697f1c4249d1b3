import os

import pytest

from torchdali._engine.pillow import read_file


@pytest.mark.parametrize("new", [b"", b"new", b"a longer, newer one"])
def test_a_file_that_is_rewritten_once_its_size_is_known(new, tmp_path, monkeypatch):
    (path := tmp_path / "file").write_bytes(b"the old")
    pread = os.pread
    monkeypatch.setattr(os, "pread", lambda *call: (path.write_bytes(new), pread(*call))[1])
    assert read_file(str(path)) == new


def test_a_file_system_that_reads_little_at_a_time(tmp_path, monkeypatch):
    (path := tmp_path / "file").write_bytes(b"0123456789")
    pread = os.pread
    monkeypatch.setattr(os, "pread", lambda descriptor, _, offset: pread(descriptor, 3, offset))
    assert read_file(str(path)) == b"0123456789"


def test_a_file_whose_size_is_misstated():
    with open("/proc/version", "rb") as file:
        assert read_file("/proc/version") == file.read() != b""
