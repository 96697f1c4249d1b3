"""Makes `fn.*` and `ops.*` from the declarations."""

import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from torchdali._dali.graph.errors import blame, users_line
from torchdali._dali.graph.missing import explain_missing_names, left_out_member
from torchdali._dali.graph.nodes import call, check_arguments
from torchdali._dali.ops.declaring import DECLARATIONS, REQUIRED, Declaration
from torchdali._io.formats.features import as_argument

_COMMON = {"device": None, "name": None, "seed": None, "preserve": False}
_SPELLINGS = {
    "Coco": "COCO",
    "Dl": "DL",
    "Mxnet": "MXNet",
    "Tfrecord": "TFRecord",
    "Mfcc": "MFCC",
    "Roi": "ROI",
    "Bbox": "BBox",
    "Ssd": "SSD",
}


def class_name_of(name: str) -> str:
    *path, last = name.split(".")
    words = (word.capitalize() for word in last.split("_"))
    return ".".join([*path, "".join(_SPELLINGS.get(word, word) for word in words)])


def signature_of(declaration: Declaration) -> inspect.Signature:
    parameter = inspect.Parameter
    inputs = [
        parameter(name[1:], parameter.VAR_POSITIONAL)
        if name.startswith("*")
        else parameter(
            name,
            parameter.POSITIONAL_ONLY,
            default=REQUIRED if k < declaration.least_inputs else None,
        )
        for k, name in enumerate(declaration.inputs)
    ]
    defaults = {
        name: argument.default for name, argument in declaration.arguments.items()
    } | _COMMON
    inputs = [
        item.replace(name=f"_{item.name}") if item.name in defaults else item for item in inputs
    ]
    keywords = [parameter(k, parameter.KEYWORD_ONLY, default=v) for k, v in defaults.items()]
    return inspect.Signature([*inputs, *keywords, parameter("hints", parameter.VAR_KEYWORD)])


def add_operator(name: str, inputs: tuple[object, ...], given: dict[str, Any]) -> Any:
    if follower := DECLARATIONS[name].follower:
        passed = {new: given.pop(old) for old, new in follower.arguments.items() if old in given}
        nodes = call(name, *inputs, **given)
        if not passed and follower.is_optional:
            return nodes
        if isinstance(nodes, list):
            return [call(follower.name, nodes[0], **passed), *nodes[1:]]
        return call(follower.name, nodes, **passed)
    if name == "readers.tfrecord":
        features = as_argument(given.get("features"))
        nodes = call(name, *inputs, **given | {"features": features})
        return dict(zip(dict(features), nodes if len(features) > 1 else [nodes], strict=True))
    if name != "external_source":
        return call(name, *inputs, **given)
    if len(inputs) > 2:
        raise TypeError(
            f"external_source (at {users_line()}) takes only source and num_outputs by position"
        )
    given = given | dict(zip(("source", "num_outputs"), inputs, strict=False))
    nodes = call(name, **given)
    return [nodes] if given.get("num_outputs") == 1 else nodes


def _function(declaration: Declaration) -> Callable[..., object]:
    def function(*inputs: object, **given: object) -> object:
        return add_operator(declaration.name, inputs, given)

    if declaration.name != "external_source":
        function.__signature__ = signature_of(declaration)  # type: ignore[attr-defined]
    return function


def _leading_arguments(declaration: Declaration) -> tuple[str, ...]:
    """Returns the names of the arguments that an operator's class takes by position."""
    if declaration.calls_python:
        return ("source" if declaration.is_producer else "function"), "num_outputs"
    return ("path", "index_path", "features") if declaration.name == "readers.tfrecord" else ()


def _class(declaration: Declaration) -> type:
    class Operator:
        device: str
        preserve: bool
        schema = left_out_member("schema", "inspect.signature of the operator under fn")
        spec = left_out_member("spec", "Pipeline.save_graph_to_dot_file")

        def __init__(self, *leading: object, **given: Any) -> None:
            names = _leading_arguments(declaration)
            if len(leading) > len(names):
                raise TypeError(
                    f"{declaration.name} (at {users_line()}) takes its inputs when it is called"
                )
            self._given = given | dict(zip(names, leading, strict=False))
            self.device = given.get("device", "cpu")
            self.preserve = bool(given.get("preserve"))
            try:
                check_arguments(declaration, {k: v for k, v in given.items() if k not in _COMMON})
            except (TypeError, ValueError) as error:
                blame(error, declaration.name, users_line())
                raise

        def __call__(self, *inputs: object, **given: object) -> object:
            given = self._given | given
            if given.get("parallel") and given.get("batch") is None:
                given["batch"] = False  # As in DALI's ExternalSource, and unlike its function.
            return add_operator(declaration.name, inputs, given)

    return Operator


def _entries(as_classes: bool) -> Iterator[tuple[str, Declaration]]:
    for declaration in DECLARATIONS.values():
        if declaration.name.startswith("_"):
            continue
        for name in (declaration.name, *declaration.old_names):
            special = declaration.class_name if name == declaration.name else None
            yield (special or class_name_of(name)) if as_classes else name, declaration


def populate(root: str, as_classes: bool) -> None:
    def module_for(path: list[str]) -> types.ModuleType:
        name = ".".join([root, *path])
        if name not in sys.modules:
            sys.modules[name] = types.ModuleType(name)
            setattr(module_for(path[:-1]), path[-1], sys.modules[name])
        module = sys.modules[name]
        if "__getattr__" not in vars(module):
            module.__path__ = []
            explain_missing_names(name)
        return module

    for name, declaration in _entries(as_classes):
        *path, last = name.split(".")
        made, module = (_class if as_classes else _function)(declaration), module_for(path)
        made.__name__ = made.__qualname__ = last
        made.__module__, made.__doc__ = module.__name__, declaration.function.__doc__
        setattr(module, last, made)
