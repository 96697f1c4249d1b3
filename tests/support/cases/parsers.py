"""Each kind of file that we parse: sound examples, and a way to use one through the public API.

The property tests and the Python fuzzing target share these.
"""

import contextlib
import functools
import io
import json
import wave
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from support.oracles.pipelines import api
from support.writers.records import FORMATS, framed
from support.writers.seed_files import first_example, record_files
from torchdali import DataLoader, Pipeline, fn, pipeline_def, tfrecord
from torchdali.plugin.pytorch import DALIGenericIterator


class Parser(NamedTuple):
    seeds: Callable  # Takes a folder for its files.
    use: Callable  # Takes the path of a file in that folder.
    blamed: tuple[str, ...] = ()  # An error must have one of these, or else the file's path.


def attempt(parser, content, folder):
    """Whether the content can be used. Raises any error that is not clear and ordinary."""
    path = folder / "input"
    path.write_bytes(content)
    try:
        parser.use(path)
    except (ValueError, TypeError, OSError) as error:
        if not any(word in str(error) for word in (str(path), *parser.blamed)):
            raise
        return False
    return True


def built(*outputs, **settings):
    pipeline = Pipeline(2, 1, None, 0, prefetch_queue_depth=1, **settings)
    pipeline.set_outputs(*outputs)
    pipeline.build()
    return pipeline


def _list_seeds(folder):
    text = "a.jpg 0\nsome folder/b é.jpg\t-12\r\n\n c.jpg +3"
    return [text.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")]


def _use_list(path):
    built(*fn.readers.file(file_list=str(path)))  # Running it would open whatever it names.


def _read_records(format, path, index):
    paths, indexes = [str(path)], index and [str(index)]
    if format == "tfrecord":
        features = {
            "image": tfrecord.FixedLenFeature([], tfrecord.string, ""),
            "label": tfrecord.VarLenFeature(tfrecord.int64, 0),
            "box": tfrecord.FixedLenFeature([4], tfrecord.float32, 0.0),
        }
        outputs = fn.readers.tfrecord(path=paths, index_path=indexes, features=features).values()
    elif format == "mxnet":
        outputs = fn.readers.mxnet(path=paths, index_path=indexes)
    else:
        outputs = fn.readers.webdataset(paths=paths, index_paths=indexes, ext=["image", "label"])
    built(*outputs).run()


def _records(format):
    def seeds(folder):
        return [file for kind, file, _ in record_files(folder) if kind == format]

    return Parser(seeds, lambda path: _read_records(format, path, None), ("too few",))


def _index(format):
    def seeds(folder):
        file, index = next(rest for kind, *rest in record_files(folder) if kind == format)
        (folder / format).write_bytes(file)
        return [index]

    return Parser(
        seeds, lambda path: _read_records(format, path.parent / format, path), ("too few",)
    )


def _example_seeds(folder):
    _, file, _ = next(record_files(folder))
    return [first_example(file)]


def _use_example(path):
    path.write_bytes(framed(path.read_bytes()))  # With checksums that let the damage through.
    _read_records("tfrecord", path, None)


def _npy_seeds(folder):
    arrays = np.ones((2, 3), "<f4"), np.ones((3, 1, 2), ">i2", "F"), np.ones(0, "?"), np.array(1)
    files = [io.BytesIO() for _ in arrays]
    for number, (file, array) in enumerate(zip(files, arrays, strict=True)):
        np.lib.format.write_array(file, array, (1 + number % 3, 0))
    return [file.getvalue() for file in files]


def _use_npy(path):
    built(fn.readers.numpy(files=[str(path)])).run()


def _wav_seeds(folder):
    for channels, width in (1, 2), (2, 2), (1, 3):
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:
            writer.setparams((channels, width, 8000, 0, "NONE", ""))
            writer.writeframes(bytes(range(48)))
        yield file.getvalue()
        yield file.getvalue()[:36] + b"JUNK\1\0\0\0a\0" + file.getvalue()[36:]


def _use_wav(path):
    encoded, _ = fn.readers.file(files=[str(path)])
    resampled, _ = fn.decoders.audio(encoded, sample_rate=4000, downmix=True)
    built(*fn.decoders.audio(encoded), resampled).run()


def _coco_seeds(folder):
    (folder / "a.jpg").write_bytes(b"image")
    outlines = [[[1, 1, 4, 1, 4, 3.5]], {"size": [4, 5], "counts": [2, 3, 15]}]
    outlines.append({"size": [4, 5], "counts": "23?"})
    common = {"image_id": 1, "category_id": 7, "bbox": [1, 1, 3, 2.5], "iscrowd": 0}
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "height": 4, "width": 5}],
        "categories": [{"id": 7}],
        "annotations": [common | {"segmentation": outline} for outline in outlines],
    }
    return [json.dumps(content).encode()]


