"""Data that the user's program provides."""

import contextlib
import functools
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import torch

from torchdali._dali.data.batch import Batch
from torchdali._dali.data.enums import torch_type
from torchdali._dali.data.foreign import batch_of
from torchdali._dali.data.op_context import op_context
from torchdali._dali.ops.arguments import Bool, Int, Kind, Layouts, Object
from torchdali._dali.ops.callbacks import Callback, ParallelCallback, is_iterated
from torchdali._dali.ops.declaring import GivenArguments, operator
from torchdali._dali.ops.producers import Drawn, Producer, Setup
from torchdali._runtime.streams import as_stream, on_stream

CYCLES = {None: "no", False: "no", "no": "no", True: "quiet", "quiet": "quiet", "raise": "raise"}

_Value = TypeVar("_Value")
_Types = Annotated[Sequence[int | None], Kind("DALIDataType", many=True, per_output=True)]
_Ranks = Annotated[Sequence[int | None], Kind("int", many=True, per_output=True)]


class Given:
    """A copy of the user's batch, which may still be in the making on the user's stream."""

    def __init__(self, data: object, layout: str | None, cuda_stream: object) -> None:
        is_named = cuda_stream not in (None, -1) and torch.cuda.is_available()
        stream = as_stream(cuda_stream, torch.device("cuda")) if is_named else None
        with on_stream(stream) if stream else contextlib.nullcontext():
            self.batch = batch_of(data, layout)
            self._made = None
            if self.batch.device.type == "cuda":
                self._made = torch.cuda.current_stream(self.batch.device).record_event()

    def load(self) -> Batch:
        if self._made is not None:
            stream = torch.cuda.current_stream(self.batch.device)
            stream.wait_event(self._made)
            self.batch.data.record_stream(stream)
        return self.batch.to(op_context().device)


@dataclass(frozen=True)
class Options:
    source: Object = None
    num_outputs: Int | None = None
    cycle: Object = None
    layout: Layouts | None = None
    dtype: _Types | None = None
    ndim: _Ranks | None = None
    batch: Bool = True
    batch_info: Bool = False
    parallel: Bool = False
    prefetch_queue_depth: Int = 1
    repeat_last: Bool = False
    cuda_stream: Object = None


class External(Producer):
    def __init__(self, options: Options) -> None:
        self._options = options
        self._epoch = self._iteration = 0
        self._call: Callback | ParallelCallback | None = None
        self._last: list[Given] = []

    def start(self, setup: Setup) -> None:
        self._setup, options = setup, self._options
        self._is_indexed = False
        if options.source is not None:
            how = options.batch, options.batch_info, CYCLES[options.cycle], setup.batch_size
            self._call = Callback(options.source, *how)
            self._is_indexed = self._call.is_indexed
            if options.parallel and setup.py_num_workers > 0:
                self._call = ParallelCallback(self._call, options.prefetch_queue_depth, setup)

    def is_starved(self) -> bool:
        return self._call is None and not self._setup.fed and not self._last

    def draw(self) -> Drawn:
        iteration = self._iteration
        self._iteration += 1  # A call that raises has had its turn.
        if self._call is not None:
            try:
                given = self._split(self._call(self._epoch, iteration))
            except StopIteration:
                self._iteration = iteration
                raise
        elif self._setup.fed:
            given = [self._setup.fed.popleft()]
        else:
            given = self._last
        for number, output in enumerate(given):
            output.batch = self._checked(output.batch, number)
        if self._options.repeat_last:
            self._last = given
        if len({len(output.batch) for output in given}) > 1:
            raise ValueError("the outputs of one call must have the same number of samples")
        load = functools.partial(_load, given, self._options.repeat_last)
        is_on_gpu = all(output.batch.device.type == "cuda" for output in given)
        return Drawn(len(given[0].batch), load, is_on_gpu=is_on_gpu)

    def _split(self, result: Any) -> list[Given]:
        count, layouts = self._options.num_outputs, self._options.layout
        stream = self._options.cuda_stream
        if count is None:
            return [Given(result, _own(layouts, 0), stream)]
        for item in [result] if self._options.batch else result:
            if not isinstance(item, (list, tuple)) or len(item) != count:
                raise ValueError(
                    f"the source must return a list or tuple of num_outputs={count} items"
                )
        outputs = result if self._options.batch else zip(*result, strict=True)
        return [Given(output, _own(layouts, k), stream) for k, output in enumerate(outputs)]

    def _checked(self, batch: Batch, number: int) -> Batch:
        options = self._options
        dtype, ndim = _own(options.dtype, number), _own(options.ndim, number)
        layout = _own(options.layout, number)
        if len(batch) > self._setup.batch_size:
            raise ValueError(
                f"it got {len(batch)} samples, and batch_size is {self._setup.batch_size}"
            )
        if dtype is not None and batch.dtype != torch_type(dtype):
            raise TypeError(f"it was declared as {torch_type(dtype)}, and got {batch.dtype}")
        if ndim not in (None, batch.ndim):
            raise ValueError(f"it was declared with ndim={ndim}, and got {batch.ndim}-D samples")
        if layout and batch.layout not in ("", layout):
            raise ValueError(
                f"it was declared with the layout {layout!r}, and got {batch.layout!r}"
            )
        return batch.reshaped(batch.shapes, layout or batch.layout)

    def reset(self) -> None:
        self._epoch, self._iteration = self._epoch + 1, 0

    def state(self) -> list[int] | None:
        return [self._epoch, self._iteration] if self._is_indexed else None

    def restore(self, state: list[int]) -> None:
        self._epoch, self._iteration = state


def _own(values: Sequence[_Value] | None, number: int) -> _Value | None:
    if values and len(values) == 1:
        return values[0]
    return values[number] if values and number < len(values) else None


def _load(given: list[Given], is_kept: bool) -> tuple[Batch, ...]:
    batches = (output.load() for output in given)
    return tuple(batch.holding(batch.data.clone()) if is_kept else batch for batch in batches)


def _check(given: GivenArguments) -> None:
    source, cycle = given.get("source"), given.get("cycle")
    if cycle not in CYCLES:
        raise ValueError(f"cycle must be 'no', 'quiet', 'raise' or a bool, got {cycle!r}")
    if source is None and {"num_outputs", "parallel", "cycle"} & {k for k, v in given.items() if v}:
        raise ValueError("num_outputs, parallel and cycle need a source")
    if source is None:
        return
    if not (callable(source) or hasattr(source, "__iter__") or hasattr(source, "__getitem__")):
        raise TypeError(f"source must be callable or iterable, got {type(source).__name__}")
    if given.get("repeat_last"):
        raise ValueError("repeat_last excludes a source")
    if CYCLES[cycle] != "no" and (not is_iterated(source) or inspect.isgenerator(source)):
        raise ValueError(
            "cycle needs a source that can start again: a collection or a generator function"
        )


@operator(
    "external_source",
    ("no_copy", "use_copy_kernel", "blocking"),
    outputs=lambda given: given.get("num_outputs", 1),
    is_producer=True,
    is_fed=True,
    calls_python=True,
    check=_check,
    differences="Data is always copied, on `cuda_stream` or else torch's current stream.",
)
def external_source(*, options: Options) -> External:
    """Batches from a callable or an iterable `source`, or else from `Pipeline.feed_input`.

    With `parallel`, the class under `ops` has `batch=False` as its default.
    """
    return External(options)
