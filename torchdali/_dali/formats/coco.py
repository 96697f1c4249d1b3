"""COCO's annotations as tables, from its JSON or from our stored form of them.

Version 1 of the stored form is what `save` writes. A change needs a new version.
"""

import dataclasses
import json
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from torchdali._dali.data.algorithms.rows import ranges
from torchdali._dali.data.array_types import FloatArray, IntArray, NumberArray
from torchdali._dali.formats import masks
from torchdali._io.pixel_limit import most_pixels_allowed
from torchdali._io.stores.reading import open_path
from torchdali._io.stores.urls import is_url, join, redact
from torchdali._io.writing import replacing

_Entry = dict[str, Any]  # An object of the JSON.

_STORED_NAME, _FORMAT, _VERSION = "annotations.npz", "torchdali.coco", 1
_MOST_PIXELS = 2**31 - 1
_LARGEST_EXTENT = 1e38  # The sums of boxes' values must fit float32.
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)(?:\.0*)?")
_POLYGONS = re.compile(r'"segmentation"\s*:\s*\[[^"}]*\]')


@dataclass(frozen=True)
class Choices:
    """Which annotations are kept, and in what form."""

    ltrb: bool = False
    ratio: bool = False
    size_threshold: float = 0.1
    include_iscrowd: bool = True
    skip_empty: bool = False
    avoid_class_remapping: bool = False
    polygon_masks: bool = False
    pixelwise_masks: bool = False


class RaggedTable:
    """Rows that are grouped by image, with any number in each group."""

    def __init__(self, rows: NDArray[Any], counts: ArrayLike) -> None:
        self.rows, self.counts = rows, np.asarray(counts, np.int64)
        self._starts = self.counts.cumsum() - self.counts

    def take(self, images: IntArray) -> tuple[NDArray[Any], IntArray]:
        return self.rows[ranges(self._starts[images], self.counts[images])], self.counts[images]

    def __getitem__(self, image: int) -> NDArray[Any]:
        return self.rows[self._starts[image] :][: self.counts[image]]


# The type and shape of each table's rows. A polygon is (box, first vertex, end), within its image.
_TABLES: dict[str, tuple[type[np.generic], tuple[int, ...]]] = {
    "boxes": (np.float32, (4,)),
    "labels": (np.int32, ()),
    "polygons": (np.int32, (3,)),
    "vertices": (np.float32, (2,)),
    "runs": (np.int32, (3,)),
}


@dataclass(frozen=True)
class Annotations:
    choices: Choices
    names: list[str]
    ids: IntArray
    sizes: IntArray  # Heights and widths; zeros where they are not needed.
    tables: dict[str, RaggedTable]

    def mask(self, image: int) -> NDArray[np.int32]:
        height, width = self.sizes[image].tolist()
        labels, polygons, vertices, runs = (
            self.tables[name][image] for name in ("labels", "polygons", "vertices", "runs")
        )
        try:
            outlined = masks.runs_of_polygons(
                vertices, polygons[:, 2] - polygons[:, 1], labels[polygons[:, 0]], height, width
            )
        except ValueError as error:
            raise ValueError(f"the annotations of {self.names[image]}: {error}") from None
        return masks.paint(np.concatenate([runs, outlined]), height, width)


def _text_of(path: str) -> str:
    with open_path(path) as file:
        content = file.read()
    return content.decode(json.detect_encoding(content))


def _id_of(value: object) -> object:
    """Exporters write the id 1 as 1.0 or "1" too."""
    if isinstance(value, str) and (digits := _WHOLE_NUMBER.fullmatch(value)):
        return int(digits[1])
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _load_json(path: str, choices: Choices) -> dict[str, list[_Entry]]:
    has_masks = choices.polygon_masks or choices.pixelwise_masks

    def slim(entry: _Entry) -> _Entry:
        """Shrinks an annotation, since segmentations as Python lists would take gigabytes."""
        entry.pop("keypoints", None)
        for name in ("id", "image_id", "category_id", "iscrowd"):
            if type(entry.get(name, 0)) is not int:
                entry[name] = _id_of(entry[name])
        if not has_masks:
            entry.pop("segmentation", None)
        elif isinstance(entry.get("segmentation"), list):
            entry["segmentation"] = [np.array(item, np.float32) for item in entry["segmentation"]]
        return entry

    text = _text_of(path)
    if not has_masks:  # Polygons are most of the file. Blanks keep the offsets that errors name.
        text = _POLYGONS.sub(lambda found: '"segmentation":0'.ljust(len(found[0])), text)
    content = json.loads(text, object_hook=slim)
    if not isinstance(content, dict):
        raise ValueError("it must hold an object with images and annotations")
    return content


