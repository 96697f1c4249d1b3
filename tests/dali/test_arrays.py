"""readers.numpy, and the windows that are cut from arrays while they are still in their files."""

import io
import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.lib import format as npy
from support.oracles.pipelines import assert_close, feed, run_graph

from torchdali._dali.data import stored

TYPES = ["?", "u1", "i1", *(order + kind for order in "<>" for kind in ("u2", "i2", "f2"))]
TYPES += [order + kind + size for order in "<>" for kind in "uif" for size in "48"]


def read(count, package="torchdali", steps=1, **arguments):
    return run_graph(lambda dali: dali.fn.readers.numpy(**arguments), count, package, steps)


def save(folder, arrays):
    for number, array in enumerate(arrays):
        np.save(folder / f"{number}.npy", array)


def numbers(*shape, dtype="f4"):
    return np.random.default_rng(shape).integers(0, 2 if dtype == "?" else 120, shape).astype(dtype)


def assert_same(samples, arrays):
    assert len(samples) == len(arrays)
    for sample, array in zip(samples, arrays, strict=True):
        np.testing.assert_array_equal(sample, array.astype(array.dtype.name), strict=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_order_and_version(dtype, tmp_path, anywhere):
    arrays = [numbers(2, 3 + k, 4, dtype=dtype).copy("CF"[k % 2]) for k in range(6)]
    for number, array in enumerate(arrays):
        with open(tmp_path / f"{number}.npy", "wb") as file:
            npy.write_array(file, array, (1 + number // 2, 0))
    assert_same(read(6, file_root=tmp_path, device=anywhere)[0][0][1], arrays)
    region = {"roi_start": [1, 1], "roi_end": [3, 3], "roi_axes": [-1, 1]}
    samples = read(6, file_root=tmp_path, device=anywhere, **region)[0][0][1]
    assert_same(samples, [array[:, 1:3, 1:3] for array in arrays])
    samples = read(6, file_root=tmp_path, device=anywhere, roi_start=[1], roi_axes=[-1])[0][0][1]
    assert_same(samples, [array[..., 1:] for array in arrays])


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1, 1), (2, 1) * 5, (1,) * 30])
def test_unusual_shapes_and_long_headers(shape, tmp_path, where):
    array = numbers(*shape)
    np.save(tmp_path / "0.npy", array)
    header = f"{{'shape': {shape}, 'fortran_order': True, 'descr': '>f4'}}{' ' * 700}\n"
    (tmp_path / "1.npy").write_bytes(with_header(header) + array.astype(">f4").tobytes("F"))
    assert_same(read(2, file_root=tmp_path, device=where)[0][0][1], [array, array])


@pytest.mark.parametrize(
    ("shape", "start", "size"),
    [
        ((1_300_003,), (5,), (1_299_990,)),
        ((3, 70, 90, 77), (0, 3, 5, 7), (3, 66, 70, 64)),
        ((3, 70, 90, 77), (-1, 60, -9, 70), (4, 66, 70, 64)),
        ((400_000, 3), (0, 1), (400_000, 1)),
        ((9, 150_000), (1, 10), (7, 140_000)),
        ((9, 150_000), (1, 10), (7, 2)),
    ],
)
def test_regions_that_threads_share(shape, start, size, tmp_path, where):
    array = np.arange(np.prod(shape), dtype="i4").reshape(shape)
    save(tmp_path, [array, array.astype(">i4"), np.asfortranarray(array)])
    expected = np.full(size, 7, "i4")
    inner = array[tuple(slice(max(a, 0), a + n) for a, n in zip(start, size, strict=True))]
    corner = np.maximum(np.negative(start), 0)
    expected[tuple(map(slice, corner, corner + inner.shape))] = inner
    padding = {"out_of_bounds_policy": "pad", "axes": range(len(shape)), "fill_values": 7}

    def graph(dali):
        nodes = [dali.fn.readers.numpy(file_root=tmp_path, device=where), feed(dali, [array] * 3)]
        return dali.fn.slice(nodes, start=start, shape=size, **padding)

    for _, samples in run_graph(graph, 3)[0]:
        assert_same(samples, [expected] * 3)


def test_large_blocks_in_memory_are_flipped_and_padded_by_several_threads():
    arrays = [numbers(40, 300, 300, dtype="u1"), numbers(40, 2, 3, dtype="u1")]

    def graph(dali):
        data, fills = feed(dali, arrays, "CHW"), list(range(40))
        wider = {"start": [-1], "rel_end": [1.0], "axes": [2], "out_of_bounds_policy": "pad"}
        return dali.fn.flip(data, vertical=1), dali.fn.slice(data, fill_values=fills, **wider)

    (_, flipped), (_, padded) = run_graph(graph, 2)[0]
    assert_same(flipped, [array[:, ::-1, ::-1] for array in arrays])
    assert_same([sample[..., 1:] for sample in padded], arrays)
    assert all((np.arange(40) == sample[..., 0].T).all() for sample in padded)


