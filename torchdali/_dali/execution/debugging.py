"""``debug=True``: the graph function runs for each batch, and each node holds its data at once."""

from collections.abc import Callable
from typing import Any

from torchdali._dali.data.op_context import OpContext
from torchdali._dali.execution.executor import draw_from
from torchdali._dali.execution.iteration import Iteration, use_context_and_stream
from torchdali._dali.execution.pipeline import Pipeline
from torchdali._dali.execution.tensors import tensor_list
from torchdali._dali.graph.building import building
from torchdali._dali.graph.errors import Unsupported
from torchdali._dali.graph.nodes import DataNode, Op, as_node
from torchdali._dali.graph.plan import Plan, operator_seed, separate
from torchdali._dali.graph.report import PipelineReport
from torchdali._dali.ops.readers.reading import Reader
from torchdali._engine.devices import usable_cores
from torchdali._io.blocking_pool import BlockingPool

_NO_CHECKPOINTS = "a pipeline with debug=True has no checkpoints; use debug=False for this"


class DebugPipeline(Pipeline):
    """An operator is known from run to run by its place among those of its kind."""

    def __init__(self, graph: Callable[[], Any], **settings: Any) -> None:
        super().__init__(**settings)
        if self._checkpoint is not None:
            raise Unsupported(_NO_CHECKPOINTS)
        self._graph = graph
        self._context: OpContext | None = None
        self._number = 0
        self._has_ended = False
        self._ready: list[Any] = []  # The outputs of a run that was made to find the readers.
        self._readers: dict[str, Any] = {}

    def build(self) -> None:
        if self._max_batch_size is None:
            raise ValueError("the pipeline needs a batch_size")

    def _plan(self) -> Plan:
        raise Unsupported(
            "a pipeline with debug=True has no stored graph; use debug=False for this"
        )

    def report(self) -> PipelineReport:
        reason = "with debug=True, each operator makes its data at once"
        return PipelineReport(fused=False, reason=reason, remedy="use debug=False")

    def _checkpoint_with(self, iterator_state: Any) -> bytes:
        raise Unsupported(_NO_CHECKPOINTS)

    def _check_input(self, name: str) -> None:
        pass

    def schedule_run(self) -> None:
        self.build()

    def empty(self) -> bool:
        return not self._ready

    def reset(self) -> None:
        for producer in self._producers.values() if self._has_ended else ():
            producer.reset()
        self._has_ended = False

    def reader_meta(self, name: str | None = None) -> dict[str, Any]:
        if self._number == 0:
            self._ready.append(self.share_outputs())
        return self._readers if name is None else self._readers[name]

    def run(self, cuda_stream: Any = None, /, **pipeline_inputs: Any) -> tuple[Any, ...]:
        for name, data in pipeline_inputs.items():
            self.feed_input(name, data)
        return self.share_outputs(cuda_stream)

    def share_outputs(self, cuda_stream: Any = None) -> tuple[Any, ...]:
        if self._ready:
            return self._ready.pop()  # type: ignore[no-any-return]
        if self._has_ended:
            raise StopIteration
        self.build()
        session = _Session(self)
        outer, building.run_at_once = building.run_at_once, session.run
        try:
            with self:
                returned = self._graph()
            nodes = list(
                map(as_node, returned if isinstance(returned, (list, tuple)) else [returned])
            )
            for node in nodes:
                session.catch_up(node._op)
        except StopIteration:
            self._has_ended = True
            raise
        finally:
            building.run_at_once = outer
        self._number += 1
        assert session.iteration is not None
        batches = separate([session.iteration.fetch(node) for node in nodes])
        return self._deliver(batches, nodes, cuda_stream)

    outputs = share_outputs


class _Session:
    """One run of the graph function."""

    def __init__(self, pipeline: DebugPipeline) -> None:
        self._pipeline = pipeline
        self._seen: set[Op] = set()
        self._producers = self._random = 0
        self.iteration: Iteration | None = None

    def catch_up(self, op: Op) -> None:
        """For operators that were made outside the function."""
        if op not in self._seen:
            self.run(op, [])

    def run(self, op: Op, nodes: list[DataNode]) -> None:
        pipeline = self._pipeline
        for node in op.needs():
            self.catch_up(node._op)
        self._seen.add(op)
        seed = operator_seed(op, pipeline._graph_seed, self._random)
        self._random += op.declaration.random
        drawn = self._draw(op, seed) if op.declaration.is_producer else None
        context = self._context_for(op)
        if self.iteration is None:
            count = drawn.samples if drawn else pipeline.max_batch_size
            self.iteration = Iteration(context, pipeline._number, count)
        if drawn and drawn.samples != len(self.iteration.rows(None)):
            raise ValueError(
                f"in debug mode, only the first operator may give a smaller batch ({op.where})"
            )
        with use_context_and_stream(context):
            self.iteration.run(op, seed, drawn, makes_data=True)
        for node in nodes if self.iteration.has_run(op) else ():
            node._value = tensor_list(self.iteration.fetch(node, op.scope), node.device)

    def _draw(self, op: Op, seed: int) -> Any:
        pipeline, place = self._pipeline, self._producers
        self._producers += 1
        if place not in pipeline._producers:
            producer = pipeline._producers[place] = pipeline._start_producer(op, seed)
            if isinstance(producer, Reader):
                pipeline._readers[op.outputs()[0].name] = producer.order.meta()
        return draw_from(op, pipeline._producers[place])

    def _context_for(self, op: Op) -> OpContext:
        pipeline = self._pipeline
        if pipeline._context is None:
            threads = pipeline.num_threads or usable_cores()
            pipeline._context = OpContext(BlockingPool(threads), threads, None, 0)
        if op.device != "cpu" and pipeline._context.gpu is None:
            pipeline._context.use_gpu(pipeline._choose_gpu(), 0)
        return pipeline._context
