"""The reader of COCO data sets."""

import numpy as np
import torch
from numpy.typing import NDArray

from torchdali._dali.data.algorithms.rows import batch_of_rows
from torchdali._dali.data.array_types import IntArray
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.op_context import CPU
from torchdali._dali.data.source_info import renamed
from torchdali._dali.formats.coco import Annotations, Choices, load, parse, save
from torchdali._dali.ops.arguments import Bool, Float, Text, Texts
from torchdali._dali.ops.declaring import GivenArguments, exclusive, operator
from torchdali._dali.ops.readers.reading import READER_HINTS, FileReader, Reader, Sharding
from torchdali._io.stores import urls


def _output_count(given: GivenArguments) -> int:
    has_polygons = bool(given.get("polygon_masks") or given.get("masks"))
    return 3 + 2 * has_polygons + sum(bool(given.get(n)) for n in ("pixelwise_masks", "image_ids"))


def _check(given: GivenArguments) -> None:
    used = {name: value for name, value in given.items() if value}
    exclusive("annotations_file", "preprocessed_annotations", needed=True)(used)
    exclusive("images", "preprocessed_annotations")(used)
    exclusive("polygon_masks", "pixelwise_masks", "masks")(used)
    if urls.is_url(str(used.get("save_preprocessed_annotations_dir"))):
        raise ValueError("save_preprocessed_annotations_dir must be a local folder")
    if "save_preprocessed_annotations" in used and "save_preprocessed_annotations_dir" not in used:
        raise ValueError("save_preprocessed_annotations needs save_preprocessed_annotations_dir")


def _pixel_masks(annotations: Annotations, indices: IntArray) -> Batch:
    shapes = np.insert(annotations.sizes[indices], 2, 1, axis=1)
    masks = Batch.empty(shapes, torch.int32, CPU, "HWC")
    for mask, index in zip(masks.samples(), indices.tolist(), strict=True):
        mask.squeeze(2).copy_(torch.from_numpy(annotations.mask(index)))
    return masks


@operator(
    "readers.coco",
    READER_HINTS,
    outputs=_output_count,
    devices=("cpu",),
    random=True,
    is_producer=True,
    old_names=("coco_reader",),
    renamed={
        "save_img_ids": "image_ids",
        "meta_files_path": "preprocessed_annotations",
        "dump_meta_files": "save_preprocessed_annotations",
        "dump_meta_files_path": "save_preprocessed_annotations_dir",
    },
    check=_check,
    differences="Preprocessed annotations have a format of their own. An unknown category, or an "
    "unknown name in `images`, is an error. A pixelwise mask shows all objects of a label, always "
    "shows the highest label where they overlap, and does not depend on `ratio`. Image ids "
    "are int64 if any does not fit int32.",
    gives_files=True,
)
def coco(
    *,
    file_root: Text,
    annotations_file: Text | None = None,
    images: Texts | None = None,
    ltrb: Bool = Choices.ltrb,
    ratio: Bool = Choices.ratio,
    size_threshold: Float = Choices.size_threshold,
    include_iscrowd: Bool = Choices.include_iscrowd,
    skip_empty: Bool = Choices.skip_empty,
    avoid_class_remapping: Bool = Choices.avoid_class_remapping,
    polygon_masks: Bool = False,
    pixelwise_masks: Bool = False,
    masks: Bool = False,
    image_ids: Bool = False,
    preprocessed_annotations: Text | None = None,
    save_preprocessed_annotations: Bool = False,
    save_preprocessed_annotations_dir: Text | None = None,
    sharding: Sharding,
) -> Reader:
    """Gives each image's bytes, boxes and labels; polygons and vertices, or a mask; and its id.

    `masks` is the old form of `polygon_masks`, whose polygons count coordinates, not vertices.
    """
    choices = Choices(
        ltrb=ltrb,
        ratio=ratio,
        size_threshold=size_threshold,
        include_iscrowd=include_iscrowd,
        skip_empty=skip_empty,
        avoid_class_remapping=avoid_class_remapping,
        polygon_masks=polygon_masks or masks,
        pixelwise_masks=pixelwise_masks,
    )
    if preprocessed_annotations:
        annotations = load(preprocessed_annotations, choices)
    else:
        assert annotations_file is not None
        annotations = parse(annotations_file, choices, images)
    if save_preprocessed_annotations and save_preprocessed_annotations_dir:
        save(annotations, save_preprocessed_annotations_dir)
    ids: NDArray[np.integer] = annotations.ids.astype(np.int32)
    ids = ids if np.array_equal(ids, annotations.ids) else annotations.ids
    if masks:
        annotations.tables["polygons"].rows[:, 1:] *= 2
    names = ["boxes", "labels", *["polygons", "vertices"] * choices.polygon_masks]
    paths = [urls.join(file_root, name) for name in annotations.names]

    def paths_of(indices: IntArray) -> list[str]:
        return list(map(paths.__getitem__, indices.tolist()))

    def outputs_of(files: Batch, indices: IntArray) -> tuple[Batch, ...]:
        outputs = [batch_of_rows(*annotations.tables[name].take(indices)) for name in names]
        if pixelwise_masks:
            outputs.append(_pixel_masks(annotations, indices))
        if image_ids:
            outputs.append(Batch.of_dense(ids[indices, None]))
        return files, *(renamed(output, None, files) for output in outputs)

    name_of = annotations.names.__getitem__
    return FileReader(len(paths), sharding, paths_of, outputs_of, urls.has_urls(paths), name_of)