@pytest.mark.parametrize(
    "call",
    [
        "read(rel_roi_start=[0.3, 0.1, 0.4], rel_roi_end=[0.9, 1, 0.8])",
        "read(rel_roi_start=[0.7, 0.1], rel_roi_shape=[0.2, 0.7], roi_axes=[0, 1])",
        "read(rel_roi_start=[0.1], rel_roi_shape=[0.6], roi_axes=[0])",
        "read(rel_roi_shape=[0.7], roi_axes=[0]), read(rel_roi_start=[0.7], roi_axes=[0])",
        "read(roi_start=[1], rel_roi_shape=[0.4], roi_axes=[2])",
        "read(rel_roi_start=[0.4, 0.2], roi_shape=[2, 3], roi_axes=[1, 0])",
        "read(roi_start=[-1, 2, 20], roi_end=[3, 30, 22], out_of_bounds_policy='trim_to_shape')",
        "read(roi_start=[-1, 2, 5], roi_shape=[9] * 3, out_of_bounds_policy='pad', fill_value=1.6)",
        "read(roi_start=[50] * 3, roi_shape=[2] * 3, out_of_bounds_policy='pad', fill_value=-3)",
        "read(roi_start=feed(dali, [[0, 1, 2], [2, 1, 0]], dtype='i4'), roi_shape=[2, 3, 4])",
        "read(roi_start=[], roi_shape=[]), read(roi_axes=[0])",
        "fn.crop(fn.reshape(read(), layout='CHW'), crop=[3, 4], crop_pos_x=0.9)",
        "fn.crop(read(), crop=[9, 9], out_of_bounds_policy='pad', dtype=types.FLOAT)",
        "fn.slice(fn.pad(read(), fill_value=4), start=[3, 2], shape=[4, 5], axes=[1, 2])",
        "fn.pad(fn.slice(read(), start=[1, 2], shape=[2, 3], axes=[1, 2]), shape=[7, 7, 7])",
        "fn.pad(fn.pad(read(), fill_value=4), shape=[12, 12, 12], fill_value=4)",
        "fn.pad(fn.pad(read(), fill_value=4), shape=[12, 12, 12], fill_value=5)",
        "fn.pad(read(), fill_value=feed(dali, [1, 2], dtype='f4'))",
        "fn.slice(read(), start=[-2], shape=[12], axes=[1], out_of_bounds_policy='reflect_101')",
        "read()[1:, 2], read()[:, ::-2], read()[1:3, :, 2:], read()[1, 2, 3], read().shape()",
        "fn.reshape(read(), shape=[-1])[3:9], fn.transpose(read(), perm=[2, 0, 1])",
    ],
)
def test_windows_against_dali(call, tmp_path, anywhere):
    save(tmp_path, [numbers(5, 6, 7, dtype="i2"), np.asfortranarray(numbers(6, 8, 6, dtype="i2"))])

    def run(package, device):
        def graph(dali):
            def read(**region):
                return dali.fn.readers.numpy(file_root=str(tmp_path), device=device, **region)

            return eval(call, {**vars(dali), "dali": dali, "read": read, "feed": feed})

        return run_graph(graph, 2, package)[0]

    assert_close(run("torchdali", anywhere), run("nvidia.dali", "cpu"))


def test_only_what_a_later_slice_keeps_is_read(tmp_path, monkeypatch, anywhere):
    save(tmp_path, [numbers(2, 9, 9, 9)])
    boxes, read_boxes = [], stored.read_boxes
    monkeypatch.setattr(stored, "read_boxes", lambda *a: (boxes.append(a[2]), read_boxes(*a)))

    def graph(dali):
        data = dali.fn.reshape(dali.fn.readers.numpy(file_root=tmp_path), layout="CDHW")
        data = dali.fn.pad(data.gpu() if anywhere == "gpu" else data, shape=[2, 12, 12, 12])
        return dali.fn.slice(data, start=[1, 7], shape=[2, 4], axis_names="DW"), data.shape()

    run_graph(graph, 1)
    assert {str(box.tolist()) for box in boxes} == {"[[2, 2, 9, 2]]"}


def test_listing_against_dali(tmp_path):
    (tmp_path / "sub" / "deep").mkdir(parents=True)
    for number, name in enumerate(["z", "B", "sub/a", "sub/deep/b", "sub/z"]):
        np.save(tmp_path / f"{name}.npy", np.full(2, number))
    (tmp_path / "list.txt").write_text("sub/deep/b.npy\nz.npy\n")
    root, listing = str(tmp_path), str(tmp_path / "list.txt")
    for arguments in (
        {"file_root": root},
        {"file_root": root, "file_filter": "z*", "cache_header_information": True},
        {"file_root": root, "files": ["sub/a.npy", "B.npy"], "num_shards": 2, "shard_id": 1},
        {"file_list": listing, "pad_last_batch": True},
        {"files": [f"{root}/z.npy"], "dont_use_mmap": True, "read_ahead": True, "seed": -1},
    ):
        assert_close(read(5, **arguments)[0], read(5, "nvidia.dali", **arguments)[0])


