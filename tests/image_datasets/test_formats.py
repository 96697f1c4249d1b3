"""What ImageShards finds in each format, and what it says of files that are not as expected."""

import bz2
import gzip
import lzma
import re
import struct
import sys
import tarfile
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest
from support.writers.images import pillow_pixels
from support.writers.records import write_recordio, write_tar, write_tfrecord
from support.writers.shards import FORMATS, image_file, write_parquet, write_shard

from torchdali._io.formats import walking
from torchdali.datasets import ImageShards

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
JPEG = image_file(0)


def stored_images(dataset):
    return [source.data.tobytes() for source in dataset._fetch(range(len(dataset))).sources]


def fields_of(dataset):
    return [sample[1:] for sample in map(dataset.__getitem__, range(len(dataset)))]


def test_samples_are_pillows_images_and_their_fields(written, format):
    dataset = ImageShards(written[format], fields=[FORMATS[format][1]])
    assert len(dataset) == 23
    for number, (image, label) in enumerate(dataset):
        assert np.array_equal(image, pillow_pixels(image_file(number)))
        assert (type(label), label) == (int, number)
    assert dataset[-1][1] == dataset[np.int32(22)][1] == 22
    assert len(ImageShards(written[format])[0]) == 1
    with pytest.raises(IndexError, match="index -24 is outside a dataset of 23"):
        dataset[-24]
    with pytest.raises(TypeError, match="must be an integer"):
        dataset[1.0]


def test_formats_are_told_by_content(written, format, tmp_path):
    (tmp_path / "data").write_bytes(Path(written[format][0]).read_bytes())
    assert stored_images(ImageShards(tmp_path / "data")) == list(map(image_file, range(9)))


def test_patterns(written):
    folder = Path(written["tar"][0]).parent

    def labels(urls):
        return ImageShards(urls, fields="cls")._fetch([0, -1]).fields[0].tolist()

    assert labels(folder / "*.tar") == labels(f"{folder}/part-{{00..02}}.tar") == [0, 22]
    assert labels(f"{folder}/part-{{02..01}}.tar") == labels(f"{folder}/*-0{{2,1}}.tar") == [10, 9]
    assert labels([folder / "part-01.tar", f"{folder}/**/part-0[01].tar"]) == [9, 9]
    for urls, error, message in [
        (folder / "*.tgz", FileNotFoundError, "no file matches"),
        (f"{folder}/part-{{00..03}}.tar", FileNotFoundError, r"part-03\.tar"),
        ("{0..999}{0..9999}", ValueError, "more than 1,000,000 files"),
        (folder, ValueError, "name its files"),
        ([], ValueError, "urls is empty"),
        (set(written["tar"]), TypeError, "a set"),
    ]:
        with pytest.raises(error, match=message):
            ImageShards(urls)


def test_fields_of_a_tar_equal_webdatasets(tmp_path):
    webdataset = pytest.importorskip("webdataset")
    with webdataset.TarWriter(str(tmp_path / "a.tar")) as writer:
        for n in range(3):
            fields = {"cls": -n, "txt": "é" * n, "a.json": {"n": [n]}, "npy": np.arange(n)}
            image = {"png" if n == 1 else "JPG": image_file(n)}
            writer.write({"__key__": f"a.b/{'k' * 60 * n}{n}", "bin": b"\0", **fields, **image})
    names = ["cls", "txt", "a.json", "bin", "__key__", "npy"]
    dataset = ImageShards(tmp_path / "a.tar", "jpg;png", names)
    theirs = webdataset.WebDataset(str(tmp_path / "a.tar"), shardshuffle=False).decode()
    for ours, expected in zip(fields_of(dataset), theirs.to_tuple(*names), strict=True):
        assert ours[:-1] == expected[:-1]
        assert np.array_equal(ours[-1], expected[-1])
    assert stored_images(dataset) == list(map(image_file, range(3)))


