"""ImageNet-style training from TFRecord, WebDataset and RecordIO files, on torchdali and DALI."""

import argparse
import dataclasses
import functools
import importlib
import io
import itertools
import json
import struct
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pipelines import define, our_choices

from torchdali._bench.contenders import DALI, Contender, dali_is_installed
from torchdali._bench.isolation import in_new_process
from torchdali._bench.measure import format_table, measure_at_best
from torchdali._bench.workload import STD, Workload, find_images
from torchdali._engine.records import crc32c
from torchdali._readers.indexing import format_of, write_index


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def nested(content: bytes, *numbers: int) -> bytes:
    """Within protobuf fields, from the innermost."""
    for number in numbers:
        content = varint(number << 3 | 2) + varint(len(content)) + content
    return content


def checksummed(data: bytes) -> bytes:
    crc = crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def tfrecord_of(photos: list[bytes]) -> bytes:
    records = []
    for label, photo in enumerate(photos):
        image = nested(b"image/encoded", 1) + nested(photo, 1, 1, 2)
        number = nested(b"image/class/label", 1) + nested(varint(label), 1, 3, 2)
        example = nested(nested(image, 1) + nested(number, 1), 1)
        records += checksummed(struct.pack("<Q", len(example))), checksummed(example)
    return b"".join(records)


def webdataset_of(photos: list[bytes]) -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for label, photo in enumerate(photos):
            for extension, content in ("jpg", photo), ("cls", struct.pack("<i", label)):
                member = tarfile.TarInfo(f"{label:06}.{extension}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def recordio_of(photos: list[bytes]) -> bytes:
    bodies = (struct.pack("<IfQQ", 0, k, k, 0) + photo for k, photo in enumerate(photos))
    return b"".join(struct.pack("<II", 0xCED7230A, len(b)) + b + bytes(-len(b) % 4) for b in bodies)


WRITERS = {"tfrecord": tfrecord_of, "webdataset": webdataset_of, "recordio": recordio_of}


def write_files(format: str, photos: list[bytes], copies: int, folder: Path) -> None:
    """A file for each copy. RecordIO has one for all, as im2rec writes and DALI's index needs."""
    content = WRITERS[format](photos)
    for copy in range(copies):
        with open(folder / f"{0 if format == 'recordio' else copy:04}.data", "ab") as file:
            file.write(content)
    for path in map(str, folder.glob("*.data")):
        write_index(path, format_of(path), f"{path}.idx", lambda _: None)


def read(format: str, folder: Path, dali: Any, **settings: Any) -> Any:
    paths = sorted(map(str, folder.glob("*.data")))
    indexes, readers = [f"{path}.idx" for path in paths], dali.fn.readers
    if format == "recordio":
        return readers.mxnet(path=paths, index_path=indexes, **settings)
    if format == "webdataset":
        outputs = {"ext": ["jpg", "cls"], "dtypes": [dali.types.UINT8, dali.types.INT32]}
        return readers.webdataset(paths=paths, index_paths=indexes, **outputs, **settings)
    tfrecord = importlib.import_module(f"{dali.__name__}.tfrecord")
    features = {
        "image/encoded": tfrecord.FixedLenFeature((), tfrecord.string, ""),
        "image/class/label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
    }
    record = readers.tfrecord(path=paths, index_path=indexes, features=features, **settings)
    return [record[name] for name in features]


def batches(
    package: str,
    format: str,
    workload: Workload,
    num_threads: int,
    dont_use_mmap: int = 0,
    **decoding: Any,
) -> Iterator[Any]:
    settings = {"random_shuffle": True, "dont_use_mmap": bool(dont_use_mmap)}
    reader = functools.partial(read, format, workload.folder, **settings)
    graph = define(package, "training", workload.device == "cuda", reader, **decoding)
    pipeline = graph(batch_size=workload.batch_size, num_threads=num_threads)
    pipeline.build()
    return (pipeline.run() for _ in itertools.count())


def check_outputs(format: str, folder: Path, photos: Path, on_gpu: bool) -> str:
    """With the validation graph, which has no random steps."""
    files = find_images(photos)[:64]

    def run(package: str, gpu: bool, reader: Any) -> Any:
        graph = define(package, "validation", gpu, reader)
        return [x.as_cpu().as_array() for x in graph(batch_size=len(files), num_threads=4).run()]

    reader = functools.partial(read, format, folder)
    images, labels = run("torchdali", on_gpu, reader)
    if labels.ravel().tolist() != list(range(len(files))):
        raise RuntimeError(f"the labels are {labels.ravel()}")
    if not np.array_equal(images, run("torchdali", on_gpu, {"files": files})[0]):
        raise RuntimeError("the pixels differ from those of the plain files")
    if not dali_is_installed():
        return "equal to the plain files'; DALI is not installed"
    their_images, their_labels = run("nvidia.dali", False, reader)
    levels = (np.abs(images - their_images) * 255 * np.reshape(STD, (3, 1, 1))).max()
    if levels > 1.01 or not np.array_equal(labels, their_labels):
        raise RuntimeError(f"the labels differ from DALI's, or the pixels by {levels:.2f} levels")
    return f"equal to the plain files', and within {levels:.2f} grey levels of DALI's on the CPU"


def dali_choices(narrowed: dict[str, Any], device: str, cores: int) -> list[dict[str, Any]]:
    usual = [{**x, "dont_use_mmap": flag} for x in DALI.choices(device, cores) for flag in (0, 1)]
    values = [narrowed[name] or sorted({choice[name] for choice in usual}) for name in usual[0]]
    return [dict(zip(usual[0], choice, strict=True)) for choice in itertools.product(*values)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the photos")
    parser.add_argument("--copies", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=5.0)
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--no-peers", action="store_true", help="measure torchdali alone")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    tried = parser.add_argument_group("the values to try for DALI, instead of the usual ones")
    tried.add_argument("--num-threads", type=int, nargs="+")
    tried.add_argument("--hw-decoder-load", type=float, nargs="+")
    tried.add_argument("--dont-use-mmap", type=int, nargs="+", choices=(0, 1))
    options = parser.parse_args()
    device, figures = "cuda" if torch.cuda.device_count() else "cpu", {}
    photos = [Path(file).read_bytes() for file in find_images(options.folder)]
    for format in options.formats:
        ours, theirs = (functools.partial(batches, x, format) for x in ("torchdali", "nvidia.dali"))
        contenders = [Contender("torchdali", ours, our_choices)]
        if dali_is_installed() and not options.no_peers:
            choices = functools.partial(dali_choices, vars(options))
            contenders.append(Contender("DALI", theirs, choices))
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_files(format, photos, options.copies, folder)
            verdict = in_new_process(
                check_outputs, format, folder, options.folder, device == "cuda"
            )
            print(f"\n{format}: the outputs are {verdict}.", flush=True)
            workload = Workload(folder, device=device, seconds=options.seconds)
            results = [measure_at_best(contender, workload) for contender in contenders]
        print(format_table(results), flush=True)
        figures[format] = list(map(dataclasses.asdict, results))
        if options.json:
            options.json.write_text(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
