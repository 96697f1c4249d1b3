"""Serialized pipelines and checkpoints. Both are JSON, and loading them runs no code.

Version 1 of each is what this module writes. A change needs a new version, and a migration from
every released one. So does a change to what a stored operator, argument or state means.
"""

import base64
import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from torchdali._batches.enums import to_dali_type, to_numpy_type
from torchdali._graph.building import Scope
from torchdali._graph.executor import Place
from torchdali._graph.nodes import DataNode, Op, add, check_arguments, seed_of
from torchdali._graph.plan import Plan
from torchdali._operators.declaring import DECLARATIONS

_PIPELINE, _CHECKPOINT = "torchdali.Pipeline", "torchdali.checkpoint"
_VERSION = 1


def _written(format: str, **content: Any) -> bytes:
    return json.dumps({"format": format, "version": _VERSION, **content}).encode()


@contextlib.contextmanager
def _reading(format: str, stored: bytes | str) -> Iterator[dict[str, Any]]:
    try:
        content = json.loads(stored)
    except (ValueError, TypeError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != format:
        raise ValueError(f"the data is not a whole {format}; DALI's own files cannot be read")
    if content.get("version") != _VERSION:
        raise ValueError(
            f"the {format} has format version {content.get('version')!r}, and this torchdali "
            f"reads version {_VERSION}; upgrade torchdali"
        )
    try:
        yield content
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"the {format} is damaged, or from a later torchdali: {error!r}"
        ) from error


def write_pipeline(plan: Plan, settings: Mapping[str, Any]) -> bytes:
    places = {op: place for place, op in enumerate(plan.ops)}
    scopes: dict[Scope, int] = {}

    def node(item: DataNode) -> list[int]:
        return [places[item._op], item._index]

    def scope(item: Scope | None) -> Any:
        """Described where it is first used."""
        if item is None or item in scopes:
            return item and scopes[item]
        described = {"parent": scope(item.parent), "if": node(item.condition), "is": item.wanted}
        scopes[item] = len(scopes)
        return described

    def argument(value: Any) -> Any:
        if isinstance(value, DataNode):
            return {"node": node(value)}
        if not isinstance(value, np.ndarray):
            return value
        content = base64.b64encode(value.astype(value.dtype.newbyteorder("<")).tobytes()).decode()
        return {"type": int(to_dali_type(value.dtype)), "shape": value.shape, "bytes": content}

    for op in plan.ops:
        if {"function", "source"} & op.arguments.keys() and op.declaration.calls_python:
            raise TypeError(
                f"{op.declaration.name} (at {op.where}) calls Python, so it cannot be serialized"
            )
    operators = [
        {
            "operator": op.declaration.name,
            "inputs": list(map(node, op.inputs)),
            "arguments": {name: argument(value) for name, value in op.arguments.items()},
            "device": op.device,
            "name": op.name,
            "seed": plan.seeds.get(op),
            "scope": scope(op.scope),
            "branches": list(map(scope, op.branches)),
        }
        for op in plan.ops
    ]
    outputs, sinks = list(map(node, plan.outputs)), [places[op] for op in plan.sinks]
    return _written(_PIPELINE, settings=settings, operators=operators, outputs=outputs, sinks=sinks)


def read_pipeline(stored: bytes | str) -> tuple[dict[str, Any], list[DataNode], list[Op]]:
    """The settings, the outputs, and the operators that run for their effects."""
    ops: list[Op] = []
    scopes: list[Scope] = []

    def node(item: Any) -> DataNode:
        return ops[int(item[0])].outputs()[int(item[1])]

    def scope(item: Any) -> Any:
        if not isinstance(item, dict):
            return None if item is None else scopes[item]
        scopes.append(Scope(scope(item["parent"]), node(item["if"]), bool(item["is"])))
        return scopes[-1]

    def argument(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if "node" in value:
            return node(value["node"])
        dtype = np.dtype(to_numpy_type(value["type"]))
        flat = np.frombuffer(base64.b64decode(value["bytes"]), dtype.newbyteorder("<"))
        return flat.astype(dtype).reshape(value["shape"])

    with _reading(_PIPELINE, stored) as content:
        for place, entry in enumerate(content["operators"]):
            declaration = DECLARATIONS[entry["operator"]]
            given = {name: argument(value) for name, value in entry["arguments"].items()}
            arguments = check_arguments(declaration, given)
            if declaration.check is not None:
                declaration.check(arguments)
            if entry["device"] not in declaration.devices:
                raise KeyError(entry["device"])
            inputs, where = list(map(node, entry["inputs"])), f"stored operator {place}"
            op = Op(
                declaration,
                inputs,
                arguments,
                entry["device"],
                where,
                entry["name"],
                seed_of(entry["seed"]),
            )
            op.scope, op.branches = scope(entry["scope"]), tuple(map(scope, entry["branches"]))
            add(op)
            ops.append(op)
        sinks = [ops[place] for place in content["sinks"]]
        return dict(content["settings"]), list(map(node, content["outputs"])), sinks


def _names(plan: Plan) -> list[str]:
    return [
        op.declaration.name for op in plan.ops if op.declaration.random or op.declaration.streams
    ]


def write_checkpoint(plan: Plan, place: Place, iterator: Any) -> bytes:
    seeds = list(plan.seeds.values())
    return _written(
        _CHECKPOINT, operators=_names(plan), seeds=seeds, iterator=iterator, **place._asdict()
    )


def read_checkpoint(plan: Plan, stored: bytes | str) -> tuple[Place, Any]:
    """Gives the plan the stored seeds. Also returns the iterator's state, if one took it."""
    with _reading(_CHECKPOINT, stored) as content:
        if content["operators"] != _names(plan):
            raise ValueError(
                f"the checkpoint has the stateful operators {content['operators']}, "
                f"and this pipeline has {_names(plan)}"
            )
        plan.seeds = dict(zip(plan.seeds, map(int, content["seeds"]), strict=True))
        states = [state and list(map(int, state)) for state in content["states"]]
        return Place(int(content["iteration"]), states), content["iterator"]