def _use_coco(path, **choices):
    given = {"file_root": str(path.parent), "annotations_file": str(path), "ratio": True}
    pipeline = built(*fn.readers.coco(**given, **choices))
    # Not if it names another file, or has a size for which a sound mask is large.
    for image in json.loads(path.read_text("utf-8-sig"))["images"]:
        if image["file_name"] != "a.jpg" or int(image["height"]) * int(image["width"]) > 2**20:
            return
    pipeline.run()


def _stored_coco_seeds(folder):
    (folder / "coco.json").write_bytes(*_coco_seeds(folder))
    saving = {"save_preprocessed_annotations_dir": str(folder), "polygon_masks": True}
    _use_coco(folder / "coco.json", save_preprocessed_annotations=True, **saving)
    return [(folder / "annotations.npz").read_bytes()]


def _use_stored_coco(path):
    (path.parent / "annotations.npz").write_bytes(path.read_bytes())
    folders = dict.fromkeys(["file_root", "preprocessed_annotations"], str(path.parent))
    built(*fn.readers.coco(**folders, polygon_masks=True, ratio=True)).run()


@pipeline_def(batch_size=2, num_threads=1, seed=0, enable_conditionals=True)
def _branching():
    number = fn.random.uniform(range=[0, 1], name="number")
    array = api("torchdali").types.Constant(np.ones((2, 3), np.int16))
    if fn.random.coin_flip():
        if number > 0.5:
            array = array[::-1]
        number = fn.random.normal(mean=number)
    return number + 1, fn.reductions.sum(array, axes=[0])


def _use_pipeline(path):
    pipeline = Pipeline.deserialize(filename=path, num_threads=1, prefetch_queue_depth=1)
    pipeline.build()
    # A sound graph may still ask for much, or for what an operator refuses.
    if pipeline.max_batch_size <= 4:
        try:
            pipeline.run()
        except Exception as error:
            if isinstance(error, MemoryError) or "stored operator" not in _text_of(error):
                raise


def _text_of(error):
    return " ".join([str(error), *getattr(error, "__notes__", ())])


def _iterator(checkpoint=None):
    _, labels = fn.readers.file(files=[__file__] * 5, random_shuffle=True, name="reader")
    counted = fn.external_source(lambda iteration: np.zeros(2))
    pipeline = built(labels, counted, fn.random.uniform(), checkpoint=checkpoint)
    return DALIGenericIterator(pipeline, ["a", "b", "c"], reader_name="reader")


def _checkpoint_seeds(folder):
    iterator = _iterator()
    next(iterator)
    return iterator.checkpoints()


def _use_checkpoint(path):
    iterator = _iterator(path.read_bytes())
    for _ in range(2):
        for _ in zip(range(4), iterator, strict=False):
            pass
        iterator.reset()


def _loader():
    generator = torch.Generator().manual_seed(0)
    return DataLoader(range(6), 2, shuffle=True, generator=generator, device="cpu")


class _Remembering:
    """It has each kind of state that is stored, and works with any value of its own."""

    def __init__(self):
        self.calls, self.pool, self.draws = 0, deque(), np.random.default_rng(0)

    def __iter__(self):
        self.calls = len(repr(self.calls)) + 1
        if isinstance(self.pool, deque):
            self.pool.append(self.calls)
        return (int(torch.randint(3, ()) + self.draws.integers(3)) for _ in range(6))


def _remembering_loader():
    return DataLoader(range(6), 2, sampler=_Remembering(), device="cpu")


@functools.cache
def _bulky_values():
    return {
        "$tensor": torch.Generator().get_state(),
        "$python": [*range(624), 9],
        "$numpy": [*range(624)],
        "$python tensor": torch.tensor([*range(624), 9]),
        "$numpy tensor": torch.arange(624, dtype=torch.int32).view(torch.uint8),
    }


