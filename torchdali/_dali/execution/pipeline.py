"""The Pipeline class: a graph, its settings, and the ways to run it."""

import contextlib
import enum
import os
import secrets
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch

from torchdali._dali.data.batch import Batch
from torchdali._dali.data.enums import DALIDataType, OperatorConcurrency, StreamPolicy, to_dali_type
from torchdali._dali.execution import storing
from torchdali._dali.execution.dot import dot_of
from torchdali._dali.execution.executor import Executor, start_producer
from torchdali._dali.execution.fitting import GraphFit
from torchdali._dali.execution.plan import Plan
from torchdali._dali.execution.report import PipelineReport
from torchdali._dali.execution.statistics import MemoryStatistics, Peaks
from torchdali._dali.execution.tensors import TensorList, tensor_list
from torchdali._dali.graph.building import building
from torchdali._dali.graph.nodes import DataNode, Op, as_node, check_scope, seed_of
from torchdali._dali.ops.external import Given
from torchdali._dali.ops.producers import Producer, Setup
from torchdali._dali.ops.readers.reading import Reader
from torchdali._engine.devices import choose_device, usable_cores
from torchdali._runtime.native import require_kernels
from torchdali._runtime.streams import hand_over

CPU_ONLY_DEVICE_ID = -99999
_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")


class PipelineAPIType(enum.Enum):
    """DALI's three ways to run a pipeline, which torchdali lets you mix."""

    BASIC = 0
    ITERATOR = 1
    SCHEDULED = 2


_Path = str | os.PathLike[str]


def positive_integer(name: str, value: object) -> int:
    if not isinstance(value, (int, np.integer)) or value < 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}")
    return int(value)


def _positive_or_unset(name: str, value: object) -> int | None:
    return None if value in (None, -1) else positive_integer(name, value)


def _deepest(depth: int | dict[str, int]) -> int:
    """DALI's dictionary has a depth for each of its two queues, where we have one."""
    return positive_integer(
        "prefetch_queue_depth", max(depth.values()) if isinstance(depth, dict) else depth
    )


def _setting(name: str, meaning: str) -> property:
    """A read-only property for the attribute of this name with an underscore."""
    return property(lambda self: getattr(self, f"_{name}"), doc=meaning)


def _with_open_signature(method: Callable[_Given, _Result]) -> Callable[_Given, _Result]:
    """Keeps the `(*args, **kwargs)` of release 0.1.0. The method still refuses wrong arguments."""

    def forward(*args: _Given.args, **kwargs: _Given.kwargs) -> _Result:
        return method(*args, **kwargs)

    forward.__name__, forward.__doc__ = method.__name__, method.__doc__
    return forward


