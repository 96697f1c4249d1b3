"""Sound WebP files of many kinds, and seeded damage to them."""

import functools
import struct

from PIL import Image

from support.writers.images import encode, picture
from support.writers.mutations import mutate


def with_alpha(image):
    image = image.copy()
    image.putalpha(picture(*image.size, 7).convert("L").point(lambda level: level // 64 * 85))
    return image


def webp_chunks(file):
    chunks, at = [], 12
    while at < len(file):
        size = int.from_bytes(file[at + 4 : at + 8], "little")
        chunks.append((file[at : at + 4], file[at + 8 : at + 8 + size]))
        at += 8 + size + size % 2
    return chunks


def join_webp_chunks(chunks):
    body = b"".join(
        name + struct.pack("<I", len(data)) + data + bytes(len(data) % 2) for name, data in chunks
    )
    return b"RIFF" + struct.pack("<I", 4 + len(body)) + b"WEBP" + body


@functools.cache
def sound_webps():
    exif, image = Image.Exif(), picture(53, 70)
    exif[0x0112] = 6
    return [
        encode(image, "WEBP"),
        encode(image, "WEBP", quality=10, method=6),
        encode(picture(32, 33), "WEBP", quality=98),
        encode(picture(17, 9), "WEBP", lossless=True),
        encode(image.quantize(4), "WEBP", lossless=True),
        encode(with_alpha(image), "WEBP"),
        encode(with_alpha(image), "WEBP", alpha_quality=30),
        encode(with_alpha(picture(21, 40)), "WEBP", lossless=True),
        encode(picture(20, 35), "WEBP", exif=exif, icc_profile=b"a profile", xmp=b"<x/>"),
        encode(with_alpha(picture(9, 9)), "WEBP", lossless=True, exif=exif),
    ]


def make_webp_mutant(rng):
    file, kind = rng.choice(sound_webps()), rng.randrange(8)
    chunks = webp_chunks(file)
    place = rng.randrange(len(chunks))
    name, data = chunks[place]
    if kind < 2:
        return mutate(file, rng, 0, 48 if kind else len(file))
    if kind == 2:
        chunks.insert(place + rng.randrange(2), rng.choice(webp_chunks(rng.choice(sound_webps()))))
    elif kind == 3:
        chunks.insert(rng.randrange(len(chunks)), chunks.pop(place))
    elif kind == 4:
        chunks[place] = name, data[: -rng.choice([1, 2, 3, 30])]
    else:
        chunks[place] = name, mutate(data, rng, 0, min(len(data), 24) if kind == 5 else len(data))
    return join_webp_chunks(chunks)
