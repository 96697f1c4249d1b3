"""One job in each way that torchdali can run it: epochs of centre crops, with their indices."""

import contextlib
import os
import threading
import time
from pathlib import Path

import numpy as np
import torch
import torchvision.transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.datasets.folder import default_loader

from support.writers.images import assert_identical, pillow_pixels, write_folder
from torchdali import DataLoader, Pipeline, fn, types
from torchdali.plugin.pytorch import DALIClassificationIterator
from torchdali.plugin.pytorch.experimental import proxy

LOADERS = ["compiled", "traced", "stock"]
PIPELINES = ["fused", "workers", "function", "source", "parallel"]
WAYS = [*LOADERS, *PIPELINES, "proxy"]
# Those that run the user's code for each sample, and those that do so in other processes.
WITH_HOOKS = [way for way in WAYS if way not in ("fused", "workers")]
WITH_PROCESSES = ["traced", "stock", "parallel", "proxy"]
COUNT, BATCH, SIDE = 24, 4, 32
STEPS = COUNT // BATCH


def write_files(root):
    """Sides are even, so that all ways agree on the centre."""
    return write_folder(root, COUNT, [(48, 40), (64, 90), (36, 52), (80, 80), (120, 34)])


def paths_in(root):
    return [path for path, _ in ImageFolder(root).samples]


def crops_of(root):
    images = (pillow_pixels(path).permute(2, 0, 1) for path in paths_in(root))
    return torch.stack(list(map(v1.CenterCrop(SIDE), images)))


def check_batches(batches, crops, indices=range(COUNT)):
    images, labels = (torch.cat(parts) for parts in zip(*batches, strict=True))
    assert labels.tolist() == list(indices)
    assert_identical(images, crops[list(indices)])


def build(way, root, device="cpu", hook=int, **arguments):
    """Gives an epoch for each iter(). `hook` is called with each index, where the way has a place.

    `arguments` are for the ways that have a DataLoader.
    """
    if way in PIPELINES:
        return _Steps(way, paths_in(root), device, hook)

    def pass_on(index):
        hook(index)
        return index

    arguments = {"batch_size": BATCH, "num_workers": 2, **arguments}
    if way == "proxy":
        with Pipeline(BATCH, 2) as pipeline:
            pipeline.set_outputs(_cropped(fn.external_source(name="files"), device))
        server = proxy.DALIServer(pipeline)
        transform, load = server.proxy, _contents
    else:
        transform, load = v1.Compose([v1.CenterCrop(SIDE), v1.PILToTensor()]), default_loader
    dataset = ImageFolder(root, transform, pass_on, load)
    dataset.samples = [(path, index) for index, (path, _) in enumerate(dataset.samples)]
    if way == "proxy":
        return proxy.DataLoader(server, dataset, **arguments)
    return DataLoader(dataset, device=device, route=way, **arguments)


def _contents(path):
    return np.fromfile(path, np.uint8)


def _cropped(files, device, fuses=True):
    images = fn.decoders.image(files, device="mixed" if device == "cuda" else "cpu")
    if not fuses:
        return fn.transpose(fn.crop(images, crop=(SIDE, SIDE)), perm=[2, 0, 1])
    return fn.crop_mirror_normalize(images, crop=(SIDE, SIDE), dtype=types.UINT8)


class _Steps:
    """DALI's iterator, with steps like a DataLoader's."""

    def __init__(self, way, paths, device, hook):
        def sample(info):
            hook(index := info.idx_in_epoch % COUNT)
            return _contents(paths[index])

        def function(label):
            hook(int(label[0]))
            return label

        with Pipeline(BATCH, 2, py_num_workers=2) as pipeline:
            files, labels = fn.readers.file(files=paths, name="Reader")
            if way in ("source", "parallel"):
                files = fn.external_source(sample, batch=False, parallel=way == "parallel")
            if way == "function":
                labels = fn.python_function(labels, function=function)
            images = _cropped(files, device, fuses=way != "workers")
            pipeline.set_outputs(images, labels.gpu() if device == "cuda" else labels)
        self.pipeline = pipeline
        self._iterator = DALIClassificationIterator(
            pipeline, reader_name="Reader", auto_reset=True, prepare_first_batch=False
        )

    def __iter__(self):
        iter(self._iterator)
        return self

    def __next__(self):
        (step,) = next(self._iterator)
        return step["data"], step["label"].flatten()


def outcomes(epochs):
    """Of each step of an epoch: its batch, or the type and text of its error."""
    batches, found = iter(epochs), []
    while len(found) <= 2 * STEPS:
        try:
            found.append(next(batches))
        except StopIteration:
            return found
        except Exception as error:
            found.append((type(error), str(error)))
    raise AssertionError(f"the epoch does not end: {found[-1]}")


def check_failed_step(found, step, kind, text, crops):
    """That step alone has failed, and the others are whole."""
    assert len(found) == STEPS, found
    error_type, message = found.pop(step)
    assert isinstance(error_type, type) and issubclass(error_type, kind), message
    assert text in message, message
    check_batches(found, crops, [index for index in range(COUNT) if index // BATCH != step])


def thread_ids():
    return set(map(int, os.listdir("/proc/self/task")))


def our_threads(earlier=frozenset()):
    """Their names, but for those with the `earlier` ids, which other tests have started."""
    names = [thread.name for thread in threading.enumerate() if thread.native_id not in earlier]
    for task in thread_ids() - earlier:
        with contextlib.suppress(OSError):  # It has just ended.
            names.append(Path(f"/proc/self/task/{task}/comm").read_text())
    return [name for name in names if name.startswith("torchdali")]


def live_processes(parent=None, session=None):
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            state, *ids = Path(f"/proc/{name}/stat").read_text().rpartition(")")[2].split()[:4]
            if state != "Z" and (int(ids[0]) == parent or int(ids[2]) == session):
                found.append(int(name))
    return found


def until_none(find, seconds=15):
    """What `find` still finds after so long."""
    deadline = time.monotonic() + seconds
    while (found := find()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return found