def with_header(text):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode()


def declaring(shape):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n") + b"0" * 8


def saved(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


BAD_FILES = {
    "empty": (b"", "is not a .npy file .* offset 0"),
    "text": (b"no array at all", "is not a .npy file .* offset 0"),
    "version": (b"\x93NUMPY\x04\x00" + bytes(99), "is not a .npy file of version 1 to 3"),
    "cut_length": (saved(np.zeros(9))[:9], "ends at offset 9, before its header"),
    "cut_header": (saved(np.zeros(9))[:60], "ends at offset 60, before its header"),
    "cut_data": (saved(np.zeros(9))[:-1], "ends at offset 199, before its array"),
    "long_header": (
        b"\x93NUMPY\x02\x00\xff\xff\0\0" + bytes(70_000),
        "declares a header .* offset 8",
    ),
    "garbled": (with_header("{'descr': [[[\n"), "is not a valid .npy file.* offset 10"),
    "objects": (saved(np.array([{}])), "holds object"),
    "complex": (saved(np.zeros(2, "c8")), "holds complex64"),
    "strings": (saved(np.array(["a"])), "holds <U1"),
    "records": (saved(np.zeros(2, "i4,f4")), r"holds \[\("),
    "huge": (declaring((2**20, 2**20)), r"ends at offset \d+, before its array"),
    "wraps": (declaring((2**32, 2**32)), "declares the impossible shape .* offset 10"),
    "huge_and_empty": (declaring((2**70, 0)), "declares the impossible shape"),
    "negative": (declaring((-1, -2)), "declares the impossible shape"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named(name, tmp_path):
    content, message = BAD_FILES[name]
    (path := tmp_path / f"{name}.npy").write_bytes(content)
    with pytest.raises(ValueError, match=f"{re.escape(str(path))} {message}"):
        read(1, files=[path])


def test_other_mistakes(tmp_path):
    save(tmp_path, [numbers(3), numbers(3, dtype="u1"), numbers(3, 1)])
    os.mkfifo(tmp_path / "pipe")
    for error, message, arguments in (
        (FileNotFoundError, "gone.npy", {"files": ["gone.npy"]}),
        (ValueError, "pipe is not a .npy file", {"files": ["pipe"]}),
        (ValueError, "files lists no files", {"files": []}),
        (TypeError, "0.npy holds 1-D torch.float32, and .*1.npy holds 1-D torch.uint8", {}),
        (TypeError, "2.npy holds 2-D", {"files": ["0.npy", "2.npy"]}),
        (ValueError, "outside .*0.npy", {"files": ["0.npy"], "roi_end": [4]}),
    ):
        with pytest.raises(error, match=message):
            read(2, file_root=tmp_path, **arguments)


def replace(path):
    np.save(path.with_name("new.npy"), numbers(30, 20))
    path.with_name("new.npy").replace(path)


@pytest.mark.parametrize("change", [lambda path: os.truncate(path, 200), replace, Path.unlink])
def test_a_file_that_changes_after_its_header_was_read(change, tmp_path, monkeypatch):
    save(tmp_path, [numbers(20, 30)])
    changes, read_boxes = [change], stored.read_boxes

    def read_late(*arguments):
        if changes:
            changes.pop()(tmp_path / "0.npy")
        read_boxes(*arguments)

    monkeypatch.setattr(stored, "read_boxes", read_late)
    with pytest.raises(OSError, match=r"0\.npy changed.* offset 128"):
        read(1, file_root=tmp_path)


def test_a_rewritten_file_is_read_afresh(tmp_path):
    for array in (numbers(4, 6), numbers(4, 6) + 1, numbers(6, 4), numbers(2, dtype="u1")):
        save(tmp_path, [array])
        os.utime(tmp_path / "0.npy", (0, 0))
        assert_same(read(1, file_root=tmp_path, cache_header_information=True)[0][0][1], [array])


def test_an_npz_of_one_array_reads_like_an_npy(tmp_path, anywhere):
    arrays = [numbers(4, 3 + k, dtype="><"[k % 2] + "i2").copy("CF"[k % 2]) for k in range(3)]
    np.savez(tmp_path / "0.npz", arrays[0])
    np.savez_compressed(tmp_path / "1.npz", image=arrays[1])
    np.save(tmp_path / "2.npy", arrays[2])
    arguments = {"file_root": tmp_path, "file_filter": "*.np?", "device": anywhere}
    assert_same(read(3, **arguments)[0][0][1], arrays)
    assert_same(read(3, roi_start=[1, 2], **arguments)[0][0][1], [own[1:, 2:] for own in arrays])
    np.savez(tmp_path / "0.npz", x=arrays[0], y=arrays[0])
    with pytest.raises(ValueError, match=r"0\.npz holds the arrays \['x', 'y'\]"):
        read(3, **arguments)