def test_parquet_as_hugging_face_writes_it(tmp_path):
    datasets = pytest.importorskip("datasets")
    columns = {
        "img": [{"bytes": image_file(n), "path": None} for n in range(12)],
        "label": list(range(12)),
        "caption": ["ü" * n for n in range(12)],
        "score": [n / 3 for n in range(12)],
        "safe": [n % 2 == 0 for n in range(12)],
        "meta": [{"a": n, "b": ["x"]} for n in range(12)],
        "box": [[float(n), 1.5] for n in range(12)],
    }
    table = datasets.Dataset.from_dict(columns).cast_column("img", datasets.Image())
    table.to_parquet(tmp_path / "a.parquet", batch_size=5)
    names = list(columns)[1:]
    dataset = ImageShards(tmp_path / "a.parquet", fields=names)
    assert stored_images(dataset) == list(map(image_file, range(12)))
    for row, (*values, box) in enumerate(fields_of(dataset)):
        assert repr([*values, box.tolist()]) == repr([columns[name][row] for name in names])


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("compression", ["none", "snappy"])
@pytest.mark.parametrize("dictionary", [False, True, "until it is full"])
def test_each_kind_of_page_is_read_in_place(version, compression, dictionary, tmp_path):
    pytest.importorskip("pyarrow")
    random = np.random.default_rng(0)
    sizes = [0, 1, 70_000, 3, 140_000, 65_530, *random.integers(1, 3000, 40)]
    values = [random.bytes(size // 2) + b"abc" * (size // 6) + b"x"[:size] for size in sizes]
    values += [None] * 9 + values[3:20] + [None, b""]
    path = write_parquet(
        tmp_path / "a.parquet",
        values,
        compression=compression,
        data_page_version=version,
        use_dictionary=bool(dictionary),
        dictionary_pagesize_limit=1 << (30 if dictionary is True else 10),
        write_batch_size=7,
        data_page_size=20_000,
        row_group_size=60,
    )
    with pytest.warns(UserWarning, match="10 entries without an image .* first is row 46"):
        dataset = ImageShards(path)
    assert stored_images(dataset) == [value for value in values if value is not None]
    assert [file.url for file in dataset._index.files] == [path]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"compression": "zstd"}, "compressed with ZSTD"),
        ({"column_encoding": {"image.bytes": "DELTA_LENGTH_BYTE_ARRAY"}}, "delta"),
    ],
)
def test_other_pages_are_copied(options, why, tmp_path):
    pytest.importorskip("pyarrow")
    images = list(map(image_file, range(4)))
    path = write_parquet(tmp_path / "a.parquet", images, use_dictionary=False, **options)
    with pytest.warns(UserWarning, match=f"{why}.* copied into the cache"):
        assert stored_images(ImageShards(path)) == images


def test_features_and_labels(tmp_path):
    example = {"png": JPEG, "a/text": "é".encode(), "raw": b"\1", "cls": b"7"}
    example |= {"f": np.float32([0.5]), "ids": np.array([3, 4])}
    path, _ = write_tfrecord(tmp_path / "a", [example])
    ((*values, ids),) = fields_of(ImageShards(path, "jpg;png", list(example)[1:]))
    assert (repr(values), ids.tolist()) == (repr(["é", b"\1", 7, 0.5]), [3, 4])
    path, _ = write_recordio(tmp_path / "b", [(2.0, JPEG), ([3.0, 0.5], JPEG)])
    first, second = fields_of(ImageShards(path, fields=["cls", "label"]))
    assert (repr(first), second[0], second[1].tolist()) == ("(2, 2.0)", 3, [3.0, 0.5])


def test_a_recordio_record_in_several_parts(tmp_path):
    magic, body = struct.pack("<I", 0xCED7230A), struct.pack("<IfQQ", 0, 1, 0, 0) + b"abcd"
    parts = magic + struct.pack("<I", 1 << 29 | len(body)) + body
    parts += magic + struct.pack("<I", 3 << 29 | 4) + b"efgh"
    (tmp_path / "a.rec").write_bytes(parts * 2)
    assert stored_images(ImageShards(tmp_path / "a.rec")) == [b"abcd" + magic + b"efgh"] * 2


@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("format", ["tar", "tfrecord"])
def test_compressed_shards(written, format, pack, tmp_path):
    packed = pack(Path(written[format][1]).read_bytes())
    (tmp_path / "a").write_bytes(packed)
    assert stored_images(ImageShards(tmp_path / "a")) == [image_file(9)]
    (tmp_path / "a").write_bytes(packed[:-9])
    with pytest.raises(ValueError, match=r"/a cannot be unpacked with"):
        ImageShards(tmp_path / "a")


def test_records_that_straddle_windows(written, format, server, monkeypatch):
    monkeypatch.setattr(walking, "_WINDOW_BYTES", 1500)
    url = server.put(f"windows/{format}".replace(" ", ""), Path(written[format][2]).read_bytes())
    dataset = ImageShards(url, fields=FORMATS[format][1])
    assert stored_images(dataset) == list(map(image_file, range(10, 23)))
    assert dataset._fetch(range(13)).fields[0].tolist() == list(range(10, 23))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.jpg", "b.cls", "a.cls", "b.jpg"], "not sorted: a.jpg and a.cls"),
        (["a.image.jpg", "a.cls"], "has a member 'jpg'; .* are 'image.jpg', 'cls'"),
        (["a.jpg", "a.label"], "has a member 'cls'; .* are 'jpg', 'label'"),
        (["a.jpg", "a.cls", "b.jpg", "b.cls"], "no sample .* 'cls' is not an integer"),
        ([], "hold no sample"),
    ],
)
def test_mistakes_in_a_tar_are_named(names, message, tmp_path):
    path = write_tar(tmp_path / "a.tar", [(name, b"cat") for name in names])
    with pytest.raises(ValueError, match=message) as raised:
        ImageShards(path, fields="cls")
    assert path in str(raised.value)


