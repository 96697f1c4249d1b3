"""ResNet-50's training pipeline over record files, with the same source on both packages.

The batch is {batch_size}, and a run lasts {seconds:g} seconds. All readers have index files. DALI
has the best of 8 and 16 threads with a `hw_decoder_load` of 0.75 and 0.9, with and without
`dont_use_mmap`.
"""

import functools
import importlib
import io
import struct
import tarfile
from pathlib import Path
from types import ModuleType

import numpy as np

from benchmarks.contenders import on_both_packages, trying
from benchmarks.graphs import image_graph
from benchmarks.results import Row
from benchmarks.run import ON_PHOTOS, Run
from benchmarks.suites.pipelines import check_against_dali, validation_batch
from torchdali import Pipeline
from torchdali._cli.bench.contenders import DALI, Contender
from torchdali._cli.bench.workload import Workload, find_images
from torchdali._dali.formats.indexing import write_index
from torchdali._io.formats.record_files import crc32c
from torchdali._io.formats.walking import RecordFile
from torchdali._io.stores.objects import stat

SETTINGS = ON_PHOTOS
JOBS = {"tfrecord": "TFRecord", "webdataset": "WebDataset", "recordio": "RecordIO"}
THEIRS = trying(DALI, num_threads=(8, 16), hw_decoder_load=(0.75, 0.9), dont_use_mmap=(False, True))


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


def write_files(folder: Path, format: str, photos: Path, copies: int) -> None:
    """A file for each copy. RecordIO has one for all, as im2rec writes and DALI's index needs."""
    content = WRITERS[format]([Path(file).read_bytes() for file in find_images(photos)])
    for copy in range(copies):
        with open(folder / f"{0 if format == 'recordio' else copy:04}.data", "ab") as file:
            file.write(content)
    for path in map(str, folder.glob("*.data")):
        write_index(RecordFile(stat(path)), f"{path}.idx", lambda _: None)


def read(format: str, folder: Path, dali: ModuleType, **settings: bool) -> list[object]:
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


def make_pipeline(
    format: str,
    package: str,
    workload: Workload,
    num_threads: int,
    dont_use_mmap: bool = False,
    **decoding: float,
) -> Pipeline:
    settings = {"random_shuffle": True, "dont_use_mmap": dont_use_mmap}
    reader = functools.partial(read, format, workload.folder, **settings)
    graph = image_graph(package, "training", workload.device == "cuda", reader, **decoding)
    return graph(batch_size=workload.batch_size, num_threads=num_threads)


def check_against_files(format: str, folder: Path, photos: Path, device: str) -> str:
    files, reader = find_images(photos)[:64], functools.partial(read, format, folder)
    images, labels = validation_batch("torchdali", device, reader, len(files))
    if labels.ravel().tolist() != list(range(len(files))):
        raise RuntimeError(f"the labels are {labels.ravel()}")
    expected = validation_batch("torchdali", device, {"files": files}, len(files))[0]
    if not np.array_equal(images, expected):
        raise RuntimeError("the pixels differ from those of the plain files")
    return "The records give the same pixels as the plain files."


def check_on_both(format: str, folder: Path, device: str) -> str:
    return check_against_dali(device, functools.partial(read, format, folder), 64)


def files_of(run: Run, job: str) -> Path:
    return run.folder(write_files, job, run.photos, run.settings.copies)


@functools.cache
def contenders_of(job: str) -> tuple[list[Contender], list[Contender]]:
    return on_both_packages(functools.partial(make_pipeline, job), theirs=THEIRS)


def prepare(run: Run, job: str) -> None:
    run.check(check_against_files, job, files_of(run, job), run.photos, run.device)
    run.check_with_dali(check_on_both, job, files_of(run, job), run.device)


def measure(run: Run, job: str) -> list[Row]:
    return run.compare(run.workload(files_of(run, job)), *contenders_of(job))