class Pipeline:
    """A graph of operators that makes batches, with DALI's interface.

    Args:
        batch_size: The most samples in a batch.
        num_threads: Native threads, for reading and for operators on the CPU.
        device_id: The GPU. With None, a graph that needs one takes the current one.
        seed: Of all random operators that have none of their own. By default it is random.
        prefetch_queue_depth: How many batches are made ahead.
        enable_memory_stats: Gathers what :meth:`executor_statistics` gives.
        checkpoint: What :meth:`checkpoint` returned, to go on from there.
        py_num_workers: Processes for each parallel external source.
        py_start_method: How they start: ``"fork"``, ``"spawn"`` or ``"forkserver"``.
        output_dtype: Checked on each batch, as are ``output_ndim`` and ``output_layout``.

    DALI's other arguments tune its executor, and have no effect here.
    """

    def __init__(
        self,
        batch_size: int | None = None,
        num_threads: int | None = None,
        device_id: int | None = None,
        seed: int | None = None,
        exec_pipelined: bool = True,
        prefetch_queue_depth: int | dict[str, int] = 2,
        exec_async: bool = True,
        bytes_per_sample: int = 0,
        set_affinity: bool = False,
        max_streams: int | None = None,
        default_cuda_stream_priority: int | None = None,
        *,
        enable_memory_stats: bool = False,
        enable_checkpointing: bool = False,
        checkpoint: bytes | str | None = None,
        py_num_workers: int = 1,
        py_start_method: str = "fork",
        py_callback_pickler: object = None,
        output_dtype: DALIDataType | Sequence[DALIDataType | None] | None = None,
        output_ndim: int | Sequence[int | None] | None = None,
        output_layout: str | Sequence[str | None] | None = None,
        exec_dynamic: bool | None = None,
        experimental_exec_dynamic: bool | None = None,
        stream_policy: StreamPolicy | None = None,
        concurrency: OperatorConcurrency | None = None,
    ) -> None:
        self._max_batch_size = _positive_or_unset("batch_size", batch_size)
        self._num_threads = _positive_or_unset("num_threads", num_threads)
        self._device_id = (
            None if device_id in (None, -1, CPU_ONLY_DEVICE_ID) else int(device_id or 0)
        )
        self._seed = seed_of(seed)
        self._prefetch_queue_depth = prefetch_queue_depth
        depth = _deepest(prefetch_queue_depth)
        self._depth = depth if exec_pipelined else 1
        self._exec_pipelined, self._exec_async = exec_pipelined, exec_async
        self._exec_dynamic = False not in (exec_dynamic, experimental_exec_dynamic)
        if py_start_method not in ("fork", "spawn", "forkserver"):
            raise ValueError(
                f"py_start_method must be 'fork', 'spawn' or 'forkserver', got {py_start_method!r}"
            )
        self._py_num_workers, self._py_start_method = py_num_workers, py_start_method
        self._py_callback_pickler = py_callback_pickler
        self._expected = {"dtype": output_dtype, "ndim": output_ndim, "layout": output_layout}
        self._checked = [what for what, wanted in self._expected.items() if wanted is not None]
        self._checkpoint = checkpoint
        self._set_affinity, self._enable_memory_stats = set_affinity, enable_memory_stats
        self._max_streams = max_streams
        self._default_cuda_stream_priority = default_cuda_stream_priority
        self._stream_policy, self._concurrency = stream_policy, concurrency
        self._graph_seed = secrets.randbits(63) if self._seed is None else self._seed
        self._output_nodes: list[DataNode] | None = None
        self._sinks: list[Op] = []
        self._fed: defaultdict[str, deque[Given]] = defaultdict(deque)
        self._made_plan: Plan | None = None
        self._producers: dict[Op, Producer] = {}
        self._executor: Executor | None = None
        self._restored: storing.Checkpoint | None = None

    max_batch_size = batch_size = _setting("max_batch_size", "The most samples in a batch.")
    num_threads = _setting("num_threads", "The number of native threads.")
    device_id = _setting("device_id", "The index of the GPU, or None.")
    seed = _setting("seed", "The seed that was given, or None.")
    prefetch_queue_depth = _setting("prefetch_queue_depth", "How many batches are made ahead.")
    exec_pipelined = _setting("exec_pipelined", "As given.")
    exec_async = _setting("exec_async", "As given.")
    exec_dynamic = _setting("exec_dynamic", "As given.")
    py_num_workers = _setting("py_num_workers", "As given.")
    py_start_method = _setting("py_start_method", "As given.")
    cpu_queue_size = gpu_queue_size = _setting("depth", "How many batches are made ahead.")
    set_affinity = _setting("set_affinity", "As given.")
    enable_memory_stats = _setting("enable_memory_stats", "As given.")
    max_streams = _setting("max_streams", "As given.")
    default_cuda_stream_priority = _setting("default_cuda_stream_priority", "As given.")
    stream_policy = _setting("stream_policy", "As given.")
    concurrency = _setting("concurrency", "As given.")

    @property
    def exec_separated(self) -> bool:
        """Whether ``prefetch_queue_depth`` was given as a dictionary."""
        return isinstance(self._prefetch_queue_depth, dict)

    def output_dtype(self) -> list[DALIDataType | None]:
        """The type that was declared for each output, or None."""
        return [self._declared("dtype", place) for place in range(self.num_outputs)]

    def output_ndim(self) -> list[int | None]:
        """The rank that was declared for each output, or None."""
        return [self._declared("ndim", place) for place in range(self.num_outputs)]

    def _declared(self, what: str, place: int) -> Any:
        """What `output_dtype`, `output_ndim` or `output_layout` says of one output."""
        expected = self._expected[what]
        return expected[place] if isinstance(expected, (list, tuple)) else expected

    def enable_api_check(self, enable: bool) -> None:
        """Does nothing: the ways to run a pipeline may be mixed."""

    @_with_open_signature
    def executor_statistics(self) -> dict[str, Peaks]:
        """With ``enable_memory_stats=True``, the most bytes that each operator's outputs have had.

        ``real_memory_size`` is for a batch, and ``max_real_memory_size`` for a sample. The
        ``reserved`` sizes equal those. A step that is fused into a later one has none.
        """
        self.build()
        statistics = self._plan().statistics
        return {} if statistics is None else statistics.by_operator()

    @_with_open_signature
    def external_source_shm_statistics(self) -> dict[str, list[int]]:
        """Lists no buffers: parallel sources send their data through pipes."""
        return {"capacities": [], "per_sample_capacities": []}

    @_with_open_signature
    def output_stream(self) -> torch.cuda.Stream | None:
        """The current stream of the pipeline's GPU, if it uses one. Outputs are complete on any."""
        self.build()
        return torch.cuda.current_stream(self._device_id) if self._plan().uses_gpu else None

    @_with_open_signature
    def save_graph_to_dot_file(
        self,
        filename: _Path,
        *,
        show_tensors: bool = False,
        show_ids: bool | None = None,
        use_colors: bool = False,
    ) -> None:
        """Writes the graph for Graphviz to `filename`.

        The keyword `show_tensors` adds a box for each output, and `use_colors` tells the devices
        apart. `show_ids` is obsolete.
        """
        Path(filename).write_text(dot_of(self._plan(), show_tensors, use_colors), "utf-8")

    @property
    def is_restored_from_checkpoint(self) -> bool:
        """Whether a checkpoint was given."""
        return self._checkpoint is not None

    @property
    def num_outputs(self) -> int:
        """The number of outputs."""
        return len(self._plan().outputs)

    @staticmethod
    def current() -> "Pipeline | None":
        """The pipeline whose graph is being written."""
        return building.pipelines[-1] if building.pipelines else None

    @staticmethod
    def push_current(pipeline: "Pipeline") -> "Pipeline | None":
        """Makes a pipeline the current one, and returns the one before."""
        before = Pipeline.current()
        building.pipelines.append(pipeline)
        return before

    @staticmethod
    def pop_current() -> None:
        """Undoes :meth:`push_current`."""
        building.pipelines.pop()

    def __enter__(self) -> "Pipeline":
        self.push_current(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self.pop_current()

    def define_graph(self) -> object:
        """A subclass writes its graph here, and returns the outputs."""
        raise NotImplementedError(
            "the pipeline has no graph: call set_outputs, or define define_graph"
        )

    def iter_setup(self) -> None:
        """Called before each iteration is queued. A subclass may call :meth:`feed_input` here."""

    def set_outputs(self, *output_data_nodes: object) -> None:
        """Chooses the outputs: nodes, numbers or arrays."""
        if self._made_plan is not None:
            raise RuntimeError("the outputs cannot change once the pipeline is built")
        for place, output in enumerate(output_data_nodes):
            if isinstance(output, (list, tuple)) and any(
                isinstance(item, DataNode) for item in output
            ):
                raise TypeError(
                    f"output {place} is a {type(output).__name__} of nodes; unpack it with *"
                )
        nodes = list(map(as_node, output_data_nodes))
        for place, node in enumerate(nodes):
            check_scope(node, None, f"as output {place}")
        self._output_nodes = nodes

    def add_sink(self, edge: DataNode) -> None:
        """Makes a node's operator run even if no output needs it."""
        self._sinks.append(edge._op)

    def _set_returned_outputs(self, returned: object) -> None:
        if returned is not None:
            self.set_outputs(*(returned if isinstance(returned, (list, tuple)) else [returned]))

    def _plan(self) -> Plan:
        """The graph's plan. The first call writes the graph if need be, and fixes it."""
        if self._made_plan is None:
            if self._output_nodes is None:
                with self:
                    self._set_returned_outputs(self.define_graph())
            if not self._output_nodes:
                raise ValueError("the pipeline has no outputs")
            plan = Plan(self._output_nodes, self._sinks, self._graph_seed)
            if self._enable_memory_stats:
                plan.statistics = MemoryStatistics()
            if self._checkpoint is not None:
                self._restored = storing.read_checkpoint(plan, self._checkpoint)
            self._made_plan = plan
        return self._made_plan

    def _needed_batch_size(self) -> int:
        if self._max_batch_size is None:
            raise ValueError("the pipeline needs a batch_size")
        return self._max_batch_size

    def _start_producer(self, op: Op, seed: int) -> Producer:
        python = self._py_num_workers, self._py_start_method, self._py_callback_pickler
        return start_producer(
            op, Setup(self._needed_batch_size(), seed, self._fed[op.outputs()[0].name], *python)
        )

    def _start_producers(self, only_parallel: bool) -> None:
        plan = self._plan()
        for op in plan.ops:
            wanted = op.declaration.is_producer and (
                op.arguments.get("parallel") or not only_parallel
            )
            if wanted and op not in self._producers:
                self._producers[op] = self._start_producer(op, plan.seeds.get(op, 0))

    def start_py_workers(self) -> None:
        """Starts the processes of parallel external sources. :meth:`build` does so too."""
        self._start_producers(only_parallel=True)

    def _choose_gpu(self) -> torch.device:
        gpu = choose_device("cuda" if self._device_id is None else self._device_id)
        require_kernels(gpu)
        self._device_id = gpu.index
        return gpu

    def build(self) -> None:
        """Lists the readers' files, and starts threads. Running the pipeline does so too."""
        if self._executor is not None:
            return
        plan, batch_size = self._plan(), self._needed_batch_size()
        self.start_py_workers()
        self._start_producers(only_parallel=False)
        producers = {op: self._producers[op] for op in plan.ops if op in self._producers}
        gpu = self._choose_gpu() if plan.uses_gpu else None
        threads = self._num_threads or usable_cores()
        executor = Executor(plan, producers, batch_size, threads, self._depth, gpu)
        if self._restored is not None:
            executor.restore(self._restored.place)
        self._executor = executor

    def _built(self) -> Executor:
        self.build()
        assert self._executor is not None
        return self._executor

    def report(self) -> PipelineReport:
        """Says whether the graph is fused and, if not, which operator prevents it.

        It opens no file, and works before the first run. A graph stops being fused, and the report
        changes, if a node later gives values that no program can take.
        """
        return GraphFit(self._plan()).report if self._executor is None else self._executor.report()

    def reader_meta(self, name: str | None = None) -> dict[str, Any]:
        """A reader's size and sharding or, without a name, those of all readers by name."""
        self.build()
        readers = {
            op.outputs()[0].name: producer.order.meta()
            for op, producer in self._producers.items()
            if isinstance(producer, Reader)
        }
        if name is not None and name not in readers:
            raise KeyError(f"the pipeline has no reader named {name!r}; it has {list(readers)}")
        return readers if name is None else readers[name]

    def epoch_size(self, name: str | None = None) -> Any:
        """A reader's number of samples, with padding or, without a name, those of all by name."""
        if name is not None:
            return self.reader_meta(name)["epoch_size_padded"]
        return {name: meta["epoch_size_padded"] for name, meta in self.reader_meta().items()}

    def feed_input(
        self,
        data_node: DataNode | str,
        data: object,
        layout: str | None = None,
        cuda_stream: object = None,
        use_copy_kernel: bool = False,
    ) -> None:
        """Queues a copy of a batch for an external source, given by its node or its name."""
        name = data_node.name if isinstance(data_node, DataNode) else data_node
        self._check_input(name)
        self._fed[name].append(Given(data, layout, cuda_stream))

    def _inputs(self) -> list[Op]:
        """The external sources that `feed_input` can feed."""
        sources = (op for op in self._plan().ops if op.declaration.is_fed)
        return [op for op in sources if "source" not in op.arguments]

    def _check_input(self, name: str) -> None:
        if name not in (names := [op.outputs()[0].name for op in self._inputs()]):
            raise KeyError(f"{name!r} is not an external source that can be fed; those are {names}")

    def input_feed_count(self, input_name: str) -> int:
        """How many batches to feed before the first run, to make full use of prefetching."""
        self._check_input(input_name)
        return self._depth

    def run(self, cuda_stream: object = None, /, **pipeline_inputs: object) -> tuple[Any, ...]:
        """Returns the next batch, a TensorList for each output, or raises StopIteration.

        Keywords feed the external sources of those names. Outputs are complete, and stay valid.
        """
        executor = self._built()
        for name, data in pipeline_inputs.items():
            self.feed_input(name, data)
        executor.schedule(self.iter_setup)
        return self.share_outputs(cuda_stream)

    def schedule_run(self) -> None:
        """Queues iterations without waiting for any."""
        self._built().schedule(self.iter_setup, at_least=1)

    _prefetch = schedule_run

    def share_outputs(self, cuda_stream: object = None) -> tuple[Any, ...]:
        """Waits for the oldest queued iteration, and returns its outputs."""
        return self._deliver(self._built().take(), self._plan().outputs, cuda_stream)

    outputs = share_outputs

    def _deliver(
        self, batches: list[Batch], nodes: list[DataNode], cuda_stream: object
    ) -> tuple[TensorList, ...]:
        """Checks an iteration's batches, and gives them as TensorLists."""
        results = []
        for place, (batch, node) in enumerate(zip(batches, nodes, strict=True)):
            self._check_output(place, batch)
            hand_over(batch.device, batch.data)
            results.append(tensor_list(batch, node.device))
            if cuda_stream is not None and batch.device.type == "cuda":
                results[-1].set_order(cuda_stream)
        return tuple(results)

    def _check_output(self, place: int, batch: Batch) -> None:
        for what in self._checked:
            wanted = self._declared(what, place)
            if wanted not in (None, ""):
                found = to_dali_type(batch.dtype) if what == "dtype" else getattr(batch, what)
                if found != wanted:
                    raise ValueError(
                        f"output {place} has the {what} {found!s}, and output_{what} is {wanted!s}"
                    )

    def release_outputs(self) -> None:
        """Does nothing: outputs are never written again, and are freed when you drop them."""

    def reset(self) -> None:
        """Starts the next epoch of the external sources, once one has raised StopIteration."""
        if self._executor is not None:
            self._executor.reset()

    def empty(self) -> bool:
        """Whether no iteration is queued."""
        return not self._executor

    @contextlib.contextmanager
    def _check_api_type_scope(self, kind: PipelineAPIType) -> Iterator[None]:
        yield  # Subclasses of DALI's iterators use this.

    def serialize(
        self, define_graph: Callable[[], object] | None = None, filename: _Path | None = None
    ) -> bytes:
        """The graph, its settings and its seeds, as data. Python callbacks cannot be stored."""
        if define_graph is not None:
            with self:
                self._set_returned_outputs(define_graph())
        names = "num_threads", "device_id", "seed", "prefetch_queue_depth"
        settings = {
            "batch_size": self._max_batch_size,
            **{n: getattr(self, f"_{n}") for n in names},
        }
        return _saved(storing.write_pipeline(self._plan(), settings), filename)

    @classmethod
    def deserialize(
        cls,
        serialized_pipeline: bytes | str | None = None,
        filename: _Path | None = None,
        **kwargs: Any,
    ) -> "Pipeline":
        """A pipeline from what :meth:`serialize` gave. Keywords replace its stored settings."""
        if serialized_pipeline is None and filename is not None:
            serialized_pipeline = Path(filename).read_bytes()
        elif serialized_pipeline is None or filename is not None:
            raise ValueError("give either serialized_pipeline or filename")
        settings, outputs, sinks = storing.read_pipeline(serialized_pipeline)
        pipeline = cls(**(settings | kwargs))
        pipeline._output_nodes, pipeline._sinks = outputs, sinks
        return pipeline

    def deserialize_and_build(self, serialized_pipeline: bytes | str) -> None:
        """Gives this pipeline a stored graph, and builds it."""
        _, outputs, self._sinks = storing.read_pipeline(serialized_pipeline)
        self.set_outputs(*outputs)
        self.build()

    def checkpoint(self, filename: _Path | None = None) -> bytes:
        """The state after the last batch that was returned, for the ``checkpoint`` argument."""
        return _saved(self._checkpoint_with(None), filename)

    def _checkpoint_with(self, iterator_state: Mapping[str, object] | None) -> bytes:
        place = self._built().delivered
        if None in place.states:
            warnings.warn(
                "the checkpoint lacks the place of an external source: only a callable that takes "
                "the iteration or a SampleInfo can be resumed",
                stacklevel=3,
            )
        return storing.write_checkpoint(self._plan(), place, iterator_state)


def _saved(content: bytes, filename: _Path | None) -> bytes:
    if filename is not None:
        Path(filename).write_bytes(content)
    return content
