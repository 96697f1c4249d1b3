"""Parquet files, with images as Hugging Face's `datasets` writes them or as plain bytes."""

import json
from typing import BinaryIO

import numpy as np

from torchdali._datasets import cells
from torchdali._datasets.cells import Cells
from torchdali._datasets.fields import FieldKind, as_npy, kind_of_bytes
from torchdali._datasets.scanning.scan import DEFAULT_IMAGE, Scan
from torchdali._io.formats.parquet import Chunk, Damaged, NotInPlace, locate_values
from torchdali._io.stores.objects import Object
from torchdali._io.stores.reading import open_object

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError as error:
    raise ImportError("Parquet shards need pyarrow: pip install 'torchdali[parquet]'") from error


def scan_parquet(file: Object, scan: Scan) -> Cells:
    with open_object(file) as stream:
        try:
            return _Shard(stream, scan).rows()
        except (Damaged, pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            raise ValueError(f"{scan.name} is not a sound Parquet file: {error}") from error


class _Shard:
    def __init__(self, stream: BinaryIO, scan: Scan) -> None:
        self._stream, self._scan = stream, scan
        self._file = pq.ParquetFile(stream, pre_buffer=False)
        self._types: dict[str, pa.DataType] = {
            field.name: field.type for field in self._file.schema_arrow
        }
        self._leaves = {leaf.path: number for number, leaf in enumerate(self._file.schema)}
        self._contents = f"its columns are {', '.join(map(repr, self._types))}"
        self._why_copied: str | None = None

    def rows(self) -> Cells:
        scan, groups = self._scan, self._file.num_row_groups
        image, fields = self._image_column(), list(map(self._column, scan.columns.fields))
        left_out, first_row = [], 0
        for group in range(groups):
            images = self._bytes(group, image)
            columns = [images, *(self._field(group, name) for name in fields)]
            if len(set(map(len, columns))) > 1:
                raise Damaged(f"the columns of row group {group} differ in length")
            is_null = images[:, cells.KIND] == FieldKind.FLAWED
            scan.add([column[~is_null] for column in columns])
            left_out += (first_row + np.flatnonzero(is_null)).tolist()
            first_row += len(images)
            scan.advance((group + 1) / groups)
        if left_out and len(left_out) == first_row:
            raise ValueError(
                f"the column {image!r} of {scan.name} holds no bytes. If it holds only paths, "
                "pass those to ImageFiles"
            )
        if left_out:
            scan.leave_out(len(left_out), f"row {left_out[0]}")
        if self._why_copied:
            scan.warnings.append(
                f"the images of {scan.name} are {self._why_copied}, so they have been copied into "
                "the cache. Uncompressed and Snappy columns are read in place."
            )
        return scan.finish(self._contents)

    def _image_column(self) -> str:
        wanted = self._scan.columns.image
        images = [name for name, type in self._types.items() if _is_media(type)]
        if wanted == DEFAULT_IMAGE and wanted not in self._types and len(images) == 1:
            return images[0]
        name = self._column(wanted)
        if not (_is_media(self._types[name]) or _is_binary(self._types[name])):
            raise ValueError(
                f"the column {name!r} of {self._scan.name} holds {self._types[name]}, not encoded "
                f"images; {self._contents}"
            )
        return name

    def _column(self, alternatives: str) -> str:
        for name in filter(self._types.__contains__, alternatives.split(";")):
            return name
        raise ValueError(f"{self._scan.name} has no column {alternatives!r}; {self._contents}")

    def _read(self, group: int, name: str) -> pa.Array:
        table = self._file.read_row_group(group, [name], use_threads=False)
        array = table.column(name).combine_chunks()
        array = getattr(array, "storage", array)
        return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array

    def _bytes(self, group: int, name: str) -> Cells:
        is_media = _is_media(self._types[name])
        leaf = self._leaves[f"{name}.bytes" if is_media else name]
        try:
            pieces = locate_values(self._stream, self._chunk(group, leaf))
            found, is_null = cells.located(FieldKind.BYTES, *pieces.T), pieces[:, 0] == 0
        except NotInPlace as reason:
            self._why_copied = str(reason)
            values = self._read(group, name).to_pylist()
            values = [value and value["bytes"] for value in values] if is_media else values
            found = self._scan.copied(FieldKind.BYTES, [value or b"" for value in values])
            is_null = np.array([value is None for value in values], bool)
        found[is_null] = self._scan.lacking(name)
        return found

    def _chunk(self, group: int, leaf: int) -> Chunk:
        rows = self._file.metadata.row_group(group)
        chunk = rows.column(leaf)
        offset = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
        level = self._file.schema.column(leaf).max_definition_level
        return Chunk(offset, chunk.total_compressed_size, rows.num_rows, chunk.compression, level)

    def _field(self, group: int, name: str) -> Cells:
        type = self._types[name]
        if _is_media(type) or (_is_binary(type) and kind_of_bytes(name) == FieldKind.BYTES):
            return self._bytes(group, name)
        array = self._read(group, name)
        found = np.tile(self._scan.lacking(name), (len(array), 1))
        if array.null_count < len(array):
            is_valid = array.is_valid().to_numpy(zero_copy_only=False)
            found[is_valid] = self._values(name, array.drop_null())
        return found

    def _values(self, name: str, array: pa.Array) -> Cells:
        scan, type = self._scan, array.type
        if pa.types.is_integer(type):
            return cells.numbers(FieldKind.INT, array.cast(pa.int64()).to_numpy())
        if pa.types.is_floating(type) or pa.types.is_boolean(type):
            kind = FieldKind.FLOAT if pa.types.is_floating(type) else FieldKind.BOOL
            return cells.numbers(kind, array.to_numpy(zero_copy_only=False))
        values = array.to_pylist()
        if _is_binary(type):
            return scan.by_convention(name, values)
        if isinstance(values[0], str):
            kind = FieldKind.JSON if kind_of_bytes(name) == FieldKind.JSON else FieldKind.TEXT
            return scan.copied(kind, [value.encode() for value in values])
        if _is_list_of_numbers(array):
            dtype = array.flatten().to_numpy().dtype
            return scan.copied(FieldKind.NPY, [as_npy(np.array(value, dtype)) for value in values])
        try:
            return scan.copied(FieldKind.JSON, [json.dumps(value).encode() for value in values])
        except TypeError:
            raise ValueError(
                f"the column {name!r} of {scan.name} holds {type}, which cannot be a field"
            ) from None


def _is_binary(type: pa.DataType) -> bool:
    return bool(
        pa.types.is_binary(type) or pa.types.is_large_binary(type) or pa.types.is_binary_view(type)
    )


def _is_media(type: pa.DataType) -> bool:
    """A struct of bytes and a path."""
    has_bytes = pa.types.is_struct(type) and type.get_field_index("bytes") >= 0
    return has_bytes and _is_binary(type.field("bytes").type)


def _is_list_of_numbers(array: pa.Array) -> bool:
    if not isinstance(array, (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)):
        return False
    items = array.flatten()
    is_number = pa.types.is_integer(items.type) or pa.types.is_floating(items.type)
    return is_number and not items.null_count
