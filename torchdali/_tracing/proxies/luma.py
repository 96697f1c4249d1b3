"""libjpeg's grey of a colour file is its Y plane, which the RGB pixels do not determine.

With a quantization table of zeros for its other planes, the file decodes to three copies of Y.
"""

_FRAMES, _TABLES, _START_OF_SCAN, _ADOBE = (0xC0, 0xC1), 0xDB, 0xDA, 0xEE
_SPARE_TABLE = 3
_ZEROS = bytes([0xFF, _TABLES, 0, 67, _SPARE_TABLE]) + bytes(64)
_YCBCR_IDS = b"\x01\x02\x03", b"\x00\x01\x02"


def without_colour(data: bytes) -> bytes | None:
    """For a sequential JPEG of three planes. None unless they are plainly Y, Cb and Cr."""
    at, frame = 2, None
    while at + 3 < len(data) and data[at] == 0xFF and data[at + 1] != _START_OF_SCAN:
        end = at + 2 + (data[at + 2] << 8 | data[at + 3])
        if data[at + 1] == 0xFF or (data[at + 1] == _ADOBE and data[at + 15 : at + 16] != b"\x01"):
            return None
        frame = at if data[at + 1] in _FRAMES else frame
        at = end
    # Each plane has its id, its sampling and its table. The one scan must hold all three.
    if frame is None or data[at : at + 5] != bytes([0xFF, _START_OF_SCAN, 0, 12, 3]):
        return None
    planes = bytearray(data[frame + 10 : frame + 19])
    if bytes(planes[::3]) not in _YCBCR_IDS or planes[2] == _SPARE_TABLE:
        return None
    planes[5] = planes[8] = _SPARE_TABLE
    return b"".join((data[: frame + 10], planes, data[frame + 19 : at], _ZEROS, data[at:]))
