"""MXNet's RecordIO files."""

import os
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

_MAGIC = 0xCED7230A
_FRAME = struct.Struct("<II")  # The magic number; then three bits of part and 29 of length.
_IMAGE_HEADER = struct.Struct("<IfQQ")  # The number of labels that follow, or else the one label.
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)


def list_records(paths: Sequence[str], index_paths: Sequence[str] | None) -> Any:
    """Each record's file number, offset and size. One index may span all files, end to end."""
    sizes = np.array([os.path.getsize(path) for path in paths], np.int64)
    bases = sizes.cumsum() - sizes
    if not index_paths:
        starts = [base + _scan(path) for base, path in zip(bases, paths, strict=True)]
    elif len(index_paths) == len(paths):
        starts = [
            base + _read_index(*pair) for base, *pair in zip(bases, index_paths, sizes, strict=True)
        ]
    elif len(index_paths) == 1:
        starts = [_read_index(index_paths[0], sizes.sum())]
    else:
        raise ValueError(f"there are {len(index_paths)} indexes for {len(paths)} files")
    offsets = np.sort(np.concatenate(starts))
    files = bases.searchsorted(offsets, side="right") - 1
    ends = np.minimum(np.append(offsets[1:], sizes.sum()), (bases + sizes)[files])
    return np.stack([files, offsets - bases[files], ends - offsets], 1)


def _read_index(path: str, size: Any) -> Any:
    offsets = []
    with open(path, "rb") as file:
        for number, line in enumerate(file, 1):
            if not (fields := line.split()):
                continue
            if len(fields) != 2 or not fields[1].isdigit():
                raise ValueError(
                    f"{path}, line {number}: expected a key and an offset, got {line[:99]!r}"
                )
            if (offset := int(fields[1])) >= size:
                raise ValueError(
                    f"{path}, line {number}: offset {offset} is beyond the {size} bytes of data"
                )
            offsets.append(offset)
    return np.array(offsets, np.int64)


def _frame(content: Any, at: int, name: str) -> tuple[int, int]:
    if at + _FRAME.size > len(content) or (fields := _FRAME.unpack_from(content, at))[0] != _MAGIC:
        raise ValueError(
            f"{name}: no record starts here; the file is damaged, or the index is wrong"
        )
    return fields[1] >> 29, fields[1] & (2**29 - 1)


def _scan(path: str) -> Any:
    offsets, at = [], 0
    with open(path, "rb", buffering=0) as file:
        while head := os.pread(file.fileno(), _FRAME.size, at):
            part, length = _frame(head, 0, f"{path} at offset {at}")
            offsets += [at] * (part in (_WHOLE, _FIRST))
            at += _FRAME.size + length + -length % 4
    return np.array(offsets, np.int64)


def parse_record(content: Any, name: str) -> tuple[Any, Any]:
    """The payload's bytes, and the labels."""
    pieces: list[Any] = []
    at, part = 0, _FIRST
    while part not in (_WHOLE, _LAST):
        part, length = _frame(content, at, name)
        if (at := at + _FRAME.size) + length > len(content):
            raise ValueError(f"{name}: the record is cut off")
        # A writer splits a record wherever the magic number occurs in it, and leaves that out.
        pieces += [np.array([_MAGIC], "<u4").view(np.uint8)] * bool(pieces) + [
            content[at : at + length]
        ]
        at += length + -length % 4
    body: Any = np.concatenate(pieces) if len(pieces) > 1 else pieces[0]
    count, label = (
        _IMAGE_HEADER.unpack_from(body)[:2] if len(body) >= _IMAGE_HEADER.size else (0, 0)
    )
    if (start := _IMAGE_HEADER.size + 4 * count) > len(body):
        raise ValueError(f"{name}: the record is too short for its labels")
    labels = (
        body[_IMAGE_HEADER.size : start].copy().view("<f4")
        if count
        else np.array([label], np.float32)
    )
    return body[start:], labels
