"""Files that declare far more than they hold, or than a limit allows.

As a program, this tries them all under a memory cap, and prints each error and its CPU time.
"""

import io
import json
import os
import resource
import struct
import sys
import tarfile
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.cases.parsers import PARSERS, built
from support.writers.images import encode
from support.writers.jpeg_writer import write_jpeg
from support.writers.records import masked_crc32c
from torchdali import Pipeline, decode_images, fn

MEMORY_CAP = 512 << 20  # Beyond what the process has before the first file.


def jpeg(side):
    file = write_jpeg(16, 16)
    at = file.index(b"\xff\xc0") + 5
    return file[:at] + struct.pack(">HH", side, side) + file[at + 4 :]


def png(side):
    file = encode(Image.new("RGB", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]


def tfrecord(length):
    return struct.pack("<Q", length) + masked_crc32c(struct.pack("<Q", length)) + bytes(64)


def recordio(length, labels):
    return struct.pack("<III", 0xCED7230A, length, labels) + bytes(20)


def tar(size, kind=tarfile.REGTYPE, held=0):
    member = tarfile.TarInfo("a.image")
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT) + bytes(held + 1024)


def npy(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return file.getvalue() + bytes(64)


def sound(format, frames, rate=8000):
    file = io.BytesIO()
    pytest.importorskip("soundfile").write(file, np.zeros(frames, np.int16), rate, format=format)
    return file.getvalue()


def flac(frames):
    file = sound("FLAC", 100)
    return file[:22] + frames.to_bytes(4, "big") + file[26:]


def coco(height, width, segmentation):
    annotation = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1]}
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "height": height, "width": width}],
        "categories": [{"id": 1}],
        "annotations": [annotation | {"segmentation": segmentation}],
    }
    return json.dumps(content).encode()


def stored_operator(name, inputs=(), scope=None, **arguments):
    common = {"device": "cpu", "name": None, "seed": None, "branches": []}
    return common | {"operator": name, "inputs": inputs, "arguments": arguments, "scope": scope}


def stored_pipeline(*operators, output=0, **settings):
    content = {
        "format": "torchdali.Pipeline",
        "version": 1,
        "settings": {"batch_size": 1} | settings,
        "operators": [stored_operator("ones"), *operators],
        "outputs": [[output, 0]],
        "sinks": [],
    }
    return json.dumps(content).encode()


def chain(length):
    copies = (stored_operator("copy", [[place, 0]]) for place in range(length - 1))
    return stored_pipeline(*copies, output=length - 1)


def branches(count, nested):
    parents = [None, *(range(count - 1) if nested else [None] * (count - 1))]
    scopes = [{"parent": parent, "if": [0, 0], "is": True} for parent in parents]
    return stored_pipeline(*(stored_operator("ones", scope=scope) for scope in scopes))


def _decode(path):
    decode_images([path], "cpu")


def _decode_in_pipeline(path):
    built(fn.decoders.image(fn.readers.file(files=[str(path)])[0])).run()


def _resample(path):
    built(*fn.decoders.audio(fn.readers.file(files=[str(path)])[0], sample_rate=48000)).run()


def _deserialize(path):
    Pipeline.deserialize(filename=path).run()


