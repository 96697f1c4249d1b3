"""`torchdali index`."""

import argparse
import os
from typing import Any

from tqdm import tqdm

from torchdali._engine.records import Format
from torchdali._readers.indexing import format_of, write_index
from torchdali._readers.records import size_of


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "index",
        help="write index files for TFRecord, RecordIO and WebDataset files",
        description="Writes FILE.idx for each FILE, in the format that DALI reads too.",
    )
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument(
        "-o", "--output", help="a folder for the indexes or, for one file, its index's name"
    )
    parser.add_argument(
        "--format", choices=[format.name.lower() for format in Format], help="(found by content)"
    )
    parser.set_defaults(run=_run)


def _index_paths(files: list[str], output: str | None) -> list[str]:
    if output is None:
        return [f"{path}.idx" for path in files]
    if len(files) == 1 and not os.path.isdir(output) and not output.endswith(os.sep):
        return [output]
    os.makedirs(output, exist_ok=True)
    return [os.path.join(output, f"{os.path.basename(path)}.idx") for path in files]


def _run(options: argparse.Namespace) -> None:
    total, samples = sum(map(size_of, options.files)), 0
    index_paths = _index_paths(options.files, options.output)
    taken = set(map(os.path.realpath, options.files))
    for index_path in map(os.path.realpath, index_paths):
        if index_path in taken:
            raise ValueError(f"an index would overwrite {index_path}, an input or another's index")
        taken.add(index_path)
    with tqdm(total=total, desc="Indexing", unit="B", unit_scale=True) as bar:
        for path, index_path in zip(options.files, index_paths, strict=True):
            format = Format[options.format.upper()] if options.format else format_of(path)
            samples += write_index(path, format, index_path, bar.update)
    written = index_paths[0] if len(index_paths) == 1 else f"{len(index_paths)} indexes"
    print(f"Wrote {written}, with {samples:,} samples")