def _as_json(value):
    """With a name in place of each generator's state, which would draw most of the mutations."""
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_as_json, value))
    if isinstance(value, torch.Tensor):
        return {625: "$python tensor", 2496: "$numpy tensor"}.get(len(value), "$tensor")
    return value


def _from_json(value):
    if isinstance(value, dict):
        return {int(k) if k.isdecimal() else k: _from_json(item) for k, item in value.items()}
    if isinstance(value, list):
        return list(map(_from_json, value))
    return _bulky_values().get(value, value)


def _version_1_states():
    generators = {
        "python": [3, "$python", None],
        "numpy": ["MT19937", "$numpy", 623, 0, 0.0],
        "generators": dict.fromkeys(["torch", "loader", "sampler 1"], "$tensor"),
    }
    state = {"format": "torchdali.DataLoader", "version": 1, "rank": 0, "shard_seed": None}
    state["shape"] = {"dataset length": 6, "batch_size": 2, "shard": None, "world size": None}
    epoch = {"number": 0, "base_seed": 900450186894289455, "epochs_kept": 0, "sampler_epochs": {}}
    epoch |= {"states_at_iter": generators, "states_at_first": generators}
    epoch |= {"first_checksum": 1514706653, "sampled": 1, "delivered": 1}
    epoch |= {"in_order": True, "finished": False}
    return [state | {"random_states": generators, "epoch": found} for found in (None, epoch)]


def _states_of(loader):
    """Before, within and after epochs, in which training draws from the sampler's generator."""
    yield _as_json(loader.state_dict())
    for _ in range(2):
        for step, _ in enumerate(loader):
            torch.rand(1)
            if step == 1:
                yield _as_json(loader.state_dict())
        yield _as_json(loader.state_dict())


def _sharded_loader(batch_size=2):
    return DataLoader(range(9), batch_size, shuffle=True, shard="exact", device="cpu")


def _resized_states():
    for batch_size in 1, 2:
        next(iter(first := _sharded_loader(3)))
        (loader := _sharded_loader(batch_size)).load_state_dict(first.state_dict())
        next(iter(loader))
        yield _as_json(loader.state_dict())


class _Stream(torch.utils.data.IterableDataset):
    """It works with any value of its own."""

    given = 0

    def __iter__(self):
        while self.given in range(5):
            self.given += 1
            yield self.given
        self.given = 0

    def state_dict(self):
        return self.given

    def load_state_dict(self, state):
        self.given = state if isinstance(state, int) else 0


def _loader_states(build, others=tuple):
    def seeds(folder):
        return (json.dumps(state).encode() for state in (*_states_of(build()), *others()))

    def use(path):
        state, loader = None, build()
        with contextlib.suppress(ValueError, RecursionError):
            state = _from_json(json.loads(path.read_bytes()))
        loader.load_state_dict(state)
        list(loader)
        list(loader)

    return Parser(seeds, use, ("state",))


PARSERS = {
    "file list": Parser(_list_seeds, _use_list),
    **{format: _records(format) for format in FORMATS},
    **{f"{format} index": _index(format) for format in FORMATS},
    "example": Parser(_example_seeds, _use_example),
    "npy": Parser(_npy_seeds, _use_npy),
    "wav": Parser(_wav_seeds, _use_wav),
    "coco polygons": Parser(_coco_seeds, functools.partial(_use_coco, polygon_masks=True)),
    "coco masks": Parser(
        _coco_seeds, functools.partial(_use_coco, pixelwise_masks=True), ("annotations of a.jpg",)
    ),
    "stored coco": Parser(_stored_coco_seeds, _use_stored_coco, ("annotations.npz",)),
    "pipeline": Parser(
        lambda folder: [_branching().serialize()],
        _use_pipeline,
        ("torchdali.Pipeline", "stored", "batch_size", "no outputs", "have the name"),
    ),
    "checkpoint": Parser(_checkpoint_seeds, _use_checkpoint, ("checkpoint",)),
    "loader state": _loader_states(_loader, _version_1_states),
    "sampler state": _loader_states(_remembering_loader),
    "resized state": _loader_states(_sharded_loader, _resized_states),
    "stream state": _loader_states(lambda: DataLoader(_Stream(), 2, device="cpu")),
}
