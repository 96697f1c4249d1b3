"""Labelled images, in each format of shards."""

import functools

import numpy as np

from support.writers.images import encode, picture
from support.writers.records import write_recordio, write_tar, write_tfrecord

# For each format: the suffix of its files, and the name of its integer field.
FORMATS = {
    "tar": (".tar", "cls"),
    "parquet": (".parquet", "label"),
    "snappy parquet": (".parquet", "label"),
    "tfrecord": (".tfrecord", "image/class/label"),
    "recordio": (".rec", "cls"),
}


@functools.cache
def image_file(number):
    """Mostly JPEGs. Some are for the host's decoders, and some for Pillow."""
    image = picture(40 + number % 7 * 5, 36 + number % 5 * 7, number)
    if number % 8 in (5, 6):
        return encode(image, "PNG" if number % 8 == 5 else "TGA")
    return encode(image.convert("L") if number % 8 == 3 else image, progressive=number % 8 == 4)


def write_parquet(path, images, columns=(), **options):
    """As `datasets` lays it out, with pyarrow's own options."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    media = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    values = pa.array([None if data is None else {"bytes": data} for data in images], media)
    pq.write_table(pa.table({"image": values, **dict(columns)}), path, **options)
    return str(path)


def write_shard(format, path, images, labels):
    pairs = list(zip(images, labels, strict=True))
    if format == "tar":
        members = (
            [(f"{row:05}.cls", b"%d" % label), (f"{row:05}.jpg", image)]
            for row, (image, label) in enumerate(pairs)
        )
        return write_tar(path, [member for sample in members for member in sample])
    if format == "tfrecord":
        examples = [
            {"image/encoded": image, "image/class/label": np.array([label])}
            for image, label in pairs
        ]
        return write_tfrecord(path, examples)[0]
    if format == "recordio":
        return write_recordio(path, [(label, image) for image, label in pairs])[0]
    plain = {"compression": "none", "use_dictionary": False} if format == "parquet" else {}
    return write_parquet(path, images, {"label": list(labels)}, row_group_size=5, **plain)


def write_shards(format, folder, counts):
    """Sample n has `image_file(n)` and the label n. Returns the paths."""
    paths, first = [], 0
    for shard, count in enumerate(counts):
        numbers = range(first, first := first + count)
        path = folder / f"part-{shard:02}{FORMATS[format][0]}"
        paths.append(write_shard(format, path, list(map(image_file, numbers)), numbers))
    return paths
