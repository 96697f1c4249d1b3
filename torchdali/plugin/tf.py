"""A pipeline's outputs as TensorFlow's tensors. No other module imports TensorFlow."""

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from torchdali._dali.execution.pipeline import Pipeline
from torchdali._dali.graph.missing import explain_missing_names
from torchdali._dali.plugins.host_feeds import HostFeed, Wanted, copier

__all__ = [
    "DALIDataset",
    "DALIIterator",
    "DALIIteratorWrapper",
    "DALIRawIterator",
    "dataset_compatible_tensorflow",
    "dataset_distributed_compatible_tensorflow",
    "dataset_inputs_compatible_tensorflow",
    "dataset_options",
    "serialize_pipeline",
]


def _wanted(dtype: object, shape: Any, is_sparse: bool = False) -> Wanted:
    if not isinstance(dtype, tf.DType):
        raise TypeError(f"an output's type must be a tf.DType, got {dtype!r}")
    shape = tf.TensorShape(shape)
    return Wanted(dtype.as_numpy_dtype, None if shape.rank is None else shape.as_list(), is_sparse)


def _either(name: str, new: Any, old: Any) -> Any:
    """The old arguments took lists."""
    if new is not None and old is not None:
        raise ValueError(f"{name} is given twice, under its old and its new name")
    return new if old is None else tuple(old) if isinstance(old, list) else old


