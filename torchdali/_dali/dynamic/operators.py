"""Makes dynamic mode's functions and reader classes from the declarations."""

import inspect
import sys
import types
from collections.abc import Callable, Mapping

import numpy as np
import torch

from torchdali._dali.dynamic import devices, dtypes
from torchdali._dali.dynamic.invoking import invoke
from torchdali._dali.dynamic.rng import RNG
from torchdali._dali.dynamic.values import Batch, Tensor, Value, as_node, as_value, kind_of_result
from torchdali._dali.graph import namespaces
from torchdali._dali.graph.errors import UnknownArgument, blame, users_line
from torchdali._dali.graph.missing import explain_missing_names
from torchdali._dali.ops.declaring import DECLARATIONS, Declaration

Outputs = Value | tuple[Value, ...] | None
_ONLY_IN_GRAPHS = {"seed": "pass rng=RNG(seed)", "name": "leave it out", "preserve": "leave it out"}


def placement(declaration: Declaration, device: object) -> tuple[str | None, torch.device | None]:
    """The device as a graph names it, and the GPU."""
    if device is None:
        return None, None
    chosen = devices.device("gpu" if device == "mixed" else device)  # type: ignore[arg-type]
    is_mixed = chosen.device_type == "gpu" and "mixed" in declaration.devices
    return "mixed" if is_mixed else chosen.device_type, devices.gpu_of(chosen)


def plain_argument(declaration: Declaration, name: str, value: object) -> object:
    """Leaves a tensor or a batch only where the operator takes a value for each sample."""
    if isinstance(value, dtypes.DType):
        return dtypes.type_id(value)
    if isinstance(value, (list, tuple)):
        if {Tensor, Batch, dtypes.DType}.isdisjoint(map(type, value)):
            return value
        return [plain_argument(declaration, "", item) for item in value]
    argument = declaration.arguments.get(declaration.renamed.get(name, name))
    if not isinstance(value, Value) or (argument is not None and argument.kind.each):
        return value
    if isinstance(value, Batch):
        raise TypeError(f"{name or 'an item of a list'} cannot be a batch")
    return np.asarray(value.cpu()).tolist()


def call_operator(name: str, inputs: tuple[object, ...], given: Mapping[str, object]) -> Outputs:
    declaration, arguments = DECLARATIONS[name], dict(given)
    try:
        if refused := _ONLY_IN_GRAPHS.keys() & arguments.keys() - declaration.arguments.keys():
            key = min(refused)
            raise UnknownArgument(f"dynamic mode has no argument {key!r}; {_ONLY_IN_GRAPHS[key]}")
        batch_size = arguments.pop("batch_size", None)
        device, gpu = placement(declaration, arguments.pop("device", None))
        rng = arguments.pop("rng", None) if declaration.random else None
        if not isinstance(rng, RNG | None):
            raise TypeError(f"rng must be a random.RNG, got {rng!r}")
        values = [as_value(item) for item in inputs if item is not None]
        if device == "cpu":
            values = [
                value if place in declaration.shape_inputs else value.cpu()
                for place, value in enumerate(values)
            ]
        arguments = {key: plain_argument(declaration, key, v) for key, v in arguments.items()}
        kind, samples = kind_of_result([*values, *arguments.values()], batch_size)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        blame(error, name, users_line())
        raise

    def write() -> object:
        nodes = tuple(as_node(value, samples) for value in values)
        keywords = {key: as_node(value, samples) for key, value in arguments.items()}
        return namespaces.add_operator(name, nodes, keywords | {"device": device})

    made = invoke(write, samples, gpu, rng)
    if isinstance(made, list):
        return tuple(map(kind._of, made))
    return None if made is None else kind._of(made)  # type: ignore[arg-type]


def signature_of(declaration: Declaration, **common: object) -> inspect.Signature:
    """The signature of the function under `fn`, with `common` in place of a graph's arguments."""
    *kept, hints = (
        parameter
        for parameter in namespaces.signature_of(declaration).parameters.values()
        if parameter.name in declaration.arguments or parameter.kind != parameter.KEYWORD_ONLY
    )
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = (inspect.Parameter(name, keyword, default=value) for name, value in common.items())
    return inspect.Signature([*kept, *added, hints])


def _function(declaration: Declaration) -> Callable[..., Outputs]:
    def function(*inputs: object, **given: object) -> Outputs:
        return call_operator(declaration.name, inputs, given)

    rng = {"rng": None} if declaration.random else {}
    signature = signature_of(declaration, batch_size=None, device=None, **rng)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def _module(name: str) -> types.ModuleType:
    if name not in sys.modules:
        module = sys.modules[name] = types.ModuleType(name)
        module.__path__ = []
        parent, _, last = name.rpartition(".")
        _export(_module(parent), last, module)
    return sys.modules[name]


def _export(module: types.ModuleType, name: str, value: object) -> None:
    setattr(module, name, value)
    vars(module).setdefault("__all__", []).append(name)


def populate(root: str, reader_class: Callable[[Declaration], type]) -> None:
    """Python's own functions need no operator here, and sources have a class of their own."""
    for declaration in DECLARATIONS.values():
        if declaration.name.startswith("_") or declaration.calls_python:
            continue
        experimental = (name for name in declaration.old_names if name.startswith("experimental."))
        for name in (declaration.name, *experimental):
            if declaration.is_producer and "readers." not in name:
                continue
            is_class = declaration.is_producer
            *path, last = (namespaces.class_name_of(name) if is_class else name).split(".")
            made = reader_class(declaration) if is_class else _function(declaration)
            module = _module(".".join([root, *path]))
            made.__name__ = made.__qualname__ = last
            made.__module__, made.__doc__ = module.__name__, declaration.function.__doc__
            _export(module, last, made)
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(f"{root}.") and "__getattr__" not in vars(module):
            explain_missing_names(name)