def _select(images: list[_Entry], wanted: Sequence[str] | None) -> list[_Entry]:
    for image in images:
        if not isinstance(image["id"], int) or not -(2**63) <= image["id"] < 2**63:
            raise ValueError(f"an image's id is not an integer of 64 bits: {image['id']!r}")
    if wanted is None:
        return sorted(images, key=lambda image: image["id"])
    by_name = {image["file_name"]: image for image in images}
    if unknown := [name for name in wanted if name not in by_name]:
        raise ValueError(f"it has no image named {unknown[0]!r}")
    return [by_name[name] for name in wanted]


class _Collector:
    def __init__(self, content: Mapping[str, Sequence[_Entry]], choices: Choices) -> None:
        self._choices = choices
        categories = enumerate(content.get("categories", ()), 1)
        self._labels = {category["id"]: label for label, category in categories}
        self._objects = defaultdict(list)
        for entry in content.get("annotations", ()):
            self._objects[entry["image_id"]].append(entry)
        # For each kind of entry that cannot be used as it stands, the ids of those entries.
        self.doubts: dict[str, list[object]] = defaultdict(list)
        self._check_ids(content)
        self._images: list[tuple[str, int, tuple[int, int]]] = []
        self._rows: dict[str, list[NDArray[np.generic]]] = {name: [] for name in _TABLES}
        self._counts: dict[str, list[int]] = {name: [] for name in _TABLES}

    def _check_ids(self, content: Mapping[str, Sequence[_Entry]]) -> None:
        images, categories = (
            Counter(entry["id"] for entry in content.get(name, ()))
            for name in ("images", "categories")
        )
        for name, counts in (("image", images), ("category", categories)):
            for key in (key for key, count in counts.items() if count > 1):
                self.doubts[f"several entries share one {name} id"].append(key)
        for key, entries in self._objects.items():
            if key not in images:
                doubt = "annotations whose image_id matches no image are left out"
                self.doubts[doubt] += [key] * len(entries)

    def _doubt(self, entry: _Entry, problem: str) -> None:
        self.doubts[f"annotations {problem}"].append(entry["image_id"])

    def add(self, image: _Entry) -> None:
        choices, size = self._choices, (0, 0)
        objects = list(filter(self._is_kept, self._objects.get(image["id"], ())))
        if choices.skip_empty and not objects:
            return
        if choices.ratio or choices.pixelwise_masks:
            size = int(image["height"]), int(image["width"])
            most = min(_MOST_PIXELS, most_pixels_allowed())
            if min(size) < 1 or size[0] * size[1] > most:
                raise ValueError(f"its height and width are {size}; it may have 1 to {most} pixels")
        self._images.append((os.fspath(image["file_name"]), image["id"], size))
        for counts in self._counts.values():
            counts.append(0)
        labels = list(map(self._label_of, objects))
        self._extend("boxes", [entry["bbox"] for entry in objects])
        self._extend("labels", labels)
        for place, entry in enumerate(objects):
            segmentation = entry.get("segmentation") or []
            self._check_segmentation(entry, segmentation)
            if isinstance(segmentation, list):
                for polygon in segmentation:
                    self._add_polygon(polygon, place)
            elif choices.pixelwise_masks:
                self._extend("runs", masks.runs_of_lengths(segmentation, labels[place], *size))

    def _check_segmentation(self, entry: _Entry, segmentation: object) -> None:
        choices = self._choices
        if not isinstance(segmentation, (list, dict)):
            raise ValueError(f"a segmentation must be a list or an object: {segmentation!r:.80}")
        if not segmentation and (choices.polygon_masks or choices.pixelwise_masks):
            self._doubt(entry, "without a segmentation are in no mask")
        elif choices.polygon_masks and isinstance(segmentation, dict) and not entry.get("iscrowd"):
            self._doubt(entry, "with run lengths give no polygons; see pixelwise_masks")

    def _is_kept(self, entry: _Entry) -> bool:
        if "bbox" not in entry:
            self._doubt(entry, "without a bbox count as empty boxes")
        box = entry.setdefault("bbox", [0, 0, 0, 0])
        if len(box) != 4:
            raise ValueError(f"a bbox must have 4 values, got {box}")
        if None in box or not sum(map(abs, box := list(map(float, box)))) < _LARGEST_EXTENT:
            raise ValueError(f"a bbox must have finite values, got {box}")
        if box[2] < 0 or box[3] < 0:
            self._doubt(entry, "whose bbox has a negative size count as too small")
        is_wanted = self._choices.include_iscrowd or not entry.get("iscrowd")
        return bool(is_wanted and min(box[2:]) >= self._choices.size_threshold)

    def _label_of(self, entry: _Entry) -> int:
        if self._choices.avoid_class_remapping:
            if not isinstance(label := entry["category_id"], int) or not -(2**31) <= label < 2**31:
                raise ValueError(f"the category_id {label!r} is no int32, so it cannot be a label")
            return label
        if entry["category_id"] not in self._labels:
            raise ValueError(f"the category_id {entry['category_id']!r} is not among categories")
        return self._labels[entry["category_id"]]

    def _add_polygon(self, polygon: FloatArray, box: int) -> None:
        if polygon.ndim != 1 or len(polygon) % 2 or not np.isfinite(polygon).all():
            raise ValueError("a polygon must be a list of x and y values")
        if len(polygon):
            start = self._counts["vertices"][-1]
            self._extend("polygons", [[box, start, start + len(polygon) // 2]])
            self._extend("vertices", polygon.reshape(-1, 2))

    def _extend(
        self, name: str, rows: NumberArray | Sequence[int] | Sequence[Sequence[float]]
    ) -> None:
        if len(rows):
            self._rows[name].append(np.asarray(rows, _TABLES[name][0]))
            self._counts[name][-1] += len(rows)

    def finish(self) -> Annotations:
        if not self._images:
            raise ValueError("it has no images" + " with objects" * self._choices.skip_empty)
        names, ids, sizes = zip(*self._images, strict=True)
        tables = {
            name: RaggedTable(
                np.concatenate([np.empty((0, *shape), kind), *self._rows[name]]), self._counts[name]
            )
            for name, (kind, shape) in _TABLES.items()
        }
        boxes, vertices = tables["boxes"], tables["vertices"]
        if self._choices.ltrb:
            boxes.rows[:, 2:] += boxes.rows[:, :2]
        if self._choices.ratio:
            extents = np.array(sizes, np.float32)[:, ::-1]
            boxes.rows /= np.tile(extents, 2).repeat(boxes.counts, 0)
            if self._choices.polygon_masks:
                vertices.rows /= extents.repeat(vertices.counts, 0)
        return Annotations(
            self._choices, list(names), np.array(ids, np.int64), np.array(sizes), tables
        )


def parse(path: str, choices: Choices, wanted: Sequence[str] | None) -> Annotations:
    """The images are in the order of their ids, or as `wanted` names them."""
    source, path = path, redact(path)
    where = path
    try:
        content = _load_json(source, choices)
        collector = _Collector(content, choices)
        for image in _select(content["images"], wanted):
            where = f"{path}, image {image['id']!r}"
            collector.add(image)
        where = path
        annotations = collector.finish()
    except KeyError as error:
        raise ValueError(f"{where}: the field {error} is missing") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}, character {error.pos}: {error.msg}") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{where}: {error}") from None
    if "annotations" not in content:
        warnings.warn(f"{path} has no list named annotations, so no image has a box", stacklevel=1)
    for doubt, ids in collector.doubts.items():
        warnings.warn(f"{path}: {doubt} ({len(ids):,}, the first at id {ids[0]!r})", stacklevel=1)
    return annotations


def save(annotations: Annotations, folder: str) -> None:
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "choices": dataclasses.asdict(annotations.choices),
        "names": annotations.names,
    }
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "ids": annotations.ids,
        "sizes": annotations.sizes,
    }
    for name, table in annotations.tables.items():
        arrays |= {name: table.rows, f"{name}_counts": table.counts}
    os.makedirs(folder, exist_ok=True)
    with replacing(os.path.join(folder, _STORED_NAME)) as file:
        np.savez(file, **arrays)


