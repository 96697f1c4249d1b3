"""DALI's proxy: a dataset asks for a pipeline's output, and the main process runs the pipeline."""

import inspect
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchdali._compat import torch_names
from torchdali._compat.torch_workers import check_owner, next_batch, start_iterator
from torchdali._dali.execution.pipeline import Pipeline
from torchdali._dali.execution.tensors import TensorList
from torchdali._engine.engine import without_frames
from torchdali._tracing.transport.replacing import replace


@dataclass(frozen=True, eq=False)
class _Inputs:
    """The inputs of one call, or of a batch of calls, which all its outputs share."""

    server: str
    by_name: dict[str, object]


@dataclass(frozen=True, eq=False)
class DALIOutputSampleRef:
    """Stands for one output of the pipeline, for one sample."""

    inputs: _Inputs
    output: int


@dataclass(frozen=True, eq=False)
class DALIOutputBatchRef:
    """Stands for one output of the pipeline, for a batch."""

    calls: tuple[_Inputs, ...]
    output: int


def _collate(
    samples: Sequence[DALIOutputSampleRef], *, collate_fn_map: object = None
) -> DALIOutputBatchRef:
    if len({(sample.inputs.server, sample.output) for sample in samples}) > 1:
        raise ValueError("the samples of a batch must stand for the same output of one pipeline")
    return DALIOutputBatchRef(tuple(sample.inputs for sample in samples), samples[0].output)


torch_names.collate_functions[DALIOutputSampleRef] = _collate


@dataclass(frozen=True)
class _Proxy:
    server: str
    names: tuple[str, ...]
    outputs: int

    def __call__(self, *args: object, **kwargs: object) -> Any:
        kind = (
            inspect.Parameter.POSITIONAL_OR_KEYWORD
            if len(self.names) == 1
            else inspect.Parameter.KEYWORD_ONLY
        )
        if args or kwargs.keys() != set(self.names):
            signature = inspect.Signature([inspect.Parameter(name, kind) for name in self.names])
            kwargs = dict(signature.bind(*args, **kwargs).arguments)
        inputs = _Inputs(self.server, kwargs)
        refs = tuple(DALIOutputSampleRef(inputs, output) for output in range(self.outputs))
        return refs[0] if self.outputs == 1 else refs


class DALIServer:
    """Runs a pipeline for the batches of a :class:`DataLoader`.

    Call :attr:`proxy` in the dataset, with a value for each of the pipeline's named external
    sources. Batches always run in the loader's order, whatever `deterministic` says.
    """

    proxy: _Proxy

    def __init__(self, pipeline: Pipeline, deterministic: bool = False) -> None:
        names = tuple(op.name for op in pipeline._inputs() if op.name)
        if not names:
            raise ValueError(
                "the pipeline needs an external source with a name, and without a source"
            )
        self._pipeline = pipeline
        self._queued: deque[tuple[_Inputs, ...]] = (
            deque()
        )  # The calls that the pipeline's queue holds, in order.
        self._recent: deque[object] = deque(maxlen=2)  # For prefetchers that read on a side stream.
        self.proxy = _Proxy(uuid.uuid4().hex, names, pipeline.num_outputs)

    def start_thread(self) -> None:
        """Builds the pipeline, which has its own threads."""
        self._pipeline.build()

    def stop_thread(self) -> None:
        """Drops the batches that were started and not taken."""
        self._queued.clear()
        for fed in self._pipeline._fed.values():
            fed.clear()
        while not self._pipeline.empty():
            self._pipeline._built().discard()

    def __enter__(self) -> "DALIServer":
        self.start_thread()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop_thread()

    def _discard(self) -> None:
        self._queued.popleft()
        self._pipeline._built().discard()

    def _start(self, batch: object) -> None:
        # After Ctrl-C, or an input that was refused, outputs would go to the wrong batch.
        pipeline = self._pipeline
        if len(self._queued) != len(pipeline._executor or ()) or any(pipeline._fed.values()):
            self.stop_thread()

        def start(ref: DALIOutputBatchRef) -> DALIOutputBatchRef:
            if ref.calls[0].server == self.proxy.server and ref.calls not in self._queued:
                for name in self.proxy.names:
                    self._pipeline.feed_input(name, [call.by_name[name] for call in ref.calls])
                self._pipeline.schedule_run()
                self._queued.append(ref.calls)
            return ref

        replace(batch, (DALIOutputBatchRef,), start)

    def produce_data(self, obj: object) -> Any:
        """Returns a collated batch with tensors in the place of this server's stand-ins."""
        self._start(obj)
        results: dict[tuple[_Inputs, ...], tuple[TensorList, ...]] = {}

        def fill(ref: DALIOutputBatchRef) -> object:
            if ref.calls[0].server != self.proxy.server:
                return ref
            if ref.calls not in results:
                while self._queued[0] != ref.calls:  # Left by an epoch that was broken off.
                    self._discard()
                self._queued.popleft()
                results[ref.calls] = self._pipeline.share_outputs()
            return results[ref.calls][ref.output]._batch.dense()

        self._recent.append(results)
        return replace(obj, (DALIOutputBatchRef,), fill)


class DataLoader(torch.utils.data.DataLoader[Any]):
    """torch's DataLoader, with a :class:`DALIServer` as its first argument."""

    def __init__(self, dali_server: DALIServer, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.dali_server = dali_server

    def ensure_server_listening(self) -> None:
        """Starts the server, which the first batch would do otherwise."""
        self.dali_server.start_thread()

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return _Epoch(self.dali_server, start_iterator(self))


class _Epoch:
    """Starts one batch ahead. An error comes at its batch's turn, and the rest follow."""

    def __init__(self, server: DALIServer, batches: Iterator[object]) -> None:
        self._server = server
        self._batches = batches
        self._started: deque[Any] = deque()

    def __iter__(self) -> "_Epoch":
        return self

    def __next__(self) -> object:
        check_owner(self._batches)
        # Before fetching more: after a worker's death, the next batch may never come.
        if self._started and isinstance(self._started[0], Exception):
            raise self._started.popleft()
        while len(self._started) < 2:
            try:
                self._server._start(batch := next_batch(self._batches))
                self._started.append(batch)
            except StopIteration:
                break
            except Exception as error:
                if not self._started:
                    raise
                self._started.append(without_frames(error))
        if not self._started:
            raise StopIteration
        return self._server.produce_data(self._started.popleft())
