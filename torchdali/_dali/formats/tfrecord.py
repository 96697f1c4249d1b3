"""TFRecord files of tf.train.Example."""

import math
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from torchdali._dali.data.array_types import BoolArray, IntArray, NumberArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.op_context import op_context
from torchdali._dali.formats.records import RecordFiles, Records, payloads_of
from torchdali._io.formats.features import DTYPES, LIST_TYPES, STRING, Feature
from torchdali._io.formats.record_files import ListType, Loaded
from torchdali._io.sources import Names
from torchdali._program.types import RecordFormat

_RECORDS_BEFORE_DOUBT = 256


class TFRecords(Records):
    def __init__(
        self,
        paths: Sequence[str],
        index_paths: Sequence[str] | None,
        features: Mapping[str, Feature],
    ) -> None:
        files = RecordFiles(RecordFormat.TFRECORD, paths, index_paths, list(features))
        self._features = list(features.items())
        # A type and a length that need no further checks. Comparing bytes is quicker than numpy.
        self._usual_lists = [
            np.array([LIST_TYPES[feature.dtype], math.prod(feature.shape)], np.int64).tobytes()
            for feature in features.values()
        ]

        def extents_of(file: int) -> IntArray:
            extents = files.listing(file).extents
            files.note_index_end(file, extents.sum(1).max(initial=0))
            return extents[:, None]

        super().__init__(files, files.map(extents_of))
        # For each feature that no record has had so far, how many records have been read.
        self._unseen = dict.fromkeys(range(len(features)), 0)

    def outputs(self, loaded: Loaded, indices: IntArray) -> tuple[Batch, ...]:
        names, batches = Names(self.source_info, indices), []
        for output, (_, feature) in enumerate(self._features):
            lists = loaded.fields[output, :, 2:]
            counts, missing = lists[:, 1], None
            if lists.tobytes() != self._usual_lists[output] * len(lists):
                missing = self._check(output, lists[:, 0], counts, indices)
            if output in self._unseen:
                self._note_absence(output, lists[:, 0])
            if feature.dtype == STRING:
                batch = _strings(feature, payloads_of(loaded, output, names), missing)
            else:
                batch = _numbers(feature, loaded.numbers[output], counts, missing)
            batch.source_info = names
            batches.append(batch.to(op_context().device))
        return tuple(batches)

    def _note_absence(self, output: int, types: IntArray) -> None:
        """A feature may be optional, but one that no record has is more likely misspelt."""
        read = self._unseen.pop(output, 0) + len(types)
        if np.count_nonzero(types != int(ListType.ABSENT)):
            return
        if read < min(len(self), _RECORDS_BEFORE_DOUBT):
            self._unseen[output] = read
            return
        warnings.warn(
            f"none of the first {read} records has the feature {self._features[output][0]!r}, so "
            f"all got its default (the first file is {self._files.paths[0]})",
            stacklevel=1,
        )

    def _check(
        self, output: int, types: IntArray, counts: IntArray, indices: IntArray
    ) -> BoolArray | None:
        """Returns a mask of the rows that take the default, or None."""
        name, feature = self._features[output]
        size, wanted = math.prod(feature.shape), LIST_TYPES[feature.dtype]

        def refuse(rows: BoolArray, problem: str) -> None:
            if np.count_nonzero(rows):
                row = rows.argmax()
                path, offset = self.place_of(indices[row])
                found = {"type": ListType(types[row]).name.lower(), "count": counts[row]}
                raise ValueError(
                    f"{path} at offset {offset}: the feature {name!r} {problem.format(**found)}"
                )

        refuse((types != int(wanted)) & (counts > 0), f"holds {{type}}, not {wanted.name.lower()}")
        missing = counts == 0 if feature.is_fixed else types == int(ListType.ABSENT)
        if feature.default is None and feature.is_fixed and size:
            refuse(missing, "is missing, and has no default")
        if feature.dtype == STRING and counts.max() > 1:
            warnings.warn(
                f"the feature {name!r} has several strings; only the first is read",
                stacklevel=1,
            )
        if feature.dtype != STRING:
            shape = feature.shape if feature.is_fixed else [-1, *feature.shape]
            misfits = (counts != size) & ~missing if feature.is_fixed else counts % size != 0
            refuse(misfits, f"has {{count}} values, which do not fit the shape {shape}")
        return missing if np.count_nonzero(missing) else None


def _strings(feature: Feature, found: Batch, missing: BoolArray | None) -> Batch:
    if missing is None or not feature.default:
        return found
    values, sizes = _fill(found.data.numpy(), found.sizes, missing, feature.default)
    return Batch(torch.from_numpy(values), sizes[:, None])


def _numbers(
    feature: Feature, found: torch.Tensor, counts: IntArray, missing: BoolArray | None
) -> Batch:
    values, size = found.numpy().view(DTYPES[feature.dtype]), math.prod(feature.shape)
    if missing is not None and (default := feature.default):
        values, counts = _fill(
            values, counts, missing, default * (size if len(default) == 1 else 1)
        )
    shape = feature.shape if feature.is_fixed else [0, *feature.shape]
    shapes = np.empty((len(counts), len(shape)), np.int64)
    shapes[:] = shape
    if not feature.is_fixed:
        shapes[:, 0] = counts // size
    return Batch(torch.from_numpy(values), shapes)


def _fill(
    values: NumberArray, counts: IntArray, missing: BoolArray, default: Sequence[float]
) -> tuple[NumberArray, IntArray]:
    """The values and each row's count, with the default in the missing rows, which are empty."""
    places = counts.cumsum()[missing]
    defaults = np.tile(np.array(default, values.dtype), len(places))
    return np.insert(values, places.repeat(len(default)), defaults), counts + missing * len(default)
