"""Writes PNGs chunk by chunk, and damages them beneath their checksums."""

import functools
import struct
import zlib

import numpy as np

from support.writers.mutations import mutate

GREY, RGB, INDEXED, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GREY: 1, RGB: 3, INDEXED: 1, GREY_ALPHA: 2, RGBA: 4}
DEPTHS = {GREY: (1, 2, 4, 8, 16), INDEXED: (1, 2, 4, 8)}
LAYOUTS = [(kind, depth) for kind in CHANNELS for depth in DEPTHS.get(kind, (8, 16))]
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4)]
ADAM7 += [(0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
TURNED = b"II*\0" + struct.pack("<IHHHIII", 8, 1, 0x0112, 3, 1, 6, 0)
HARMLESS = [
    (b"gAMA", bytes(4)),
    (b"cHRM", bytes(32)),
    (b"sRGB", b"\0"),
    (b"pHYs", bytes(9)),
    (b"tIME", bytes(7)),
    (b"iCCP", b"name\0\0" + zlib.compress(b"profile")),
    (b"tEXt", b"date:create\0today"),
    (b"tEXt", b"comment\0\xff"),
    (b"zTXt", b"Software\0\0" + zlib.compress(b"words")),
    (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0<x/>"),
    (b"eXIf", TURNED),
    (b"prVt", b"unknown"),
]


def png_chunks(
    width,
    height,
    kind,
    filters=range(5),
    seed=0,
    *,
    depth=8,
    interlaced=False,
    before=(),
    after=(),
    parts=1,
):
    """Random bytes are as good as filtered ones, and reach every case of each filter."""
    random, data = np.random.default_rng(seed), b""
    for left, top, x_step, y_step in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        columns, rows = len(range(left, width, x_step)), len(range(top, height, y_step))
        size = -(-columns * CHANNELS[kind] * depth // 8)
        lines = random.integers(0, 256, (rows if columns else 0, 1 + size), np.uint8)
        lines[:, 1:] *= random.random(lines[:, 1:].shape) < 0.5  # Zeros make ties for Paeth.
        lines[:, 0] = random.choice(filters, len(lines))
        data += lines.tobytes()
    stream = np.frombuffer(zlib.compress(data), np.uint8)
    return [
        (b"IHDR", struct.pack(">IIBBxxB", width, height, depth, kind, interlaced)),
        *([(b"PLTE", random.bytes(3 << depth))] if kind == INDEXED else []),
        *before,
        *((b"IDAT", part.tobytes()) for part in np.array_split(stream, parts)),
        *after,
        (b"IEND", b""),
    ]


def join_chunks(chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks
    )


@functools.cache
def sound_chunks():
    clear = {GREY: bytes(2), RGB: bytes(6), INDEXED: b"\xff\0\x80"}
    return [
        *(png_chunks(13, 19, kind, depth=depth, parts=2) for kind, depth in LAYOUTS),
        png_chunks(11, 10, RGB, interlaced=True),
        png_chunks(5, 3, INDEXED, depth=2, interlaced=True),
        *(png_chunks(5, 7, kind, before=[(b"tRNS", data)]) for kind, data in clear.items()),
        png_chunks(6, 5, RGB, before=HARMLESS),
        png_chunks(6, 5, INDEXED, after=HARMLESS),
    ]


@functools.cache
def sound_pngs():
    return list(map(join_chunks, sound_chunks()))


def make_png_mutant(rng):
    chunks = list(rng.choice(sound_chunks()))
    place, kind = rng.randrange(len(chunks)), rng.randrange(5)
    name, data = chunks[place]
    if kind == 0:
        file = join_chunks(chunks)
        return mutate(file, rng, 0, len(file))
    if kind == 1:
        chunks.insert(place, rng.choice(rng.choice(sound_chunks())))
    elif kind == 2:
        chunks.insert(rng.randrange(len(chunks)), chunks.pop(place))
    elif kind == 3:
        lines = zlib.decompress(b"".join(data for name, data in chunks if name == b"IDAT"))
        stream = zlib.compress(mutate(lines, rng, 0, len(lines)))
        chunks = [*(c for c in chunks[:-1] if c[0] != b"IDAT"), (b"IDAT", stream), chunks[-1]]
    else:
        chunks[place] = name, mutate(data, rng, 0, len(data)) if data else b"?"
    return join_chunks(chunks)
