"""Writes progressive JPEGs from coefficients, with any script of scans."""

import struct
from typing import NamedTuple

import numpy as np

from support.writers.jpeg_writer import (
    AC_COUNTS,
    DC_COUNTS,
    code_table,
    coded,
    random_blocks,
    segment,
    stuffed,
)


class Scan(NamedTuple):
    components: tuple
    first: int
    last: int
    earlier_low_bit: int = 0
    low_bit: int = 0
    restart: int | None = None  # Sets the interval from this scan on.


def by_bits(components, first, last, low_bit):
    refining = (Scan(components, first, last, bit + 1, bit) for bit in reversed(range(low_bit)))
    return [Scan(components, first, last, 0, low_bit), *refining]


def _of_each(*bands):
    return [scan for band in bands for index in range(3) for scan in by_bits((index,), *band)]


ALL = (0, 1, 2)
SCRIPTS = {
    "bands alone": [Scan(ALL, 0, 0), *_of_each((1, 2, 0), (3, 62, 0), (63, 63, 0))],
    "bits alone": by_bits(ALL, 0, 0, 3) + _of_each((1, 63, 4)),
    "DC apart, bands backwards": _of_each((0, 0, 1), (20, 63, 1), (1, 19, 2)),
    "DC in pairs": [
        Scan((1, 2), 0, 0, 0, 1),
        Scan((0,), 0, 0, 0, 1),
        *_of_each((1, 63, 1)),
        Scan((0, 2), 0, 0, 1, 0),
        Scan((1,), 0, 0, 1, 0),
    ],
    "changing restarts": [
        scan._replace(restart=(3, 1, 0, 7)[number % 4])
        for number, scan in enumerate(by_bits(ALL, 0, 0, 1) + _of_each((1, 63, 2)))
    ],
}
_AC_SYMBOLS = [run << 4 | size for size in range(15) for run in range(16)] + [0x0F, 0x1F]
_DC_TABLE, _AC_TABLE = code_table(DC_COUNTS, range(16)), code_table(AC_COUNTS, _AC_SYMBOLS)


def write_progressive(width, height, sampling, script, *, make_block=random_blocks, seed=0):
    random = np.random.default_rng(seed)
    frame = struct.pack(">BHHB", 8, height, width, len(sampling))
    for index, (across, down) in enumerate(sampling):
        frame += bytes([index + 1, across << 4 | down, 0])
    parts = [b"\xff\xd8", segment(0xDB, [0, *random.integers(1, 5, 64)]), segment(0xC2, frame)]
    parts.append(segment(0xC4, [0x00, *DC_COUNTS, *range(16)]))
    parts.append(segment(0xC4, [0x10, *AC_COUNTS, *_AC_SYMBOLS]))
    blocks, restart = {}, 0
    for scan in script:
        if scan.restart is not None:
            restart = scan.restart
            parts.append(segment(0xDD, struct.pack(">H", restart)))
        fields = [byte for index in scan.components for byte in (index + 1, 0)]
        bits = scan.earlier_low_bit << 4 | scan.low_bit
        parts.append(segment(0xDA, [len(scan.components), *fields, scan.first, scan.last, bits]))
        mcus = _mcus(width, height, sampling, scan.components)
        for number, start in enumerate(range(0, len(mcus), restart or len(mcus))):
            places = [place for mcu in mcus[start:][: restart or None] for place in mcu]
            blocks |= {place: make_block(random) for place in places if place not in blocks}
            write = _ac_bits if scan.first else _dc_bits
            parts.append(bytes([0xFF, 0xD0 + (number - 1) % 8]) * (number > 0))
            parts.append(stuffed(write(scan, [(place[0], blocks[place]) for place in places])))
    return b"".join(parts) + b"\xff\xd9"


def _mcus(width, height, sampling, components):
    """Each is a list of its blocks' components, columns and rows."""
    most = 8 * np.max(sampling, axis=0)
    if len(components) == 1:
        across, down = -(-np.multiply((width, height), sampling[components[0]]) // most)
        return [[(components[0], x, y)] for y in range(down) for x in range(across)]
    across, down = -(-np.array((width, height)) // most)
    return [
        [
            (index, column * sampling[index][0] + x, row * sampling[index][1] + y)
            for index in components
            for y in range(sampling[index][1])
            for x in range(sampling[index][0])
        ]
        for row in range(down)
        for column in range(across)
    ]


def _dc_bits(scan, blocks):
    bits, predictors = "", [0] * 3
    for index, block in blocks:
        dc = block[0] >> scan.low_bit
        bits += str(dc & 1) if scan.earlier_low_bit else coded(_DC_TABLE, 0, dc - predictors[index])
        predictors[index] = dc
    return bits


def _ac_bits(scan, blocks):
    bits, ended = [], []  # The latter has the corrections of each block that waits for its end.

    def end_blocks():
        if ended:
            count = format(len(ended), "b")
            bits.extend([_AC_TABLE[len(count) - 1 << 4], count[1:], *ended])
            ended.clear()

    for _, block in blocks:
        band = [int(value / (1 << scan.low_bit)) for value in block[scan.first : scan.last + 1]]
        is_new = [abs(value) == 1 if scan.earlier_low_bit else value != 0 for value in band]
        run, corrections = 0, ""
        for place, value in enumerate(band):
            if is_new[place] or (value == 0 and run == 15 and any(is_new[place:])):
                end_blocks()
                bits += [coded(_AC_TABLE, run, value), corrections]
                run, corrections = 0, ""
            elif value:
                corrections += str(value & 1)
            else:
                run += 1
        if run or corrections:
            ended.append(corrections)
        if len(ended) == 0x7FFF:
            end_blocks()
    end_blocks()
    return "".join(bits)
