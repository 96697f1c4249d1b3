"""Says where the images and fields of a data set's samples are."""

import errno
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from torchdali._datasets import cells
from torchdali._datasets.cells import Cells
from torchdali._datasets.fields import FieldKind
from torchdali._datasets.indexing import index_file_of
from torchdali._datasets.scanning.scan import Columns
from torchdali._io.cache_folder import cache_folder
from torchdali._io.stores.objects import Object, stat
from torchdali._io.stores.urls import identity, is_url


class Index:
    """The place of each sample's image and fields within some shards. It never changes."""

    def __init__(self, shards: Sequence[Object], columns: Columns) -> None:
        self.shards, self.columns = shards, columns
        self._file = index_file_of(shards, columns)
        self.key: str = self._file.header["version"]  # The same in every process.
        self._notes = notes = self._file.header["shards"]
        self._starts = np.cumsum([0, *(shard["count"] for shard in notes)])
        # All that samples are read from. A shard's copies of fields follow it.
        self.files: list[Object] = [
            stat(str(cache_folder() / name)) if name else shard
            for shard, noted in zip(shards, notes, strict=True)
            for name, _, _ in noted["files"]
        ]
        self.first_files = np.cumsum([0, *(len(shard["files"]) for shard in notes)])
        self.stamps = np.array([file[1:] for shard in notes for file in shard["files"]], np.int64)
        self.paths = [identity(file.url) for file in self.files]  # For the native library.
        self.is_remote: NDArray[np.bool_] = np.array([is_url(file.url) for file in self.files])
        self.has_remote_files = bool(self.is_remote.any())
        kinds = self._file.high.reshape(-1, cells.WIDTH)[1:, cells.KIND]
        self.has_bytes_in_fields = bool((kinds >= FieldKind.BYTES).any())
        self.sample_bytes: int = sum(shard["bytes"] for shard in notes) // max(len(self), 1) + 1

    def __len__(self) -> int:
        return self._file.count

    def __reduce__(self) -> tuple[object, ...]:
        """Another process maps the same file. Another machine builds its own."""
        return _reopen, (self.shards, self.columns, len(self))

    @property
    def warnings(self) -> list[str]:
        return [warning for shard in self._notes for warning in shard["warnings"]]

    def checked(self, indices: Sequence[int]) -> NDArray[np.int64]:
        """The indices as an array, checked against the length. Negative ones count from the end."""
        given = np.asarray(indices)
        if given.dtype.kind not in "iu" or given.ndim != 1:
            raise TypeError(f"a sample's index must be an integer, got {indices[0]!r}")
        least, most = int(given.min()), int(given.max())
        if least < -len(self) or most >= len(self):
            outside = most if most >= len(self) else least
            raise IndexError(f"index {outside} is outside a dataset of {len(self)} samples")
        wanted = given.astype(np.int64, copy=False)
        return wanted % len(self) if least < 0 else wanted

    def shards_of(self, indices: NDArray[np.int64]) -> NDArray[np.int64]:
        return self._starts.searchsorted(indices, "right") - 1

    def cells_of(self, indices: NDArray[np.int64]) -> Cells:
        return self._file.take(indices).reshape(len(indices), -1, cells.WIDTH)

    def name_of(self, index: int) -> str:
        (shard,) = self.shards_of(np.array([index]))
        return f"{self.shards[shard]}, sample {index - self._starts[shard]}"

    def flaw(self, shard: int, number: int) -> str:
        return str(self._notes[shard]["flaws"][number])


def _reopen(shards: Sequence[Object], columns: Columns, count: int) -> Index:
    """A machine's own copies of local shards have other times of change."""
    found = [shard if is_url(shard.url) else stat(shard.url) for shard in shards]
    changed = [str(now) for now, then in zip(found, shards, strict=True) if now.size != then.size]
    if changed or len(index := Index(found, columns)) != count:
        name = changed[0] if changed else "a shard"
        raise OSError(errno.ESTALE, f"{name} has changed since the dataset was created")
    return index
