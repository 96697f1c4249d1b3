"""Finds the arithmetic that an operation does to each float, by watching it work on one pixel."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch.overrides import TorchFunctionMode

from torchdali._compat import torch_names
from torchdali._compat.modes import default_modes
from torchdali._program.torch_operations import Arithmetic
from torchdali._tracing.proxies.memory.tables import Operation

# Each has one operand, or one for each channel.
Steps = tuple[tuple[Arithmetic, tuple[float, ...]], ...]

DISCONTINUOUS = Arithmetic.FLOOR, Arithmetic.ROUND
_NO_OPERAND = (0.0,)
_CASTS = {
    *("to", "type", "float", "double", "half", "bfloat16", "byte", "clone", "contiguous", "cpu"),
}
_ROUNDINGS = {torch.float16: Arithmetic.TO_FLOAT16, torch.bfloat16: Arithmetic.TO_BFLOAT16}
_WITH_OPERAND = {
    **dict.fromkeys(("add", "radd", "iadd"), Arithmetic.ADD),
    **dict.fromkeys(("mul", "rmul", "imul", "multiply"), Arithmetic.MULTIPLY),
    **dict.fromkeys(("div", "truediv", "itruediv", "divide", "true_divide"), Arithmetic.DIVIDE),
    "clamp_min": Arithmetic.AT_LEAST,
    "clamp_max": Arithmetic.AT_MOST,
}
_NEGATE = Arithmetic.MULTIPLY, (-1.0,)
_ALONE = {
    "floor": (Arithmetic.FLOOR, _NO_OPERAND),
    "round": (Arithmetic.ROUND, _NO_OPERAND),
    "neg": _NEGATE,
}
_FUNCTIONS: dict[Arithmetic, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    Arithmetic.ADD: torch.add,
    Arithmetic.MULTIPLY: torch.mul,
    Arithmetic.DIVIDE: torch.div,
    Arithmetic.AT_LEAST: torch.clamp_min,
    Arithmetic.AT_MOST: torch.clamp_max,
    Arithmetic.FLOOR: lambda image, _: image.floor(),
    Arithmetic.ROUND: lambda image, _: image.round(),
    Arithmetic.TO_FLOAT16: lambda image, _: image.half().float(),
    Arithmetic.TO_BFLOAT16: lambda image, _: image.bfloat16().float(),
}


def run_steps(image: torch.Tensor, steps: Steps) -> torch.Tensor:
    """Applies the steps to a float32 image of shape [C, H, W]."""
    for kind, operands in steps:
        operand = torch.tensor(operands, dtype=torch.float32, device="cpu").view(-1, 1, 1)
        image = _FUNCTIONS[kind](image, operand)
    return image


class _Unknown(Exception):
    pass


class _Watcher(TorchFunctionMode):
    """Knows the steps that have made each tensor, by its memory, which its views share."""

    def __init__(self, pixel: torch.Tensor) -> None:
        super().__init__()
        self._channels = len(pixel)
        self.known: dict[int, Steps] = {pixel.data_ptr(): ()}
        self._kept = [pixel]  # So that no address is used twice.

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        first = args[0] if args else None
        if not isinstance(first, torch.Tensor) or first.data_ptr() not in self.known:
            return func(*args, **(kwargs or {}))
        before, version = self.known[first.data_ptr()], torch_names.version_of(first)
        result = func(*args, **(kwargs or {}))
        is_written = torch_names.version_of(first) != version
        if not isinstance(result, torch.Tensor):
            if is_written:
                raise _Unknown
        elif is_written or result.data_ptr() != first.data_ptr():
            name = getattr(func, "__name__", "").strip("_")
            if name in _CASTS:
                added = _cast(first.dtype, result.dtype)
            elif first.dtype == result.dtype == torch.float32:
                added = self._arithmetic(name, args[1:], kwargs or {})
            else:
                raise _Unknown
            self.known[result.data_ptr()] = before + added
            self._kept.append(result)
        return result

    def _arithmetic(self, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> Steps:
        if name in ("clamp", "clip"):
            limits = dict(zip(("min", "max"), args, strict=False)) | dict(kwargs)
            kinds = (Arithmetic.AT_LEAST, "min"), (Arithmetic.AT_MOST, "max")
            given = [(kind, limits.get(limit)) for kind, limit in kinds]
            return tuple((kind, self._operands(each)) for kind, each in given if each is not None)
        if name in _ALONE and not args and not kwargs:
            return (_ALONE[name],)
        if len(args) != 1 or kwargs:
            raise _Unknown
        operands = self._operands(args[0])
        if name in ("sub", "isub", "subtract"):
            return ((Arithmetic.ADD, tuple(-operand for operand in operands)),)
        if name == "rsub":
            return _NEGATE, (Arithmetic.ADD, operands)
        if name not in _WITH_OPERAND:
            raise _Unknown
        return ((_WITH_OPERAND[name], operands),)

    def _operands(self, operand: object) -> tuple[float, ...]:
        if isinstance(operand, torch.Tensor) and operand.data_ptr() in self.known:
            raise _Unknown
        values = torch.as_tensor(operand, dtype=torch.float32, device="cpu").flatten()
        if len(values) not in (1, self._channels):
            raise _Unknown
        return tuple(values.tolist())


def _cast(before: torch.dtype, after: torch.dtype) -> Steps:
    if before != after and not before.is_floating_point:
        raise _Unknown
    if before != after and after in _ROUNDINGS:
        return ((_ROUNDINGS[after], _NO_OPERAND),)
    if after not in (before, torch.float32, torch.float64, torch.uint8):
        raise _Unknown
    return ()


def steps_of(
    operation: Operation, channels: int, dtype: torch.dtype
) -> tuple[Steps, torch.dtype] | None:
    """The steps, and the dtype that their result is cast to. None if no steps give its bits."""
    with default_modes():
        sample = torch.linspace(0.001, 0.999, channels * 255, dtype=torch.float32)
        sample = sample.view(channels, 15, 17).to(dtype)
        try:
            with _Watcher(pixel := sample[:, :1, :1].clone()) as watcher:
                result = operation(pixel)
            steps, expected = watcher.known[result.data_ptr()], operation(sample)
        except Exception:  # The real call will raise it, if the fault is the caller's.
            return None
        made = run_steps(sample.float(), steps).to(result.dtype)
        return (steps, result.dtype) if torch.equal(made, expected) else None
