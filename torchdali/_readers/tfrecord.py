"""TFRecord files of tf.train.Example."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from torchdali._batches.batch import Batch
from torchdali._engine.records import Format, ListType, Loaded
from torchdali._readers.features import DTYPES, LIST_TYPES, STRING, Feature
from torchdali._readers.records import Names, RecordFiles, Records, payloads_of


class TFRecords(Records):
    def __init__(
        self,
        paths: Sequence[str],
        index_paths: Sequence[str] | None,
        features: Mapping[str, Feature],
    ) -> None:
        files = RecordFiles(Format.TFRECORD, paths, index_paths, list(features))
        self._features = list(features.items())

        def extents_of(file: int) -> Any:
            extents = np.concatenate([listing.extents for listing in files.listings(file)])
            files.note_index_end(file, extents.sum(1).max(initial=0))
            return extents[:, None]

        super().__init__(files, files.map(extents_of))

    def load(self, indices: Any) -> tuple[Batch, ...]:
        loaded, names = self.read(indices), Names(self.source_info, indices)
        return tuple(self._output(loaded, k, indices, names) for k in range(len(self._features)))

    def _output(self, loaded: Loaded, output: int, indices: Any, names: Names) -> Batch:
        name, feature = self._features[output]
        types, counts = loaded.fields[output, :, 2], loaded.fields[output, :, 3]
        size, wanted = math.prod(feature.shape), LIST_TYPES[feature.dtype]

        def refuse(rows: Any, problem: str) -> None:
            if np.count_nonzero(rows):
                row = rows.argmax()
                path, offset = self.place_of(indices[row])
                found = {"type": ListType(types[row]).name.lower(), "count": counts[row]}
                raise ValueError(
                    f"{path} at offset {offset}: the feature {name!r} {problem.format(**found)}"
                )

        missing = None
        if np.count_nonzero(types != int(wanted)) or np.count_nonzero(counts) < len(counts):
            is_other = (types != int(wanted)) & (counts > 0)
            refuse(is_other, f"holds {{type}}, not {wanted.name.lower()}")
            missing = counts == 0 if feature.is_fixed else types == int(ListType.ABSENT)
            if feature.default is None and feature.is_fixed and size:
                refuse(missing, "is missing, and has no default")

        if feature.dtype == STRING:
            batch: Batch = payloads_of(loaded, output, names)
            if missing is not None and feature.default:
                values, sizes = _fill(batch.data.numpy(), batch.sizes, missing, feature.default)
                batch = Batch(torch.from_numpy(values), sizes[:, None])
        else:
            values = loaded.numbers[output].numpy().view(DTYPES[feature.dtype])
            if missing is not None and (default := feature.default):
                default = default * size if len(default) == 1 else default
                values, counts = _fill(values, counts, missing, default)
            shape = feature.shape if feature.is_fixed else [-1, *feature.shape]
            misfits = counts != size if feature.is_fixed else counts % size != 0
            refuse(misfits, f"has {{count}} values, which do not fit the shape {shape}")
            shapes = np.empty((len(counts), len(shape)), np.int64)
            shapes[:] = shape
            if not feature.is_fixed:
                shapes[:, 0] = counts // size
            batch = Batch(torch.from_numpy(values), shapes)
        batch.source_info = names
        return batch


def _fill(values: Any, counts: Any, missing: Any, default: list[Any]) -> tuple[Any, Any]:
    """The values and each row's count, with the default in the missing rows, which are empty."""
    places = counts.cumsum()[missing]
    defaults = np.tile(np.array(default, values.dtype), len(places))
    return np.insert(values, places.repeat(len(default)), defaults), counts + missing * len(default)