class DALIDataset(tf.data.Dataset):  # type: ignore[misc]
    """A pipeline as a ``tf.data.Dataset``. Each of its iterators runs a copy, from the start.

    Args:
        pipeline: The graph and its seeds.
        output_dtypes: A ``tf.DType`` for the only output, or a tuple with one for each.
        output_shapes: Likewise, with the batch axis. A shape or an extent may be None, and axes of
            extent one may be left out.
        batch_size: Replaces the pipeline's, as do ``num_threads`` and ``device_id``.

    Batches pass through host memory, so ``fail_on_device_mismatch`` has no effect.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        output_dtypes: "tf.DType | Sequence[tf.DType] | None" = None,
        output_shapes: object = None,
        fail_on_device_mismatch: bool = True,
        *,
        batch_size: int | None = None,
        num_threads: int = 4,
        device_id: int | None = 0,
        exec_separated: bool = False,
        exec_dynamic: bool = False,
        prefetch_queue_depth: int = 2,
        cpu_prefetch_queue_depth: int = 2,
        gpu_prefetch_queue_depth: int = 2,
        dtypes: "tf.DType | Sequence[tf.DType] | None" = None,
        shapes: object = None,
    ) -> None:
        dtypes = _either("output_dtypes", output_dtypes, dtypes)
        shapes = _either("output_shapes", output_shapes, shapes)
        is_single = isinstance(dtypes, tf.DType)
        if is_single:
            dtypes, shapes = (dtypes,), (shapes,)
        if not isinstance(dtypes, (tuple, list)):
            raise TypeError(f"output_dtypes must be a tf.DType or a tuple of them, got {dtypes!r}")
        shapes = [None] * len(dtypes) if shapes is None else shapes
        if len(shapes) != len(dtypes):
            raise ValueError(f"there are {len(shapes)} output_shapes for {len(dtypes)} types")
        wanted = list(map(_wanted, dtypes, shapes))
        if exec_separated:
            prefetch_queue_depth = max(cpu_prefetch_queue_depth, gpu_prefetch_queue_depth)
        make = copier(
            pipeline, len(wanted), batch_size, num_threads, device_id, prefetch_queue_depth
        )

        def batches() -> Iterator[object]:
            for arrays in iter(HostFeed(make, wanted), None):
                yield arrays[0] if is_single else tuple(arrays)

        specs = tuple(map(tf.TensorSpec, shapes, dtypes))
        with tf.device("/cpu:0"):
            self._source = tf.data.Dataset.from_generator(
                batches, output_signature=specs[0] if is_single else specs
            )
        super().__init__(self._source._variant_tensor)

    @property
    def element_spec(self) -> "tf.TensorSpec | tuple[tf.TensorSpec, ...]":
        """The type and shape of each output."""
        return self._source.element_spec

    def _inputs(self) -> list[tf.data.Dataset]:
        return [self._source]


# Outside a v1 graph there is no node that could own a running pipeline.
_FEEDS_OF_PIPELINES: weakref.WeakKeyDictionary[object, dict[str, HostFeed]] = (
    weakref.WeakKeyDictionary()
)
_FEEDS_OF_SERIALIZED: dict[object, dict[str, HostFeed]] = {}


def _feed(source: Pipeline | bytes | None, wanted: list[Wanted], *settings: Any) -> HostFeed:
    feeds: dict[str, HostFeed] = {}
    if tf.compat.v1.executing_eagerly_outside_functions():
        known = _FEEDS_OF_PIPELINES if isinstance(source, Pipeline) else _FEEDS_OF_SERIALIZED
        feeds = known.setdefault(source, {})
    if (key := repr((wanted, settings))) not in feeds:
        feeds[key] = HostFeed(copier(source, len(wanted), *settings), wanted)
    return feeds[key]


def _padded(name: str, values: Sequence[object], count: int) -> list[object]:
    if len(values) > count:
        raise ValueError(f"{name} has {len(values)} entries for {count} dtypes")
    return [*values, *[None] * (count - len(values))]


def DALIIteratorWrapper(
    pipeline: Pipeline | None = None,
    serialized_pipeline: bytes | None = None,
    sparse: Sequence[bool] = (),
    shapes: Sequence[object] = (),
    dtypes: Sequence[tf.DType] = (),
    batch_size: int = -1,
    prefetch_queue_depth: int | dict[str, int] = 2,
    exec_dynamic: bool | None = None,
    *,
    num_threads: int = -1,
    device_id: int | None = -1,
    exec_separated: bool = False,
    cpu_prefetch_queue_depth: int = 2,
    gpu_prefetch_queue_depth: int = 2,
    enable_memory_stats: bool = False,
    name: str | None = None,
) -> list["tf.Tensor | tf.SparseTensor"]:
    """An operation that gives a pipeline's next batch each time it runs, a tensor for each output.

    An empty shape is unknown. A ``sparse`` output is a ``tf.SparseTensor``, and its samples may
    differ in shape. Settings of -1 are the pipeline's own.
    """
    if pipeline is None and serialized_pipeline is None:
        raise ValueError("give pipeline or serialized_pipeline")
    shapes = [tf.TensorShape(shape) for shape in _padded("shapes", shapes, len(dtypes))]
    known = [shape if shape.rank else None for shape in shapes]
    wanted = list(map(_wanted, dtypes, known, map(bool, _padded("sparse", sparse, len(dtypes)))))
    if exec_separated:
        prefetch_queue_depth = max(cpu_prefetch_queue_depth, gpu_prefetch_queue_depth)
    source = pipeline if serialized_pipeline is None else serialized_pipeline
    feed = _feed(source, wanted, batch_size, num_threads, device_id, prefetch_queue_depth)
    types = []
    for dtype, output in zip(dtypes, wanted, strict=True):
        types += [tf.int64, dtype, tf.int64] if output.is_sparse else [dtype]
    with tf.device("/cpu:0"):
        tensors = iter(tf.nest.flatten(tf.numpy_function(feed, [], types, name=name)))
    results = []
    for output in wanted:
        if output.is_sparse:
            rank = None if output.shape is None else len(output.shape)
            parts = [tf.ensure_shape(next(tensors), s) for s in ([None, rank], [None], [rank])]
            results.append(tf.SparseTensor(*parts))
        else:
            results.append(tf.ensure_shape(next(tensors), output.shape))
    return results


def DALIIterator() -> Callable[..., list["tf.Tensor | tf.SparseTensor"]]:
    """Returns :func:`DALIIteratorWrapper`."""
    return DALIIteratorWrapper


def DALIRawIterator() -> Callable[..., list["tf.Tensor | tf.SparseTensor"]]:
    """Like :func:`DALIIterator`, with the serialized pipeline as the first argument."""
    return functools.partial(DALIIteratorWrapper, None)


def serialize_pipeline(pipeline: Pipeline) -> bytes:
    """What ``serialized_pipeline`` takes."""
    return pipeline.serialize()


def dataset_options() -> tf.data.Options:
    """Options under which TensorFlow leaves a :class:`DALIDataset` as it is."""
    options = tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = False
    options.autotune.enabled = False
    return options


def dataset_compatible_tensorflow() -> bool:
    """Whether :class:`DALIDataset` works with this TensorFlow. It needs only its Python API."""
    return hasattr(tf.data.Dataset, "from_generator")


dataset_distributed_compatible_tensorflow = dataset_compatible_tensorflow


def dataset_inputs_compatible_tensorflow() -> bool:
    """Whether a dataset can feed a pipeline's external sources, which in torchdali it cannot."""
    return False


explain_missing_names(__name__)
