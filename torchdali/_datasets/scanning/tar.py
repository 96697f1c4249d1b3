"""WebDataset's tar files."""

import numpy as np
from numpy.typing import NDArray

from torchdali._datasets import cells
from torchdali._datasets.cells import Cells
from torchdali._datasets.fields import FieldKind, kind_of_bytes
from torchdali._datasets.scanning.scan import KEY, Scan
from torchdali._io.formats import tar
from torchdali._io.formats.record_files import TAR_HEADER_BYTES, Listing, join_listings
from torchdali._io.formats.walking import RecordFile, Run
from torchdali._io.stores.reading import open_object
from torchdali._program.types import Framing

_LONGEST_INTEGER = 4096


def scan_tar(file: RecordFile, scan: Scan) -> Cells:
    names, listings = [scan.columns.image, *scan.columns.fields], []
    for run in file.walk():
        listings.append(run.listing)
        chosen = tar.choose(run.listing, names, case_sensitive=False)
        kept = np.flatnonzero(chosen[:, 0] >= 0)
        columns = [_members(run.listing, chosen[kept, 0], FieldKind.BYTES)]
        for name, members in zip(names[1:], chosen[kept].T[1:], strict=True):
            if name == KEY:
                keys = tar.keys_of(run.listing)
                texts = [keys[sample].encode(errors="replace") for sample in kept.tolist()]
                columns.append(scan.copied(FieldKind.TEXT, texts))
            else:
                columns.append(_field(file, run, scan, name, members))
        scan.add(columns)
        scan.advance(run.end / file.size)
    listing = join_listings(listings)
    _check(listing, scan, [name for name in names if name != KEY])
    return scan.finish(tar.describe_extensions(listing))


def _members(
    listing: Listing, members: NDArray[np.int64], kind: FieldKind | NDArray[np.int64]
) -> Cells:
    offsets, lengths = listing.extents[members].T
    header = TAR_HEADER_BYTES
    return cells.located(kind, Framing.TAR, offsets - header, lengths + header, header, lengths)


def _field(file: RecordFile, run: Run, scan: Scan, name: str, members: NDArray[np.int64]) -> Cells:
    listing = run.listing
    kinds = np.array(list(map(kind_of_bytes, listing.extensions)), np.int64)
    found = _members(listing, members, kinds[listing.members[members, 1]])
    is_integer = (found[:, cells.KIND] == FieldKind.INT) & (members >= 0)
    if is_integer.any():
        extents = listing.extents[members[is_integer]]
        extents[extents[:, 1] > _LONGEST_INTEGER, 1] = 0
        found[is_integer] = scan.integers(name, _contents(file, run, extents.tolist()))
    if (members < 0).any():
        found[members < 0] = scan.lacking(name)
    return found


def _contents(file: RecordFile, run: Run, extents: list[list[int]]) -> list[bytes]:
    if (window := run.window) is not None:
        return [window[offset - run.start :][:size].tobytes() for offset, size in extents]
    contents = []
    with open_object(file.plain) as stream:
        for offset, size in extents:
            stream.seek(offset)
            contents.append(stream.read(size))
    return contents


def _check(listing: Listing, scan: Scan, names: list[str]) -> None:
    chosen = tar.choose(listing, names, case_sensitive=False)
    has_image = chosen[:, 0] >= 0
    for name, members in zip(names, chosen.T, strict=True):
        if len(members) and (members < 0).all():
            contents = tar.describe_extensions(listing)
            raise ValueError(f"no sample of {scan.name} has a member {name!r}; {contents}")
    if unsorted := tar.why_unsorted(listing, chosen):
        raise ValueError(f"{scan.name}: {unsorted}")
    if not has_image.all():
        keys = tar.keys_of(listing)
        with_image = set(np.compress(has_image, keys).tolist())
        without = [sample for sample, key in enumerate(keys) if key not in with_image]
        if without:
            first = listing.members[:, 0].searchsorted(without[0])
            scan.leave_out(len(without), tar.name_of(listing, int(first)))
    if listing.has_links:
        scan.warnings.append(tar.links_warning(scan.name))
    if listing.is_unclosed:
        scan.warnings.append(tar.unclosed_warning(scan.name))
