"""Thrift's compact protocol, as far as the headers of Parquet's pages use it."""

_TRUE, _FALSE, _BYTE, _INT16, _INT32, _INT64, _DOUBLE, _BINARY = range(1, 9)
_STRUCT = 12
_DEEPEST = 8


class Cursor:
    """Reads Thrift's values in turn. Raises IndexError at the end of the data."""

    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, size: int) -> bytes:
        self.at += size
        if self.at > len(self.data):
            raise IndexError("the data is cut off")
        return self.data[self.at - size : self.at]

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            (byte,) = self.take(1)
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise ValueError("a number is too long")

    def signed(self) -> int:
        value = self.varint()
        return (value >> 1) ^ -(value & 1)

    def struct(self, path: tuple[int, ...] = ()) -> dict[tuple[int, ...], int]:
        """Reads a struct's integers and booleans, keyed by the field numbers that lead to them."""
        found: dict[tuple[int, ...], int] = {}
        number = 0
        while head := self.take(1)[0]:
            number, kind = number + (head >> 4) if head >> 4 else self.signed(), head & 15
            if kind in (_TRUE, _FALSE):
                found[(*path, number)] = kind == _TRUE
            elif kind in (_INT16, _INT32, _INT64):
                found[(*path, number)] = self.signed()
            elif kind == _STRUCT and len(path) < _DEEPEST:
                found |= self.struct((*path, number))
            elif kind in (_BYTE, _DOUBLE, _BINARY):
                self.take(self.varint() if kind == _BINARY else 8 if kind == _DOUBLE else 1)
            else:
                raise ValueError("a field has an unexpected type")
        return found
