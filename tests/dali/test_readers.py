"""What readers.file lists, and in which order."""

import numpy as np
import pytest
from support.oracles.pipelines import assert_close, run_graph

NAMES = ["a b.bin", "sub/été.bin", "c"]


def read(count, package="torchdali", steps=1, **arguments):
    return run_graph(lambda dali: dali.fn.readers.file(**arguments), count, package, steps)


def write(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


@pytest.mark.parametrize(
    ("encoding", "ending", "gap"),
    [("utf-8", "\n", " "), ("utf-8-sig", "\r\n\r\n", "\t"), ("utf-16", " \r", "  \t")],
)
def test_file_lists_as_people_save_them(encoding, ending, gap, tmp_path):
    write(tmp_path, NAMES)
    text = ending.join(f"{name}{gap}{label - 1}" for label, name in enumerate(NAMES))
    (tmp_path / "list").write_bytes(text.encode(encoding))
    (_, contents), (_, labels) = read(3, file_list=tmp_path / "list")[0]
    assert [content.tobytes().decode() for content in contents] == NAMES
    assert np.ravel(labels).tolist() == [-1, 0, 1]


@pytest.mark.parametrize("line", ["c", "c one", "c 1.5", "c 99999999999"])
def test_a_bad_line_is_reported_with_its_number(line, tmp_path):
    (tmp_path / "list").write_text(f"c 1\n\n{line}\n")
    with pytest.raises(ValueError, match="list, line 3"):
        read(1, file_list=tmp_path / "list")


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"file_filters": ["*.JPG", "x*"]},
        {"file_filters": "*.JPG", "case_sensitive_filter": True},
        {"dir_filters": ["[bc]*"]},
    ],
)
def test_filters_are_dalis(arguments, tmp_path):
    write(
        tmp_path, ["b/1.jpg", "b/2.JPG", "b/x.txt", "a/deep/3.jpg", "c/4.JPG", "B2/5.png", "6.jpg"]
    )
    ours, theirs = (
        read(7, name, file_root=str(tmp_path), **arguments)[0]
        for name in ("torchdali", "nvidia.dali")
    )
    assert_close(ours, theirs)


@pytest.mark.parametrize("shuffling", ["random_shuffle", "shuffle_after_epoch"])
def test_shuffled_shards_stay_disjoint_whatever_their_seeds(shuffling):
    def epochs(shard, **more):
        arguments = {"files": [__file__] * 32, "num_shards": 2, "shard_id": shard, shuffling: True}
        return [
            np.ravel(step[1][1]).tolist()
            for step in read(16, steps=3, seed=shard, **arguments, **more)
        ]

    first, second = epochs(0), epochs(1)
    assert all(sorted(a + b) == list(range(32)) for a, b in zip(first, second, strict=True))
    assert first[0] != first[2]
    assert max(first[0]) >= 16
    if shuffling == "shuffle_after_epoch":
        assert epochs(0, shuffle_after_epoch_seed=1) != epochs(0, shuffle_after_epoch_seed=2)
