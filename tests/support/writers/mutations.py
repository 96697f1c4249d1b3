"""Sound JPEGs of many kinds, and seeded damage to them."""

import functools
import re
import struct

from PIL import Image

from support.writers.images import encode, picture
from support.writers.jpeg_writer import LAYOUTS, segment, write_jpeg
from support.writers.progressive_writer import SCRIPTS, write_progressive

SMALL_SIZES = [(64, 48), (57, 75), (120, 90), (17, 9)]
LARGE_SIZE = (500, 375)  # Over 100 kB, which the GPU cuts into many pieces.
_MARKERS = [0, 0xFF, 0xD0, 0xD3, 0xD7, 0xD8, 0xD9, 0xDA, 0xC4, 0xE1, 0xFE, 1]
_EDGES = [0, 1, 2, 3, 4, 7, 8, 15, 16, 0x11, 0x22, 0x41, 0x7F, 0x80, 0xFE, 0xFF]


def _exif(orientation, endian):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({0x010F: "maker", 0x0112: orientation, 0x011A: 300.0, 0x0128: 2})
    return exif.tobytes()


def _written_by_pillow(size, seed):
    image = picture(*size, seed)
    return [
        encode(image, quality=90, subsampling=2),
        encode(image, quality=98, subsampling=0, optimize=True),
        encode(image, quality=40, subsampling=1, restart_marker_blocks=5),
        encode(image, quality=95, subsampling=2, restart_marker_rows=1, optimize=True),
        encode(image.convert("L"), quality=85),
        encode(image, exif=_exif(1 + seed % 8, "<"), icc_profile=b"a profile"),
        encode(image, exif=_exif(8 - seed % 8, ">"), dpi=(72, 72), comment="a comment"),
        encode(image, keep_rgb=True),
        encode(image, "MPO", save_all=True, append_images=[picture(8, 8)]),
        encode(Image.new("RGB", size, "teal")),  # Its pieces never fall into step by themselves.
    ]


def _written_by_hand(size, seed):
    resolution = b"8BIM\3\xed\0\0" + struct.pack(">I", 16) + bytes(16)
    return [
        write_jpeg(*size, [(1, 2), (1, 1), (1, 1)], seed=seed),
        write_jpeg(*size, [(4, 1), (1, 1), (1, 1)], restart=3, code_ids=(0, 1, 2), seed=seed),
        write_jpeg(
            *size,
            [(2, 2), (2, 1), (1, 2)],
            header=segment(0xED, b"Photoshop 3.0\0" + resolution),
            seed=seed,
        ),
    ]


def _progressive_by_pillow(size, seed):
    image = picture(*size, seed)
    write = functools.partial(encode, progressive=True)
    return [
        write(image, quality=90, subsampling=2),
        write(image, quality=96, subsampling=0),
        write(image, quality=40, subsampling=1, restart_marker_blocks=5),
        write(image.convert("L"), quality=85, restart_marker_rows=1),
        write(image, quality=5, exif=_exif(1 + seed % 8, "<")),  # Long runs of empty blocks.
    ]


def _progressive_seed_files():
    small = [
        file for seed, size in enumerate(SMALL_SIZES) for file in _progressive_by_pillow(size, seed)
    ]
    layouts = [layout for layout in LAYOUTS.values() if len(layout) == 3]
    for seed, script in enumerate(2 * [*SCRIPTS.values()]):
        small.append(write_progressive(35, 41, layouts[seed % len(layouts)], script, seed=seed))
    return small, _progressive_by_pillow((330, 250), 5)


@functools.cache
def seed_files(progressive=False):
    """The small files, and the large ones."""
    if progressive:
        return _progressive_seed_files()
    small = [
        file
        for seed, size in enumerate(SMALL_SIZES)
        for file in (*_written_by_pillow(size, seed), *_written_by_hand(size, seed))
    ]
    return small, _written_by_pillow(LARGE_SIZE, 5)


def mutate(file, rng, start, end):
    """One change between these offsets."""
    data, at = bytearray(file), rng.randrange(start, end)
    kind = rng.randrange(10)
    if kind < 2:
        data[at] ^= 1 << rng.randrange(8)
    elif kind == 2:
        data[at] = rng.randrange(256)
    elif kind == 3:
        data[at] = rng.choice(_EDGES)
    elif kind == 4:
        data[at : at + 2] = bytes([0xFF, rng.choice(_MARKERS)])
    elif kind == 5:
        del data[at : at + rng.choice([1, 3, 200])]
    elif kind == 6:
        data[at:at] = rng.randbytes(rng.choice([1, 2, 40]))
    elif kind == 7:
        data[at:at] = rng.choice([b"\xff\x00", b"\xff", b"\0"]) * rng.choice([1, 3, 40])
    else:
        source, count = rng.randrange(start, end), min(rng.choice([1, 2, 4, 512]), end - at)
        data[at : at + count] = file[source : source + count] if kind == 8 else bytes(count)
    return bytes(data)


