"""Tar formats, and how members become samples."""

import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from support.oracles.pipelines import assert_close, pipeline_of, run_graph
from support.writers.records import write_tar

from torchdali import fn, types
from torchdali._cli import main

MEMBERS = [
    ("d.x", (tarfile.DIRTYPE,)),
    *[(name, b"%4d" % k) for k, name in enumerate(["d.x/a.jpg", "d.x/a.png", "d.x/a.cls"])],
    *[(name, name.encode()) for name in ("b.png", "b.jpg", "b.seg.png", ".hidden.jpg", "c.JPG")],
    ("c.cls", b""),
    ("link.jpg", (tarfile.SYMTYPE,)),
    ("./e.jpg", bytes(512)),
    ("b.cls", bytes(range(8))),
    ("f.txt", b"unused"),
    ("plain", b"no extension"),
    ("g.jpg", b"first"),
    ("g.jpg", b"second"),
]


def read(count, package="torchdali", **arguments):
    return run_graph(lambda dali: dali.fn.readers.webdataset(**arguments), count, package)[0]


def contents(count, **arguments):
    return [[sample.tobytes() for sample in batch] for _, batch in read(count, **arguments)]


def dalis_index(path):
    pytest.importorskip("wds2idx")
    program = "import wds2idx; wds2idx.main()"
    subprocess.run([sys.executable, "-c", program, path, f"{path}.dali"], check=True)
    return f"{path}.dali"


@pytest.mark.parametrize(
    "arguments",
    [
        {"ext": ["jpg;png", "cls", "seg.png", "png", "cls;jpg", "absent", ""]},
        {"ext": ["Jpg", "cls"], "case_sensitive_extensions": False},
        {"ext": ["jpg", "cls"], "missing_component_behavior": "skip"},
        {"ext": "JPG", "missing_component_behavior": "SKIP", "case_sensitive_extensions": False},
        {"ext": ["cls"] * 4, "dtypes": ["INT32", "FLOAT16", "UINT16", "UINT8"]},
    ],
)
def test_samples_are_dalis(arguments, tmp_path):
    path = write_tar(tmp_path / "a.tar", MEMBERS)
    main(["index", path])

    def outcome(package, **more):
        def graph(dali):
            dtypes = [getattr(dali.types, name) for name in arguments.get("dtypes", ())]
            given = arguments | ({"dtypes": dtypes} if dtypes else {})
            return dali.fn.readers.webdataset(paths=[path] * 2, **given, **more)

        return run_graph(graph, 11, package)[0]

    theirs = outcome("nvidia.dali")
    assert_close(outcome("torchdali", index_paths=[]), theirs)
    for package in ("torchdali", "nvidia.dali"):
        assert_close(outcome(package, index_paths=[f"{path}.idx"] * 2), theirs)


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_in_each_format_with_and_without_an_index(format, tmp_path):
    long = "folder/" * 16 + "x" * (5 if format == tarfile.USTAR_FORMAT else 120)
    keys = [f"{long}1", f"{long}2", "été 1 2"]
    members = [(f"{key}.{ext}", f"{ext}{k}".encode()) for k, key in enumerate(keys) for ext in "ab"]
    path = write_tar(tmp_path / "a.tar", members, format)
    main(["index", path])
    indexes = [None, f"{path}.idx", dalis_index(path)]
    if format == tarfile.GNU_FORMAT:  # wds2idx points at a long name, not at its member.
        with pytest.raises(ValueError, match=r"a\.tar\.dali is not its index"):
            read(1, paths=path, index_paths=indexes.pop(), ext="a")
    for index in indexes:
        arguments = {"paths": path, "index_paths": index, "ext": ["a", "b"]}
        assert contents(4, **arguments) == [[b"%c%d" % (e, k % 3) for k in range(4)] for e in b"ab"]
        pipeline = pipeline_of(lambda _, given=arguments: fn.readers.webdataset(**given), 1)
        assert pipeline.run()[1][0].source_info().endswith(f":{long}1.b")


def test_our_index_is_wds2idxs(tmp_path):
    path = write_tar(
        tmp_path / "a.tar", [*MEMBERS, ("d/h.a", b""), ("d/.h.a", b""), ("d/h.b", b"")]
    )
    main(["index", path])
    assert Path(f"{path}.idx").read_text() == Path(dalis_index(path)).read_text()