def load(folder: str, choices: Choices) -> Annotations:
    """The choices were made on saving, so any that is not the default must agree with them."""
    source = join(folder, _STORED_NAME)
    path = redact(source)
    if not is_url(path) and not os.path.exists(path):
        raise FileNotFoundError(
            f"{path} does not exist. DALI's preprocessed annotations cannot be read; write them "
            "anew with save_preprocessed_annotations"
        )
    try:
        with open_path(source) as file, np.load(file) as stored:
            header = json.loads(stored["header"].tobytes())
            if (header["format"], header["version"]) != (_FORMAT, _VERSION):
                raise ValueError(
                    f"it is {header['format']} version {header['version']}, and this torchdali "
                    f"reads {_FORMAT} version {_VERSION}"
                )
            tables = {name: RaggedTable(stored[name], stored[f"{name}_counts"]) for name in _TABLES}
            annotations = Annotations(
                Choices(**header["choices"]),
                header["names"],
                stored["ids"],
                stored["sizes"],
                tables,
            )
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # zipfile has an error of another type for each kind of damage.
        raise ValueError(f"cannot read {path}: {error}") from None
    for field in dataclasses.fields(Choices):
        given, saved = getattr(choices, field.name), getattr(annotations.choices, field.name)
        if given not in (field.default, saved):
            raise ValueError(f"{field.name} is {given}, and {path} was saved with {saved}")
    return annotations
