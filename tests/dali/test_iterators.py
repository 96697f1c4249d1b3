"""The PyTorch iterators, and the proxy."""

import itertools

import numpy as np
import pytest
import torch
from support.oracles.pipelines import api, feed, mixed
from support.writers.images import pillow_pixels
from torchvision.datasets import ImageFolder

from torchdali import fn, pipeline_def, types
from torchdali.plugin.pytorch import (
    DALIClassificationIterator,
    DALIGenericIterator,
    DALIRaggedIterator,
    LastBatchPolicy,
    feed_ndarray,
)
from torchdali.plugin.pytorch.experimental import proxy

pytestmark = pytest.mark.filterwarnings("ignore")


def numbered(dali, count, batch_size, checkpoint=None, **reader):
    pipeline = dali.Pipeline(batch_size, 1, None, checkpoint=checkpoint)
    with pipeline:
        pipeline.set_outputs(
            *dali.fn.readers.file(files=[__file__] * count, name="Reader", **reader)
        )
    return pipeline


def labels(steps):
    return [[outputs["label"].flatten().tolist() for outputs in step] for step in steps]


@pytest.mark.parametrize("policy", ["FILL", "PARTIAL", "DROP"])
@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("auto_reset", [False, True])
@pytest.mark.slow
def test_epochs_are_dalis(policy, padded, auto_reset):
    def epochs(package, count, batch_size, shards, ids, sticks, by_size):
        dali = api(package)
        reader = {"num_shards": shards, "stick_to_shard": sticks, "pad_last_batch": padded}
        pipelines = [numbered(dali, count, batch_size, shard_id=shard, **reader) for shard in ids]
        sizing = (
            {"size": count, "last_batch_padded": padded} if by_size else {"reader_name": "Reader"}
        )
        iterator = dali.pytorch.DALIClassificationIterator(
            pipelines,
            auto_reset=auto_reset,
            last_batch_policy=dali.pytorch.LastBatchPolicy[policy],
            **sizing,
        )
        return [(len(iterator), int(iterator._size), labels(iterator)) for _ in range(5)]

    shardings = [(1, [0]), (2, [1]), (3, [0, 1, 2]), (4, [0])]
    for (count, batch), (shards, ids), sticks in itertools.product(
        [(12, 3), (13, 2), (26, 6)], shardings, (False, True)
    ):
        for by_size in {False, len(ids) == shards}:
            case = count, batch, shards, ids, sticks, by_size
            # DALI's later epochs drift if dropping leaves a whole batch of padding unread.
            leaves_padding = count % shards and count // shards % batch == 0
            end = 1 if policy == "DROP" and padded and leaves_padding and not by_size else None
            assert epochs("torchdali", *case)[:end] == epochs("nvidia.dali", *case)[:end], case


@pytest.mark.parametrize("policy", LastBatchPolicy)
@pytest.mark.parametrize("auto_reset", [False, True])
def test_a_trainer_that_counts_its_steps_gets_full_epochs(policy, auto_reset, recwarn):
    pipeline = numbered(api("torchdali"), 10, 4, pad_last_batch=True)
    iterator = DALIClassificationIterator(
        pipeline, reader_name="Reader", last_batch_policy=policy, auto_reset=auto_reset
    )
    epochs = [labels(itertools.islice(iter(iterator), len(iterator))) for _ in range(4)]
    assert len(epochs[0]) == len(iterator) >= 2
    assert epochs == [epochs[0]] * 4
    assert not recwarn


@pytest.mark.parametrize("taken", [0, 2, 3, 4])
def test_checkpoints(taken):
    def build(checkpoint=None):
        pipeline = numbered(api("torchdali"), 11, 4, checkpoint, random_shuffle=True)
        return DALIClassificationIterator(pipeline, reader_name="Reader", auto_reset=True)

    iterator = build()
    list(itertools.islice(iterator, taken))
    resumed = build(*iterator.checkpoints())
    assert [labels(resumed) for _ in range(3)] == [labels(iterator) for _ in range(3)]


def test_a_subclass_may_override_next():
    class Pairs(DALIClassificationIterator):
        def __next__(self):
            return super().__next__()[0]["label"].flatten().tolist()

    assert list(Pairs(numbered(api("torchdali"), 4, 2), reader_name="Reader")) == [[0, 1], [2, 3]]


