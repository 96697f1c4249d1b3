"""Run by test_tensorflow.py under `torchdali run`. Prints the outcome of each check."""

import json
import sys
import traceback

import numpy as np
import pytest
from nvidia.dali import fn, pipeline_def, types

assert "tensorflow" not in sys.modules

import nvidia.dali.plugin.tf as dali_tf  # noqa: E402
import tensorflow as tf  # noqa: E402

FOLDER, WHERE = sys.argv[1:]
NHWC, NCHW = (4, 8, 6, 3), (4, 3, 8, 6)
TYPES = tf.float32, tf.int64


@pipeline_def(batch_size=4, num_threads=2, seed=5)
def pictures(layout="HWC"):
    files, labels = fn.readers.file(file_root=FOLDER, random_shuffle=True)
    images = fn.decoders.image(files, device="mixed" if WHERE == "gpu" else "cpu")
    images = fn.random_resized_crop(images, size=[8, 6])
    images = fn.crop_mirror_normalize(images, std=255, output_layout=layout)
    return images, fn.cast(labels, dtype=types.INT64)


@pipeline_def(batch_size=2)
def ragged():
    samples = [np.float32([[1, 2]]), np.float32([[3, 0], [5, 6]])]
    return fn.external_source([samples, samples[::-1]])


def assert_are_the_first(batches, pipeline):
    assert len(batches) > 1
    for batch in batches:
        for ours, output in zip(batch, pipeline.run(), strict=True):
            expected = output.as_cpu().as_array()
            assert np.asarray(ours).dtype == expected.dtype
            np.testing.assert_array_equal(np.ravel(ours), expected.ravel())


def check_alias():
    assert dali_tf.__name__ == "torchdali.plugin.tf"


def check_eager():
    for layout, shape in (("HWC", NHWC), ("CHW", NCHW)):
        dataset = dali_tf.DALIDataset(pictures(layout), TYPES, (shape, (4,)), batch_size=4)
        assert isinstance(dataset, tf.data.Dataset)
        assert dataset.element_spec == tuple(map(tf.TensorSpec, (shape, (4,)), TYPES))
        for _ in range(2):
            batches = list(dataset.with_options(dali_tf.dataset_options()).take(7))
            assert [tensor.shape for tensor in batches[0]] == [shape, (4,)]
            assert_are_the_first(batches, pictures(layout))


def check_shapes():
    for batch_size, shapes, expected in [
        (None, None, [NHWC, (4, 1)]),
        (3, ((None, 8, None, 3), (None,)), [(3, 8, 6, 3), (3,)]),
        (1, ((8, 6, 3), ()), [(8, 6, 3), ()]),
    ]:
        dataset = dali_tf.DALIDataset(
            pictures(), dtypes=[*TYPES], shapes=shapes, batch_size=batch_size
        )
        assert [tensor.shape for tensor in next(iter(dataset))] == expected


def check_a_finite_source():
    source = pipeline_def(lambda: fn.external_source(np.arange(6).reshape(3, 2)))
    dataset = dali_tf.DALIDataset(source(batch_size=2), tf.int64, (2,))
    assert [batch.numpy().tolist() for batch in dataset.repeat(2)] == [[0, 1], [2, 3], [4, 5]] * 2


def check_function():
    batches = iter(dali_tf.DALIDataset(pictures(), TYPES, (NHWC, (4, 1))))
    step = tf.function(lambda: next(batches))
    assert_are_the_first([step() for _ in range(3)], pictures())

    @tf.function
    def total(dataset):
        result = tf.constant(0, tf.int64)
        for _, labels in dataset.take(3):
            result += tf.reduce_sum(labels)
        return result

    pipeline = pictures()
    expected = sum(pipeline.run()[1].as_array().sum() for _ in range(3))
    assert total(dali_tf.DALIDataset(pictures(), TYPES)) == expected


def check_keras():
    @pipeline_def(batch_size=16, seed=0)
    def signs():
        labels = fn.random.coin_flip(dtype=types.INT64)
        return fn.random.normal(shape=[3]) + (labels * 4.0 - 2), labels

    dataset = dali_tf.DALIDataset(signs(), TYPES, ((16, 3), (16,)))
    model = tf.keras.Sequential([tf.keras.layers.Dense(2, "softmax")])
    model.compile(tf.keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(dataset, epochs=2, steps_per_epoch=10, verbose=0)
    assert model.evaluate(dataset, steps=4, verbose=0)[1] > 0.9


def check_the_operation():
    pipeline = pictures()

    def step():
        return dali_tf.DALIIterator()(pipeline=pipeline, shapes=[NHWC, ()], dtypes=[*TYPES])

    traced = tf.function(step)
    assert_are_the_first([step(), traced(), traced(), step()], pictures())


def check_sessions():
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        stored = dali_tf.serialize_pipeline(pictures("CHW"))
        how = {"shapes": [NCHW, (4,)], "dtypes": TYPES, "device_id": 0}
        fetches = [
            dali_tf.DALIIterator()(serialized_pipeline=stored, **how),
            dali_tf.DALIRawIterator()(stored, **how),
        ]
        dataset = dali_tf.DALIDataset(pictures("CHW"), TYPES, (NCHW, (4,)))
        iterator = v1.data.make_initializable_iterator(dataset)
        fetches += [iterator.get_next(), v1.data.make_one_shot_iterator(dataset).get_next()]
        with v1.Session() as session:
            session.run(iterator.initializer)
            for tensors in fetches:
                assert [(t.shape, t.dtype) for t in tensors] == [(NCHW, TYPES[0]), ((4,), TYPES[1])]
                assert_are_the_first([session.run(tensors) for _ in range(3)], pictures("CHW"))


def check_sparse():
    pipeline = ragged()
    how = {"pipeline": pipeline, "dtypes": [tf.float32], "sparse": [True]}
    (boxes,) = dali_tf.DALIIterator()(**how)
    assert len(boxes.values) == 6
    assert tf.sparse.to_dense(boxes).numpy().tolist() == [[[1, 2], [0, 0]], [[3, 0], [5, 6]]]
    (boxes,) = tf.function(lambda: dali_tf.DALIIterator()(**how))()
    assert boxes.indices[-1].numpy().tolist() == [1, 0, 1]
    with pytest.raises(tf.errors.OutOfRangeError):
        tf.function(lambda: dali_tf.DALIIterator()(**how))()


def check_errors():
    for pipeline, dtypes, shapes, message in [
        (pictures, TYPES, (NCHW, None), r"output 0 .* \[4, 8, 6, 3\], .* as \[4, 3, 8, 6\]"),
        (pictures, (tf.float32, tf.int32), (None, None), "output 1 .* int64, .* declared as int32"),
        (pictures, (tf.float32,), (None,), "1 dtypes for 2 outputs"),
        (pictures, ("float", "int"), (None, None), "must be a tf.DType"),
        (ragged, (tf.float32,), (None,), "output 0 .* must have one shape"),
    ]:
        with pytest.raises(Exception, match=message):
            next(iter(dali_tf.DALIDataset(pipeline(), dtypes, shapes)))
        with pytest.raises(Exception, match=message):
            dali_tf.DALIIterator()(pipeline(), shapes=shapes, dtypes=dtypes)


outcomes = {}
for name, check in list(globals().items()):
    if name.startswith("check_"):
        try:
            check()
            outcomes[name] = "passed"
        except (Exception, pytest.fail.Exception):
            outcomes[name] = traceback.format_exc()
print(json.dumps(outcomes))
