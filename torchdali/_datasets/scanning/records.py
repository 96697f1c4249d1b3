"""TFRecord files of tf.train.Example, and MXNet's RecordIO files."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._datasets import cells
from torchdali._datasets.cells import Cells
from torchdali._datasets.fields import FieldKind, as_npy, kind_of_bytes
from torchdali._datasets.scanning.scan import DEFAULT_IMAGE, Scan
from torchdali._io.formats.record_files import Failure, FileSet, ListType
from torchdali._io.formats.walking import RecordFile, Run
from torchdali._program.types import Framing, RecordFormat

_USUAL_IMAGES = "image/encoded", "image"
_RECORDIO_FIELDS = "cls", "label"
# An entry of an Example's map: its key's tag and length, the key, and its value's tag.
_FEATURE_NAME = re.compile(rb"\n([\x01-\x7f])(?=([\w/.: -]+)\x12)")
_Numbers = NDArray[np.int64]


class _Parsed(NamedTuple):
    """Sound records in a row."""

    extents: _Numbers  # In the file.
    memory: NDArray[np.uint8]
    start: int  # Of the memory in the file.
    fields: _Numbers  # A RecordField for each output and record.
    numbers: Sequence[torch.Tensor]

    def lists(self, output: int) -> list[NDArray[np.generic]]:
        """Each record's integers or floats."""
        _, _, types, counts = self.fields[output].T
        is_integer = types == ListType.INT64
        ends = (counts * np.where(is_integer, 8, 4 * (types == ListType.FLOAT32))).cumsum()
        parts = np.split(self.numbers[output].numpy(), ends[:-1])
        return [
            np.frombuffer(part.tobytes(), np.int64 if integer else np.float32)
            for part, integer in zip(parts, is_integer.tolist(), strict=True)
        ]


def scan_tfrecord(file: RecordFile, scan: Scan) -> Cells:
    image, fields = scan.columns
    wanted = [name.split(";") for name in (image, *fields)]
    wanted[0] += _USUAL_IMAGES if image == DEFAULT_IMAGE else ()
    features = list(dict.fromkeys(name for names in wanted for name in names))
    images, *others = ([features.index(name) for name in names] for names in wanted)
    left_out, contents = [], "it has no sound record"
    for parsed in _parse(file, scan, features):
        if contents.startswith("it has no"):
            contents = _describe_features(parsed)
        chosen = np.full(len(parsed.extents), -1)
        for output in reversed(images):
            _, _, types, counts = parsed.fields[output].T
            chosen[(types == ListType.STRING) & (counts > 0)] = output
        offsets, lengths, _, _ = parsed.fields[chosen, np.arange(len(chosen))].T
        places, sizes = parsed.extents.T
        starts = (offsets + parsed.start - places) * (lengths > 0)
        columns = [cells.located(FieldKind.BYTES, Framing.TFRECORD, places, sizes, starts, lengths)]
        for name, outputs in zip(fields, others, strict=True):
            columns.append(np.tile(scan.lacking(name), (len(chosen), 1)))
            for output in reversed(outputs):
                _fill(columns[-1], parsed, output, features[output], scan)
        scan.add([column[chosen >= 0] for column in columns])
        left_out += parsed.extents[chosen < 0, 0].tolist()
    return _finish(scan, left_out, contents)


def scan_recordio(file: RecordFile, scan: Scan) -> Cells:
    contents = "RecordIO has the fields 'cls', a record's first label, and 'label', all of them"
    if unknown := set(scan.columns.fields) - set(_RECORDIO_FIELDS):
        raise ValueError(f"{scan.name} has no field {min(unknown)!r}; {contents}")
    left_out = []
    for parsed in _parse(file, scan, ()):
        (places, sizes), lengths = parsed.extents.T, parsed.fields[0, :, 1]
        columns = [cells.located(FieldKind.BYTES, Framing.RECORDIO, places, sizes, 0, lengths)]
        for name in scan.columns.fields:
            if name == "label":
                columns.append(np.empty_like(columns[0]))
                _fill(columns[-1], parsed, 1, name, scan)
                continue
            counts = parsed.fields[1, :, 3]
            labels = parsed.numbers[1].numpy().view(np.float32)[counts.cumsum() - counts]
            is_whole = (labels == np.round(labels)) & (abs(labels) < 2**62)
            columns.append(cells.numbers(FieldKind.INT, np.where(is_whole, labels, 0)))
            columns[-1][~is_whole] = scan.flawed("the sample's first label is not an integer")
        scan.add([column[lengths > 0] for column in columns])
        left_out += parsed.extents[lengths == 0, 0].tolist()
    return _finish(scan, left_out, contents)


