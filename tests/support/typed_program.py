"""A user's program, for mypy. It reports an `ignore` where it finds no such error."""

from typing_extensions import assert_type

import torchdali.fn.decoders
from torchdali import fn, ops, types
from torchdali.data_node import DataNode
from torchdali.fn.random import uniform


def functions(root: str) -> None:
    files, _ = assert_type(fn.readers.file(file_root=root, random_shuffle=True), list[DataNode])
    images = assert_type(torchdali.fn.decoders.image(files, output_type=types.RGB), DataNode)
    images = fn.resize(images, resize_shorter=uniform(range=(256, 480)))
    mirror = assert_type(fn.random.coin_flip(probability=0.3), DataNode)
    fn.crop_mirror_normalize(images, crop=[224, 224], std=255, dtype=types.FLOAT, mirror=mirror)
    assert_type(fn.io.file.read(files), DataNode)
    assert_type(fn.experimental.decoders.image(files), DataNode)


def classes(root: str) -> None:
    files, _ = ops.readers.File(file_root=root)()
    images = assert_type(ops.ImageDecoder(device="mixed")(files), DataNode)
    assert_type(ops.Rotate(fill_value=0)(images, angle=ops.random.Uniform()()), DataNode)


def mistakes(images: DataNode) -> None:
    fn.readers.flie()  # type: ignore[attr-defined]
    fn.random.coin_flip(chance=0.3)  # type: ignore[call-arg]
    fn.rotate(images)  # type: ignore[call-arg]
    fn.resize(images, resize_x="wide")  # type: ignore[arg-type]
    ops.Rotate(angel=10)  # type: ignore[call-arg]
