"""Writes JPEGs from coefficients, in layouts and with values that Pillow's encoder cannot."""

import struct

import numpy as np

# Lengths from 2 to 16 bits, so that both the lookup table and the search for long codes are used.
DC_COUNTS = [0, 1, 3, 3, 2, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0]
AC_COUNTS = [0, 1, 2, 2, 3, 4, 4, 4, 6, 6, 8, 10, 10, 12, 20, 150]
AC_SYMBOLS = [0x00, 0xF0] + [run << 4 | size for size in range(1, 16) for run in range(16)]
FULL = (1, 1)
LAYOUTS = {
    "grey": [FULL],
    "grey declared 2x2": [(2, 2)],
    "4:4:4": [FULL, FULL, FULL],
    "4:2:2": [(2, 1), FULL, FULL],
    "4:2:0": [(2, 2), FULL, FULL],
    "4:4:0": [(1, 2), FULL, FULL],
    "4:1:1": [(4, 1), FULL, FULL],
    "4:1:0": [(4, 2), FULL, FULL],
    "thirds": [(3, 1), FULL, FULL],
    "quarters down": [(2, 4), FULL, FULL],
    "unequal chroma": [(2, 2), (2, 1), (1, 2)],
    "subsampled luma": [FULL, (2, 2), (2, 2)],
    "all doubled": [(1, 2), (1, 2), (1, 2)],
}


def segment(marker, payload):
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + bytes(payload)


def code_table(counts, symbols):
    codes, code, remaining = {}, 0, iter(symbols)
    for length, count in enumerate(counts, 1):
        for _ in range(count):
            codes[next(remaining)] = format(code, f"0{length}b")
            code += 1
        code *= 2
    return codes


def coded(table, run, value):
    size = abs(value).bit_length()
    bits = format(value if value > 0 else value + (1 << size) - 1, f"0{size}b") if size else ""
    return table[run << 4 | size] + bits


def _block_bits(block, previous_dc, dc_table, ac_table):
    bits, last = [coded(dc_table, 0, block[0] - previous_dc)], 0
    for index in range(1, 64):
        if block[index]:
            run = index - last - 1
            bits += [ac_table[0xF0] * (run // 16), coded(ac_table, run % 16, block[index])]
            last = index
    return "".join(bits) + (ac_table[0] if last < 63 else "")


def stuffed(bits):
    bits += "1" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\x00")


def random_blocks(random, amplitude=40):
    density = random.choice([0.02, 0.2, 0.9])
    block = random.normal(0, amplitude / (1 + np.arange(64) / 3)) * (random.random(64) < density)
    block[0] = random.integers(-200, 200)
    return block.astype(int).tolist()


def write_jpeg(
    width,
    height,
    sampling=((1, 1), (1, 1), (1, 1)),
    *,
    restart=0,
    code_ids=(0, 1, 1),
    component_ids=(1, 2, 3),
    quantiser=3,
    header=b"",
    make_block=random_blocks,
    seed=0,
):
    random = np.random.default_rng(seed)
    wide = quantiser > 255
    parts = [b"\xff\xd8", header]
    parts.append(segment(0xDB, bytes([wide << 4]) + quantiser.to_bytes(1 + wide, "big") * 64))
    frame = struct.pack(">BHHB", 8, height, width, len(sampling))
    scan = bytes([len(sampling)])
    for (across, down), name, code in zip(sampling, component_ids, code_ids, strict=False):
        frame += bytes([name, across << 4 | down, 0])
        scan += bytes([name, code << 4 | code])
    parts.append(segment(0xC1 if wide or max(code_ids) > 1 else 0xC0, frame))

    tables = {}
    for code in sorted(set(code_ids)):
        dc_symbols, ac_symbols = (
            symbols[code : code + 5] + symbols[:code] + symbols[code + 5 :]
            for symbols in (list(range(16)), AC_SYMBOLS)
        )
        parts.append(segment(0xC4, [code, *DC_COUNTS, *dc_symbols]))
        parts.append(segment(0xC4, [0x10 | code, *AC_COUNTS, *ac_symbols]))
        tables[code] = code_table(DC_COUNTS, dc_symbols), code_table(AC_COUNTS, ac_symbols)
    if restart:
        parts.append(segment(0xDD, struct.pack(">H", restart)))
    parts.append(segment(0xDA, scan + bytes([0, 63, 0])))

    factors = sampling if len(sampling) > 1 else [(1, 1)]
    most_across, most_down = np.max(factors, axis=0).tolist()
    mcus = -(-width // (8 * most_across)) * -(-height // (8 * most_down))
    interval = restart or mcus
    for number, start in enumerate(range(0, mcus, interval)):
        bits, predictors = [], [0] * len(factors)
        for _ in range(min(interval, mcus - start)):
            for index, (across, down) in enumerate(factors):
                for _ in range(across * down):
                    block = make_block(random)
                    bits.append(_block_bits(block, predictors[index], *tables[code_ids[index]]))
                    predictors[index] = block[0]
        parts += [bytes([0xFF, 0xD0 + (number - 1) % 8]) * (number > 0), stuffed("".join(bits))]
    return b"".join(parts) + b"\xff\xd9"


def never_in_step(width, height, dense):
    """A scan of zero bits, in which a decoder that starts astray stays so.

    Dense blocks have no end-of-block code. Flat ones cannot be told apart by their component.
    """
    first_ac, block_bits = (0x01, 127) if dense else (0x00, 2)
    parts = [b"\xff\xd8", segment(0xDB, bytes([0] + [2] * 64))]
    frame = struct.pack(">BHHB", 8, height, width, 3) + bytes([1, 0x22, 0, 2, 0x11, 0, 3, 0x11, 0])
    parts.append(segment(0xC0, frame))
    for code in (0, 1):
        counts = [1, 1] + [0] * 14
        parts.append(segment(0xC4, [code, *counts, 0, 1 + code]))
        parts.append(segment(0xC4, [0x10 | code, *counts, first_ac, 2 + code]))
    parts.append(segment(0xDA, [3, 1, 0x00, 2, 0x11, 3, 0x11, 0, 63, 0]))
    blocks = 6 * -(-width // 16) * -(-height // 16)
    return b"".join(parts) + bytes(-(-blocks * block_bits // 8)) + b"\xff\xd9"