def test_wrong_names_list_the_right_ones(written, format):
    path, (_, label) = written[format][0], FORMATS[format]
    with pytest.raises(ValueError, match=f"{re.escape(path)}.*'tag'.*'{label}'"):
        ImageShards(path, fields="tag")
    if format != "recordio":  # A record has one payload, whatever it is called.
        with pytest.raises(ValueError, match=f"{re.escape(path)}.*'webp'.*'{label}'"):
            ImageShards(path, image="webp")


def test_what_is_odd_in_a_tar_gets_a_warning_each_time(tmp_path):
    label = "\N{BOM}1\r\n".encode()
    members = [("README.md", b""), ("a.jpg", JPEG), ("a.cls", label), ("b.jpg", JPEG)]
    path = Path(write_tar(tmp_path / "a.tar", members))
    content = path.read_bytes()
    path.write_bytes(content[: -(-len(content.rstrip(b"\0")) // 512) * 512])
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"(?s)first is README.*end marker.*1 bad samples"):
            dataset = ImageShards(path, fields="cls")
    assert (len(dataset), dataset[0][1]) == (2, 1)
    with pytest.raises(OSError, match=r"has no 'cls'.*a\.tar, sample 1"):
        dataset[1]


def test_a_shard_that_is_cut_off_or_no_shard(written, format, tmp_path):
    path = tmp_path / f"a{FORMATS[format][0]}"
    path.write_bytes(Path(written[format][0]).read_bytes()[:2500])
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}.*(cut off|not a sound Parquet)"):
        ImageShards(path)
    (tmp_path / "b").write_bytes(b"<html>Not found</html>")
    with pytest.raises(ValueError, match=r"/b is not a tar, Parquet, .* starts with b'<html>"):
        ImageShards(tmp_path / "b")


def test_random_damage_gives_an_error_or_data(format, tmp_path):
    warnings.simplefilter("ignore")
    pytest.importorskip("pyarrow")
    path = Path(write_shard(format, tmp_path / "sound", [b"abc" * n for n in (9, 2, 30)], range(3)))
    sound, random, errors = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(25):
        content = np.frombuffer(sound, np.uint8).copy()
        content[random.integers(4, min(len(sound), 250), 2)] = random.integers(0, 256, 2)
        (path := tmp_path / f"{trial}{FORMATS[format][0]}").write_bytes(content)
        try:
            dataset = ImageShards(path, fields=FORMATS[format][1])
            errors += bool(dataset._fetch(range(len(dataset))).errors or not stored_images(dataset))
        except (ValueError, OSError) as error:
            assert str(path) in str(error)
            errors += 1
    assert errors > 3


def test_a_member_that_is_too_large_is_a_bad_sample(tmp_path):
    huge = tarfile.TarInfo("0.jpg")
    huge.size = 5 << 30
    rest = Path(write_tar(tmp_path / "a.tar", [("1.jpg", JPEG)])).read_bytes()
    with open(tmp_path / "a.tar", "wb") as file:
        file.write(huge.tobuf())
        file.seek(huge.size, 1)  # A hole, which takes no room.
        file.write(rest)
    with pytest.warns(UserWarning, match="sample 0: the sample has a record of 4 GiB or more"):
        dataset = ImageShards(tmp_path / "a.tar")
    assert np.array_equal(dataset[1][0], pillow_pixels(JPEG))


def test_a_parquet_string_that_is_no_text(tmp_path):
    pytest.importorskip("pyarrow")
    path = Path(write_parquet(tmp_path / "a", [JPEG], {"txt": ["caption"]}, compression="none"))
    path.write_bytes(path.read_bytes().replace(b"caption", b"c\xffption"))
    with pytest.raises(ValueError, match="/a is not a sound Parquet file: 'utf-8'"):
        ImageShards(path, fields="txt")


def test_the_missing_library_is_named(written, tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(Path(written["parquet"][0]).read_bytes())
    monkeypatch.delitem(sys.modules, "torchdali._datasets.scanning.parquet", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"pip install 'torchdali\[parquet\]'"):
        ImageShards(tmp_path / "a")


def test_real_files(sample_data):
    for name, image in ("clipr_image1.tar", "jpg"), ("wds_sample.tgz", "png"):
        with tarfile.open(path := sample_data / "records" / name) as archive:
            members = (member for member in archive if member.name.endswith(image))
            expected = [archive.extractfile(member).read() for member in members]
        assert stored_images(ImageShards(path, image)) == expected
