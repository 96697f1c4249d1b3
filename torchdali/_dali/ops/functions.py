"""Operators that call the user's Python."""

from collections.abc import Callable, Sequence
from types import ModuleType

import torch
from torch.utils import dlpack

from torchdali._dali.data.batch import Batch
from torchdali._dali.data.foreign import batch_of
from torchdali._dali.data.op_context import op_context
from torchdali._dali.ops.arguments import Bool, Int, Layouts, Object
from torchdali._dali.ops.declaring import Declarer, GivenArguments, operator


def _check(given: GivenArguments) -> None:
    if not callable(given["function"]):
        raise TypeError(f"function must be callable, got {given['function']!r}")


def _call(
    inputs: tuple[Batch, ...],
    show: Callable[[torch.Tensor], object],
    function: Callable[..., object],
    count: int,
    batched: bool,
    layouts: Sequence[str | None] | None,
) -> tuple[Batch, ...]:
    # Copies, as other operators may read the same inputs.
    columns = [list(map(show, batch.holding(batch.data.clone()).samples())) for batch in inputs]
    if batched:
        outputs = _as_outputs(function(*columns), count)
    else:
        rows = zip(*columns, strict=True) if inputs else [()] * op_context().count
        outputs = tuple(
            map(list, zip(*(_as_outputs(function(*row), count) for row in rows), strict=True))
        )
    given = list(layouts or ())
    given = given * count if len(given) == 1 else given + [""] * count
    batches = tuple(
        batch_of(o, layout).to(op_context().device)
        for o, layout in zip(outputs, given, strict=False)
    )
    if any(len(batch) != op_context().count for batch in batches):
        raise ValueError(f"the function must return {op_context().count} samples for each output")
    return batches


def _as_outputs(result: object, count: int) -> tuple[object, ...]:
    if count == 0 or (count == 1 and not isinstance(result, tuple)):
        result = () if result is None else (result,)
    if not isinstance(result, (tuple, list)) or len(result) != count:
        found = len(result) if isinstance(result, (tuple, list)) else f"a {type(result).__name__}"
        raise ValueError(f"the function must return num_outputs={count} values, got {found}")
    return tuple(result)


def _cupy() -> ModuleType:
    try:
        import cupy
    except ImportError as error:
        major = str(torch.version.cuda).partition(".")[0]
        raise ImportError(
            f"python_function on the GPU needs CuPy: pip install cupy-cuda{major}x. "
            "torch_python_function needs only torch"
        ) from error
    module: ModuleType = cupy
    return module


def _array(tensor: torch.Tensor) -> object:
    return tensor.numpy() if tensor.is_cpu else _cupy().from_dlpack(tensor)


def _python(name: str, differences: str = "") -> Declarer:
    outputs = lambda given: given.get("num_outputs", 1)  # noqa: E731
    return operator(name, outputs=outputs, calls_python=True, check=_check, differences=differences)


@_python("python_function")
def python_function(
    *inputs: Batch,
    function: Object,
    num_outputs: Int = 1,
    batch_processing: Bool = False,
    output_layouts: Layouts | None = None,
) -> tuple[Batch, ...]:
    """Calls a function on each sample, or on lists of them: numpy arrays, or on a GPU CuPy's."""
    arguments = inputs, _array, function, num_outputs, batch_processing, output_layouts
    if op_context().device.type != "cuda":
        return _call(*arguments)
    with _cupy().cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
        return _call(*arguments)


@_python("torch_python_function")
def torch_python_function(
    *inputs: Batch,
    function: Object,
    num_outputs: Int = 1,
    batch_processing: Bool = False,
    output_layouts: Layouts | None = None,
) -> tuple[Batch, ...]:
    """The same with torch tensors. It is also in `plugin.pytorch.fn`."""
    return _call(
        inputs, lambda tensor: tensor, function, num_outputs, batch_processing, output_layouts
    )


def _from_capsules(result: object) -> object:
    if isinstance(result, (list, tuple)):
        return type(result)(map(_from_capsules, result))
    return dlpack.from_dlpack(result) if type(result).__name__ == "PyCapsule" else result


@_python(
    "dl_tensor_python_function",
    differences="On the GPU, its stream is torch's current one while the function runs.",
)
def dl_tensor_python_function(
    *inputs: Batch,
    function: Object,
    num_outputs: Int = 1,
    batch_processing: Bool = True,
    output_layouts: Layouts | None = None,
    synchronize_stream: Bool = True,
) -> tuple[Batch, ...]:
    """The same with DLPack capsules. With `synchronize_stream`, any stream may read them."""

    def call(*capsules: object) -> object:
        if synchronize_stream and op_context().device.type == "cuda":
            torch.cuda.current_stream().synchronize()
        return _from_capsules(function(*capsules))

    to_capsule = dlpack.to_dlpack  # type: ignore[attr-defined]
    return _call(inputs, to_capsule, call, num_outputs, batch_processing, output_layouts)
