"""Commands replace their own earlier output, and none of the user's data."""

import os
import shutil
import tarfile

import pytest
from PIL import Image

from torchdali._cli import main


@pytest.fixture
def archives(folder, tmp_path):
    paths = [tmp_path / f"{name}.tar" for name in "abc"]
    for path in paths:
        with tarfile.open(path, "w") as archive:
            archive.add(next(folder.rglob("*.jpg")), "0.jpg")
    return paths


@pytest.fixture
def refusal(tmp_path, capsys):
    """The message of a command that must fail, and change no file."""

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def run(*words):
        before = contents()
        with pytest.raises(SystemExit) as end:
            main(list(map(str, words)))
        assert (end.value.code, contents()) == (1, before)
        return capsys.readouterr().err

    return run


def test_a_forgotten_folder_before_a_glob(archives, refusal):
    assert f"will not overwrite {archives[0]}" in refusal("index", "-o", *archives[:2])
    assert f"{archives[0]} is a file" in refusal("index", "-o", *archives)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.txt", b"0 3\n1 5\n2 3\n"),
        ("labels.tsv", b"0\t0\n1\t5\n"),
        ("notes.idx", b"0 16\nand some words\n"),
        ("tokens.idx", b"MMIDIDX\0\0" + bytes(100_000)),
        ("digits", b"7" * 100_000),
    ],
    ids=range(5),
)
def test_index_keeps_other_files(name, content, archives, tmp_path, refusal):
    (tmp_path / name).write_bytes(content)
    assert "is not an index" in refusal("index", archives[0], "-o", tmp_path / name)


def test_index_writes_nothing_if_any_name_is_taken(archives, tmp_path, refusal):
    (tmp_path / "b.tar.idx").symlink_to(archives[2])
    assert "b.tar.idx" in refusal("index", *archives[:2])
    os.mkfifo(tmp_path / "pipe")
    assert "is not an index" in refusal("index", archives[0], "-o", tmp_path / "pipe")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("empty", b""),
        ("wds", b"v1.1 1\njpg 512 9\n"),
        ("tfrecord", b"".join(b"%d 20\n" % (20 * k) for k in range(20_000))),
        ("recordio", b"5\t0\n3\t48\n"),
        ("some.idx", b"400 20\n"),
    ],
    ids=range(5),
)
def test_index_replaces_an_index(name, content, archives, tmp_path):
    (tmp_path / name).write_bytes(content)
    main(["index", str(archives[0]), "-o", str(tmp_path / name)])
    assert (tmp_path / name).read_bytes().startswith(b"v1.2 1\n")


@pytest.mark.parametrize("name", ["sheet.png", "sheet.jpg"])
def test_preview_replaces_its_sheet_but_no_input(name, folder, tmp_path, refusal):
    images = shutil.copytree(folder, tmp_path / "images")
    for size in (30, 20):
        main(["preview", str(images), "-o", str(images / name), "--count=5", f"--size={size}"])
    assert Image.open(images / name).size == (3 * 22 + 2, 2 * 22 + 2)
    for image in images.glob("*/*.jpg"):
        assert "one of the images" in refusal("preview", images, "-o", image)


def test_a_preview_that_cannot_be_written_leaves_the_file(folder, tmp_path, refusal):
    (tmp_path / "data.h5").write_bytes(b"measurements")
    assert "HDF5" in refusal("preview", folder, "-o", tmp_path / "data.h5", "--count=1")
