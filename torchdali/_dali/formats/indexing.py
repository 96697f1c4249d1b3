"""Writes index files, in the formats of DALI's tfrecord2idx, rec2idx and wds2idx."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator

from torchdali._dali.formats.records import RecordFiles, refuse_if_compressed
from torchdali._io.formats.record_files import Failure, FileSet, Listing
from torchdali._io.writing import replacing
from torchdali._program.types import RecordFormat

_WORDS = {
    "tfrecord": RecordFormat.TFRECORD,
    ".tar": RecordFormat.WEBDATASET,
    ".rec": RecordFormat.RECORDIO,
}
_SPACE = re.compile(rb"\s")


def format_of(path: str) -> RecordFormat:
    """Tells the format from the file's first record or, if that is damaged, from its name."""
    for format in RecordFormat:
        with contextlib.suppress(Failure):
            FileSet(format, [path]).walk(0, 0, 1)
            return format
    refuse_if_compressed(path)
    for word, format in _WORDS.items():
        if word in os.path.basename(path):
            return format
    raise ValueError(f"{path} does not start as a TFRecord, RecordIO or tar file; give --format")


def write_index(
    path: str, format: RecordFormat, index_path: str, advance: Callable[[int], object]
) -> int:
    """Returns the number of samples. `advance` is told of the bytes that have been passed."""
    runs, count, passed = [], 0, 0
    for listing, end in RecordFiles(format, [path]).walk(0):
        lines = list(_lines(format, listing, count))
        runs.append(b"".join(lines))
        advance(end - passed)
        count, passed = count + len(lines), end
    if format == RecordFormat.WEBDATASET:
        runs.insert(0, b"v1.2 %d\n" % count)
    with replacing(index_path) as file:
        file.writelines(runs)
    return count


def _lines(format: RecordFormat, listing: Listing, first: int) -> Iterator[bytes]:
    extents = listing.extents.tolist()
    if format == RecordFormat.TFRECORD:
        return (b"%d %d\n" % (offset, size) for offset, size in extents)
    if format == RecordFormat.RECORDIO:
        return (b"%d\t%d\n" % (key, offset) for key, (offset, _) in enumerate(extents, first))
    # The format can quote neither white space nor an empty extension, for which the name stands.
    extensions = [_SPACE.sub(b"_", os.fsencode(text)) for text in listing.extensions]
    names = _SPACE.sub(b"_", listing.names).split(b"\0")
    components = (
        (sample, b"%s %d %d %s" % (extensions[extension] or name, offset, size, name))
        for (sample, extension, _), (offset, size), name in zip(
            listing.members.tolist(), extents, names, strict=False
        )
    )
    return (
        b" ".join(text for _, text in group) + b"\n"
        for _, group in itertools.groupby(components, lambda pair: pair[0])
    )