_ARRAY = {"type": 0, "shape": [2**20, 2**20], "bytes": "AA=="}
# How to make the file, what uses it, and the error.
CASES = {
    "JPEG pixels": (lambda: jpeg(65500), _decode, "DecompressionBombError"),
    "PNG pixels": (lambda: png(2**20), _decode, "DecompressionBombError"),
    "JPEG in a pipeline": (lambda: jpeg(65500), _decode_in_pipeline, "DecompressionBombError"),
    "PNG in a pipeline": (lambda: png(2**20), _decode_in_pipeline, "DecompressionBombError"),
    "TFRecord length": (lambda: tfrecord(2**40), "tfrecord", "offset 0: the file is cut off"),
    "TFRecord length that wraps": (lambda: tfrecord(2**64 - 8), "tfrecord", "impossible"),
    "RecordIO length": (lambda: recordio(2**29 - 1, 0), "mxnet", "offset 0: the file is cut off"),
    "RecordIO labels": (lambda: recordio(24, 2**32 - 1), "mxnet", "too short for its labels"),
    "tar member": (lambda: tar(2**50), "webdataset", "offset 0: the file is cut off"),
    "tar name": (lambda: tar(17 << 20, b"L", 17 << 20), "webdataset", "header is too large"),
    "TFRecord index": (lambda: b"0 %d" % 2**50, "tfrecord index", "cut off"),
    "RecordIO index": (lambda: b"0 %d" % 2**50, "mxnet index", "cut off"),
    "tar index": (lambda: b"v1.1 1\nimage 512 %d" % 2**50, "webdataset index", "cut off"),
    "tar index's count": (lambda: b"v1.1 %d" % 2**50, "webdataset index", "announces"),
    "array shape": (lambda: npy((2**20, 2**20)), "npy", "before its array"),
    "array shape that wraps": (lambda: npy((2**32, 2**32)), "npy", "impossible shape"),
    "array header": (lambda: b"\x93NUMPY\2\0\xff\xff\xff\xff", "npy", "input.*header"),
    "FLAC length": (lambda: flac(2**30 - 1), "wav", "cannot decode"),
    "FLAC length past the limit": (lambda: flac(2**30), "wav", r"input.*fewer than 2\^30"),
    "WAV rate": (lambda: sound("WAV", 50_000, rate=1), _resample, r"fewer than 2\^30"),
    "mask size": (lambda: coco(40_000, 40_000, []), "coco masks", "1 to 178956970 pixels"),
    "mask runs that wrap": (
        lambda: coco(2, 2, {"size": [2, 2], "counts": [2**62] * 4 + [4]}),
        "coco masks",
        "do not add up",
    ),
    "mask outlines": (
        lambda: coco(2, 60_000, [[0, 0, 60_000, 1] * 500]),
        "coco masks",
        "a.jpg: its outlines cross",
    ),
    "COCO depth": (lambda: b"[" * 10**6, "coco masks", "ValueError.*input.*while decoding a JSON"),
    "operators": (lambda: chain(50_001), _deserialize, "operators is 50001.*limit.* 50000"),
    "branches": (lambda: branches(4097, False), _deserialize, "branches is 4097.*limit.* 4096"),
    "nesting": (lambda: branches(257, True), _deserialize, "branches is 257.*limit.* 256"),
    "JSON depth": (lambda: b"[" * 10**6, _deserialize, "not a whole"),
    "batch size": (lambda: stored_pipeline(batch_size=2**20 + 1), _deserialize, "limit.* 1048576"),
    "threads": (lambda: stored_pipeline(num_threads=4097), _deserialize, "limit.* 4096"),
    "prefetch": (
        lambda: stored_pipeline(prefetch_queue_depth={"cpu_size": 1025, "gpu_size": 1}),
        _deserialize,
        "limit.* 1024",
    ),
    "workers": (lambda: stored_pipeline(py_num_workers=10**6), _deserialize, "damaged"),
    "outputs": (
        lambda: stored_pipeline(stored_operator("external_source", source=[1], num_outputs=2**40)),
        _deserialize,
        "calls Python",
    ),
    "constant": (
        lambda: stored_pipeline(stored_operator("_array", value=_ARRAY)),
        _deserialize,
        "damaged.*reshape",
    ),
}


def main(folder):
    # Each thread's stack counts towards the cap, and by default there is one for each core.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for name in "tfrecord index", "mxnet index", "webdataset index", "coco masks":
        PARSERS[name].seeds(folder)  # Writes the files that these refer to.
    held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (held + MEMORY_CAP,) * 2)
    path, outcomes = folder / "input", {}
    for name, (make, use, _) in CASES.items():
        path.write_bytes(make())
        start, outcome = time.process_time(), "no error"
        try:
            (PARSERS[use].use if isinstance(use, str) else use)(path)
        except Exception as error:
            outcome = f"{type(error).__name__}: {error}"
        outcomes[name] = outcome, round(time.process_time() - start, 3)
    print(json.dumps(outcomes, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