def test_batches_are_never_written_again(where):
    @pipeline_def(batch_size=2)
    def graph():
        steps = fn.external_source(lambda step: np.full((2, 3), step, np.int32), device=where)
        return steps, steps, types.Constant([7, 8], device=where)

    iterator, kept = DALIGenericIterator(graph(), ["a", "b", "c"], size=20), []
    for (outputs,) in iterator:
        assert outputs["c"].tolist() == [[7, 8]] * 2
        outputs["b"].zero_(), outputs["c"].zero_()
        kept.append(outputs["a"])
    assert [int(batch.float().mean()) for batch in kept] == list(range(10))
    assert kept[0].is_cuda == (where == "gpu")


def test_ragged_outputs(where):
    samples = [np.arange(6).reshape(2, 3), np.ones((1, 4), int)]

    @pipeline_def(batch_size=2)
    def graph():
        node = feed(api("torchdali"), samples, where=where)
        return node, node, node.shape()

    tags = [
        DALIRaggedIterator.SPARSE_LIST_TAG,
        DALIRaggedIterator.SPARSE_COO_TAG,
        DALIRaggedIterator.DENSE_TAG,
    ]
    (outputs,) = next(DALIRaggedIterator(graph(), ["list", "coo", "shape"], output_types=tags))
    assert [sample.tolist() for sample in outputs["list"]] == [
        sample.tolist() for sample in samples
    ]
    assert outputs["coo"].to_dense().tolist() == [[[0, 1, 2, 0], [3, 4, 5, 0]], [[1] * 4, [0] * 4]]
    assert outputs["shape"].tolist() == [[2, 3], [1, 4]]
    with pytest.raises(ValueError, match=r"'a'.*DALIRaggedIterator"):
        next(DALIGenericIterator(graph(), ["a", "b", "c"]))


def test_feed_ndarray(where):
    data = np.arange(12, dtype=np.float32).reshape(2, 6)
    (batch,) = pipeline_def(lambda: fn.external_source(lambda: data, device=where))(
        batch_size=2
    ).run()
    target = torch.zeros(2, 6, device="cuda" if where == "gpu" else "cpu")
    assert feed_ndarray(batch.as_tensor(), target).tolist() == data.tolist()
    assert feed_ndarray(batch[1], target[0]).tolist() == data[1].tolist()
    with pytest.raises(ValueError, match="cannot copy"):
        feed_ndarray(batch, target.int())


def read_path(path):
    return np.frombuffer(path.encode(), np.uint8)


@pytest.mark.parametrize("workers", [0, 2])
def test_the_proxy(workers, folder, where):
    @pipeline_def(batch_size=5)
    def graph():
        encoded = fn.io.file.read(fn.external_source(name="paths", no_copy=True))
        images = fn.decoders.image(encoded, device=mixed(where))
        return fn.crop(images, crop=(9, 9), crop_pos_x=0, crop_pos_y=0)

    with proxy.DALIServer(graph()) as server:
        dataset = ImageFolder(folder, server.proxy, loader=read_path)
        loader = proxy.DataLoader(server, dataset, batch_size=5, num_workers=workers)
        next(iter(loader))
        images, targets = (torch.cat(parts) for parts in zip(*loader, strict=True))
    assert targets.tolist() == dataset.targets
    assert torch.equal(
        images.cpu(), torch.stack([pillow_pixels(path)[:9, :9] for path, _ in dataset.samples])
    )


def test_the_proxy_raises_an_error_that_is_due_before_it_fetches_more():
    """After a worker's death, a further batch may never come."""
    asked = []

    class Numbers(torch.utils.data.Dataset):
        def __getitem__(self, index):
            asked.append(index)
            return server.proxy(np.int32(6 // (index - 1)))

    graph = pipeline_def(lambda: fn.external_source(name="x"))
    with proxy.DALIServer(graph(batch_size=1)) as server:
        batches = iter(proxy.DataLoader(server, Numbers(), sampler=range(4)))
        assert next(batches).item() == -6
        with pytest.raises(ZeroDivisionError):
            next(batches)
        assert asked == [0, 1]
        assert [batch.item() for batch in batches] == [6, 3]