def test_an_index_without_names(tmp_path):
    path = write_tar(tmp_path / "a.tar", [("0.a", b"x"), ("0.b", b"yz")])
    (tmp_path / "i").write_text("v1.1 1\na 512 1 b 1536 2\n")
    assert contents(1, paths=path, index_paths=tmp_path / "i", ext=["b", "a"]) == [[b"yz"], [b"x"]]
    for line, problem in ("a 0 1", "0: no member"), ("a 512 2", "512: the member has 1 bytes"):
        (tmp_path / "i").write_text(f"v1.1 1\n{line}\n")
        with pytest.raises(ValueError, match=rf"a\.tar at offset {problem}.*/i is not its index"):
            read(1, paths=path, index_paths=tmp_path / "i", ext="a")


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_behind_one_of_nine_gigabytes(format, tmp_path):
    huge = tarfile.TarInfo("0.huge")
    huge.size = 9 << 30
    rest = Path(write_tar(tmp_path / "a.tar", [("0.a", b"found")])).read_bytes()
    with open(tmp_path / "a.tar", "wb") as file:
        file.write(tarfile.TarInfo.create_pax_global_header({"comment": "x"}) + huge.tobuf(format))
        file.seek(huge.size, 1)  # A hole, which takes no room.
        file.write(rest)
    assert contents(1, paths=tmp_path / "a.tar", ext="a") == [[b"found"]]


def test_samples_are_not_lost_silently(tmp_path):
    path = Path(write_tar(tmp_path / "a.tar", [(f"{k}.a", b"x") for k in range(3)]))
    sound = path.read_bytes()
    for content, problem in (
        (sound[:1024] + bytes(1024) + sound[2048:], "1024: the archive ends here, but more"),
        (sound[:1600], "1024: the file is cut off"),
        (b"", "0: the file is cut off"),
        (Path(write_tar(path, [("0.a", (tarfile.GNUTYPE_SPARSE,))])).read_bytes(), "0: .* sparse"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"a\.tar at offset {problem}"):
            read(1, paths=path, ext="a")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"missing_component_behavior": "error"}, r"a\.tar at offset \d+: .* no component 'cls'"),
        ({"missing_component_behavior": "drop"}, "must be one of"),
        ({"dtypes": [types.INT64]}, r"a\.tar at offset 3072: 4 bytes are not a whole number"),
        ({"dtypes": [types.INT8] * 2}, "2 dtypes for 1 outputs"),
    ],
)
def test_bad_arguments(arguments, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(1, paths=write_tar(tmp_path / "a.tar", MEMBERS), ext="cls", **arguments)


def test_real_files(sample_data):
    paths = sorted(map(str, (sample_data / "records").glob("*.tar")))
    arguments = {"paths": paths, "ext": ["jpg", "txt"]}
    assert_close(read(7, **arguments), read(7, "nvidia.dali", **arguments))
    ((image,),) = contents(1, paths=sample_data / "records" / "wds_sample.tgz", ext="png")
    assert image.startswith(b"\x89PNG")


def test_a_tar_that_was_never_closed(tmp_path):
    path = Path(write_tar(tmp_path / "a.tar", [(f"{k}.a", b"%d" % k) for k in range(2)]))
    path.write_bytes(path.read_bytes()[:2048])
    with pytest.warns(UserWarning, match=r"a\.tar has no end marker"):
        assert contents(2, paths=path, ext="a") == [[b"0", b"1"]]


@pytest.mark.parametrize("behavior", ["empty", "skip", "error"])
@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a.jpg", "b.cls", "a.cls", "b.jpg"], "not sorted: a.jpg and a.cls"),
        (["a.image.jpg", "a.cls"], "are 'image.jpg', 'cls'"),
    ],
)
def test_the_cause_of_missing_components_is_named(names, cause, behavior, tmp_path):
    path = write_tar(tmp_path / "a.tar", [(name, b"x") for name in names])
    expect, kind = (
        (pytest.warns, UserWarning) if behavior == "empty" else (pytest.raises, ValueError)
    )
    with expect(kind, match=rf"a\.tar.*{cause}"):
        read(1, paths=path, ext=["jpg", "cls"], missing_component_behavior=behavior)


def test_a_missing_component_of_a_remote_sample(server, tmp_path):
    path = Path(write_tar(tmp_path / "a.tar", [("0.a", b"1"), ("0.b", b"22"), ("1.b", b"3")]))
    url = server.put("missing/a.tar", path.read_bytes())
    assert contents(2, paths=url, ext=["b", "a"]) == [[b"22", b"3"], [b"1", b""]]
