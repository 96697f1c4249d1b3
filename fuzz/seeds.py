"""The inputs from which each native target starts."""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from support.cases.parsers import PARSERS
from support.writers.images import encode, picture
from support.writers.jpeg_writer import never_in_step, segment, write_jpeg
from support.writers.png_writer import sound_pngs
from support.writers.progressive_writer import SCRIPTS, write_progressive
from support.writers.records import FORMATS
from support.writers.seed_files import first_example, record_files
from support.writers.webp_writer import sound_webps


def _jpeg_files() -> Iterator[bytes]:
    for subsampling in range(3):
        yield encode(picture(35, 21), subsampling=subsampling, optimize=True)
        yield encode(picture(48, 40), subsampling=subsampling, restart_marker_blocks=2)
    yield encode(picture(96, 96), quality=98, subsampling=0)  # Over one round of unstuffing.
    yield encode(picture(17, 9).convert("L"))
    yield encode(picture(40, 24), progressive=True, quality=98)
    yield encode(picture(17, 9).convert("L"), progressive=True, restart_marker_blocks=2)
    for script in SCRIPTS.values():
        yield write_progressive(19, 17, [(2, 1), (1, 1), (1, 1)], script)
    yield never_in_step(400, 240, False)
    yield never_in_step(448, 448, True)  # Long enough for the parallel decoder to give it up.
    yield encode(Image.new("L", (200, 168)), restart_marker_blocks=1)  # More pieces than threads.
    for order in "<>":
        exif = Image.Exif()
        exif.endian, exif[0x0112], exif[0x010F] = order, 6, "maker"
        yield encode(picture(8, 8), exif=exif, icc_profile=b"profile", comment="words")
    pair = {"save_all": True, "append_images": [picture(8, 8)]}
    yield encode(picture(8, 8), "MPO", **pair)
    for luma in (1, 2), (4, 1), (1, 4), (3, 2), (2, 4):
        yield write_jpeg(33, 34, [luma, (1, 1), (1, 1)], restart=luma[0] - 1)
    yield write_jpeg(20, 20, [(1, 1), (2, 2), (2, 1)], code_ids=(0, 1, 2))
    yield write_jpeg(9, 9, component_ids=b"RGB", code_ids=(0, 0, 0), quantiser=256)
    yield write_jpeg(1, 1, header=segment(0xEE, b"Adobe\0d\0\0\0\0\0"))
    yield write_jpeg(3, 2, header=segment(0xED, b"Photoshop 3.0\08BIM\4\4\0\0\0\0\0\2ab"))


def jpeg() -> Iterator[bytes]:
    choose = random.Random(0).randbytes
    for file in _jpeg_files():
        yield bytes(5) + file
        yield choose(5) + file


def png() -> Iterator[bytes]:
    choose = random.Random(0).randbytes
    return (choose(4) + file for file in sound_pngs())


def webp() -> Iterator[bytes]:
    choose = random.Random(0).randbytes
    return (choose(4) + file for file in sound_webps())


def records() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        for format, file, index in record_files(Path(folder)):
            kind = FORMATS.index(format)
            yield bytes([kind, 1, 1, 0]) + file
            yield bytes([kind, 1, 1, len(index)]) + index + file
            if format == "tfrecord":
                yield bytes([3, 0, 0, 0]) + first_example(file)
    yield bytes([3, 0, 0, 0]) + bytes(range(256)) * 13  # Long enough for the checksum's lanes.
    # Snappy's literals, and its three kinds of copies.
    yield bytes([3, 5, 2, 0, 20]) + b"\x0cabcd\x01\x04\x0e\x02\0\xf0\x03efgh\x0f\x01\0\0\0"


def python() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        for number, parser in enumerate(PARSERS.values()):
            yield from (bytes([number]) + seed for seed in parser.seeds(Path(folder)))