@functools.cache
def _segments(file):
    """Where each starts and ends, up to the scan's data."""
    spans, at = [], 2
    while not spans or file[spans[-1][0] + 1] != 0xDA:
        spans.append((at, at := at + 2 + int.from_bytes(file[at + 2 : at + 4], "big")))
    return spans


def _in_a_segment(file, rng):
    return mutate(file, rng, *rng.choice(_segments(file)))


def _in_a_payload(file, rng, spans=None):
    """The segment's length stays right, so that its contents are looked at."""
    start, end = rng.choice(spans or _segments(file))
    payload = file[start + 4 : end]
    for _ in range(rng.choice([1, 1, 2, 3])):
        payload = payload and mutate(payload, rng, 0, len(payload))
    return file[:start] + segment(file[start + 1], payload) + file[end:]


def _in_a_directory(file, rng):
    """Gives an EXIF or MPF entry another type or count."""
    spans = [s for s in _segments(file) if file[s[0] + 4 : s[0] + 8] in (b"Exif", b"MPF\0")]
    if not spans or rng.random() < 0.4:
        return _in_a_payload(file, rng, spans)
    tiff = spans[0][0] + (10 if file[spans[0][0] + 1] == 0xE1 else 8)
    order = "<" if file[tiff] == ord("I") else ">"
    at = tiff + 10 + 12 * rng.randrange(struct.unpack_from(order + "H", file, tiff + 8)[0]) + 2
    kind, count = struct.unpack_from(order + "HI", file, at)
    kind, count = rng.choice([kind, rng.randrange(18)]), rng.choice([count, 0, 1, 2, 17, 2**31])
    return file[:at] + struct.pack(order + "HI", kind, count) + file[at + 6 :]


def _among_segments(file, rng):
    """Drops, repeats or moves one."""
    parts = [file[start:end] for start, end in _segments(file)]
    place = rng.randrange(len(parts))
    part = parts[place] if rng.random() < 0.4 else parts.pop(place)
    if rng.random() < 0.7:
        parts.insert(rng.randrange(len(parts) + 1), part)
    return b"".join([file[:2], *parts, file[_segments(file)[-1][1] :]])


def _in_the_scan(file, rng):
    start = _segments(file)[-1][1]
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        if len(file) > start:
            file = mutate(file, rng, start, len(file))
    return file


def _at_the_end(file, rng):
    kept = rng.choice([rng.randrange(len(file)), len(file) - rng.randrange(1, 6)])
    return file[:kept] + rng.choice([b"", b"\xff\xd9", bytes(64)])


def _in_a_later_header(file, rng):
    start = rng.choice([found.start() for found in re.finditer(rb"\xff[\xc4\xda\xdd]", file)])
    return mutate(file, rng, start, min(start + rng.choice([14, 14, 40]), len(file)))


def _among_scans(file, rng):
    """Drops, repeats or moves a scan, or the codes before one."""
    first, *parts = re.split(rb"(?=\xff[\xc4\xda\xd9])", file)
    place = rng.randrange(len(parts))
    part = parts[place] if rng.random() < 0.3 else parts.pop(place)
    if rng.random() < 0.8:
        parts.insert(rng.randrange(len(parts) + 1), part)
    return b"".join([first, *parts])


def _in_one_bit(file, rng):
    """Most other damage to a progressive scan derails it, and so never reaches the pixels."""
    data = bytearray(file)
    data[rng.randrange(_segments(file)[-1][1], len(file))] ^= 1 << rng.randrange(8)
    return bytes(data)


_DAMAGES = {
    _in_a_segment: 3,
    _in_a_payload: 3,
    _in_a_directory: 2,
    _among_segments: 1,
    _in_the_scan: 9,
    _at_the_end: 2,
}
_PROGRESSIVE_DAMAGES = _DAMAGES | {_in_a_later_header: 8, _among_scans: 2, _in_one_bit: 12}


def draw_seed(rng, progressive=False):
    small, large = seed_files(progressive)
    return rng.choice(large if rng.random() < 0.04 else small)


def make_mutant(file, rng, progressive=False):
    damages = _PROGRESSIVE_DAMAGES if progressive else _DAMAGES
    damage = rng.choices(list(damages), list(damages.values()))[0]
    while (mutant := damage(file, rng)) == file:
        pass
    return mutant
