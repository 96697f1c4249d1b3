"""``debug=True``: the graph function runs for each batch, and each operator runs at once."""

from collections.abc import Callable

import numpy as np
import torch

from torchdali._dali.data.foreign import batch_of
from torchdali._dali.debugging.shapes import list_shapes
from torchdali._dali.dynamic import values
from torchdali._dali.dynamic.calls import (
    Call,
    borrowed_context,
    copied_node,
    intercepting,
    results_of,
    run,
)
from torchdali._dali.execution.executor import draw_from
from torchdali._dali.execution.pipeline import Pipeline
from torchdali._dali.execution.plan import Plan, operator_seed, separate
from torchdali._dali.execution.report import PipelineReport
from torchdali._dali.execution.tensors import (
    TensorCPU,
    TensorGPU,
    TensorListCPU,
    TensorListGPU,
    tensor_list,
)
from torchdali._dali.graph.errors import Unsupported, users_line
from torchdali._dali.graph.nodes import DataNode, Op, as_node, check_scope
from torchdali._dali.ops.producers import Drawn, Producer
from torchdali._dali.ops.readers.reading import Reader
from torchdali._engine.devices import usable_cores

_Outputs = tuple[TensorListCPU | TensorListGPU, ...]
_NO_CHECKPOINTS = "a pipeline with debug=True has no checkpoints; use debug=False for this"


class DebugPipeline(Pipeline):
    """A pipeline with ``debug=True``.

    An operator is known from run to run by its place among those of its kind.
    """

    def __init__(self, graph: Callable[[], object], **settings: object) -> None:
        super().__init__(**settings)  # type: ignore[arg-type]
        if self._checkpoint is not None:
            raise Unsupported(_NO_CHECKPOINTS)
        self._graph = graph
        self._gpu: torch.device | None = None
        self._threads: int = self.num_threads or usable_cores()
        self._number = 0
        self._has_ended = False
        self._ready: list[_Outputs] = []  # The outputs of a run that was made to find the readers.
        self._by_place: dict[int, Producer] = {}
        self._readers: dict[str, dict[str, int]] = {}

    def build(self) -> None:
        self._needed_batch_size()

    def _plan(self) -> Plan:
        raise Unsupported(
            "a pipeline with debug=True has no stored graph; use debug=False for this"
        )

    def report(self) -> PipelineReport:
        reason = "with debug=True, each operator makes its data at once"
        return PipelineReport(fused=False, reason=reason, remedy="use debug=False")

    def _checkpoint_with(self, iterator_state: object) -> bytes:
        raise Unsupported(_NO_CHECKPOINTS)

    def _check_input(self, name: str) -> None:
        pass

    def schedule_run(self) -> None:
        self.build()

    def empty(self) -> bool:
        return not self._ready

    def reset(self) -> None:
        for producer in self._by_place.values() if self._has_ended else ():
            producer.reset()
        self._has_ended = False

    def reader_meta(self, name: str | None = None) -> dict[str, int] | dict[str, dict[str, int]]:
        if self._number == 0:
            self._ready.append(self.share_outputs())
        return self._readers if name is None else self._readers[name]

    def run(self, cuda_stream: object = None, /, **pipeline_inputs: object) -> _Outputs:
        for name, data in pipeline_inputs.items():
            self.feed_input(name, data)
        return self.share_outputs(cuda_stream)

    def share_outputs(self, cuda_stream: object = None) -> _Outputs:
        if self._ready:
            return self._ready.pop()
        if self._has_ended:
            raise StopIteration
        self.build()
        session = _Session(self)
        try:
            with intercepting(session.run, session.adopt), self:
                returned = self._graph()
                nodes = list(
                    map(as_node, returned if isinstance(returned, (list, tuple)) else [returned])
                )
                for place, node in enumerate(nodes):
                    check_scope(node, None, f"as output {place}")
                    session.catch_up(node._op)
        except StopIteration:
            self._has_ended = True
            raise
        self._number += 1
        batches = separate([results_of(node._op)[node._index] for node in nodes])
        return self._deliver(batches, nodes, cuda_stream)

    outputs = share_outputs


class _Session:
    """One run of the graph function."""

    def __init__(self, pipeline: DebugPipeline) -> None:
        self._pipeline = pipeline
        self._seen: set[Op] = set()
        self._producers = self._random = 0
        self._samples: int | None = None

    def catch_up(self, op: Op) -> None:
        """Runs an operator that was made outside the graph function, if it has not run."""
        if op not in self._seen and not (op.call and op.call.is_given):
            self.run(op, [])

    def run(self, op: Op, nodes: list[DataNode]) -> None:
        pipeline = self._pipeline
        for node in op.needs():
            self.catch_up(node._op)
        self._seen.add(op)
        seed = operator_seed(op, pipeline._graph_seed, self._random)
        self._random += op.declaration.random
        drawn = self._draw(op, seed) if op.declaration.is_producer else None
        samples = self._settle(drawn and drawn.samples, op.where)
        if op.device != "cpu" and pipeline._gpu is None:
            pipeline._gpu = pipeline._choose_gpu()
        op.call = Call(samples, (seed, pipeline._number), pipeline._gpu, drawn)
        with borrowed_context(pipeline._threads, pipeline._gpu) as context:
            run(op, context, makes_data=True)
        for node, batch in zip(nodes, results_of(op), strict=False):
            node._value = tensor_list(batch, node.device)
            if op.declaration.name == "shapes" and node.device == "cpu":
                list_shapes(node, batch.numpy())

    def adopt(self, value: object) -> object:
        """Makes a node of a TensorList, a Batch, or a list with an array for each sample."""
        if isinstance(value, list):
            is_batch = len(value) == (self._samples or self._pipeline.max_batch_size)
            if not (is_batch and all(map(_is_sample, value))):
                return value
        elif not isinstance(value, (TensorListCPU, TensorListGPU, values.Batch)):
            return value
        batch, pipeline = batch_of(value), self._pipeline
        self._settle(len(batch), users_line())
        if batch.device.type == "cuda" and pipeline._gpu is None:
            pipeline._gpu = pipeline._choose_gpu()
        return copied_node(batch, batch.device if batch.device.type == "cuda" else None)

    def _settle(self, samples: int | None, where: str) -> int:
        """The first operator decides the number of samples."""
        most = self._pipeline.max_batch_size
        self._samples = self._samples or samples or most
        if samples and samples > most:
            raise ValueError(f"a batch has {samples} samples, and batch_size is {most} ({where})")
        if samples not in (None, self._samples):
            raise ValueError(
                f"a batch has {samples} samples, and those before it {self._samples}. In debug "
                f"mode, only the first operator may give a smaller batch ({where})"
            )
        return self._samples

    def _draw(self, op: Op, seed: int) -> Drawn:
        pipeline, place = self._pipeline, self._producers
        self._producers += 1
        if place not in pipeline._by_place:
            producer = pipeline._by_place[place] = pipeline._start_producer(op, seed)
            if isinstance(producer, Reader):
                pipeline._readers[op.outputs()[0].name] = producer.order.meta()
        return draw_from(op, pipeline._by_place[place])


def _is_sample(item: object) -> bool:
    """A list of scalars stays a constant, as it is in any other pipeline."""
    is_array = isinstance(item, (np.ndarray, torch.Tensor)) and item.ndim > 0
    return is_array or isinstance(item, (TensorCPU, TensorGPU, values.Tensor))