def _finish(scan: Scan, left_out: list[int], contents: str) -> Cells:
    rows = scan.finish(contents)
    if left_out and (rows[:, 0, cells.KIND] == FieldKind.FLAWED).all():
        raise ValueError(
            f"no record of {scan.name} has an image {scan.columns.image!r}; {contents}"
        )
    if left_out:
        scan.leave_out(len(left_out), f"at offset {left_out[0]}")
    return rows


def _fill(column: Cells, parsed: _Parsed, output: int, name: str, scan: Scan) -> None:
    """Sets the cells of the records that have this output."""
    offsets, lengths, types, counts = parsed.fields[output].T
    if (rows := (types == ListType.STRING) & (counts == 1)).any():
        if (kind := kind_of_bytes(name)) == FieldKind.INT:
            extents = zip(offsets[rows].tolist(), lengths[rows].tolist(), strict=True)
            texts = [parsed.memory[offset:][:length].tobytes() for offset, length in extents]
            column[rows] = scan.integers(name, texts)
        else:  # The checksum is verified with the image, which is in the same record.
            place = offsets[rows] + parsed.start, lengths[rows], 0, lengths[rows]
            column[rows] = cells.located(kind, Framing.BARE, *place)
    if (rows := (types == ListType.STRING) & (counts > 1)).any():
        column[rows] = scan.flawed(f"the sample's {name!r} has several strings, not one")
    lists = parsed.lists(output)
    for list_type, kind in (ListType.INT64, FieldKind.INT), (ListType.FLOAT32, FieldKind.FLOAT):
        if len(rows := np.flatnonzero((types == list_type) & (counts == 1))):
            column[rows] = cells.numbers(kind, [lists[row][0] for row in rows])
        if len(rows := np.flatnonzero((types == list_type) & (counts != 1))):
            column[rows] = scan.copied(FieldKind.NPY, [as_npy(lists[row]) for row in rows])


def _parse(file: RecordFile, scan: Scan, features: Sequence[str]) -> Iterator[_Parsed]:
    """It adds the damaged records to the scan itself, each in its turn."""
    parser = FileSet(file.format, [], features)
    for run in file.read_through():
        waiting = [run.listing.extents]
        while waiting:
            if not len(extents := waiting.pop()):
                continue
            try:
                yield _parse_all(parser, file.format, run, extents)
            except Failure as failure:
                if len(extents) > 1:
                    waiting += reversed(np.split(extents, [failure.place, failure.place + 1]))
                else:
                    scan.add([scan.flawed(str(failure))[None]] * (1 + len(scan.columns.fields)))
        scan.advance(run.end / max(file.size, 1))


def _parse_all(parser: FileSet, format: RecordFormat, run: Run, extents: _Numbers) -> _Parsed:
    assert run.window is not None
    start, end = int(extents[0, 0]), int(extents[-1].sum())
    memory = run.window[start - run.start : end - run.start]
    if format == RecordFormat.RECORDIO:  # Its parts are joined in place.
        memory = memory.copy()
    within = (extents - np.array([start, 0]))[:, None]
    reading = parser.prepare_parsing(None, torch.from_numpy(memory), within)
    reading.run()
    _, fields, numbers = reading.loaded()
    return _Parsed(extents, memory, start, fields, numbers)


def _describe_features(parsed: _Parsed) -> str:
    record = parsed.memory[: parsed.extents[0, 1]].tobytes()
    names = {
        name.decode() for size, name in _FEATURE_NAME.findall(record) if ord(size) == len(name)
    }
    return f"its first record has the features {', '.join(map(repr, sorted(names)))}"
