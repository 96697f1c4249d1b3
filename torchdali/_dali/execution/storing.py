"""Serialized pipelines and checkpoints. Both are JSON, and loading them runs no code.

Version 1 of each is what this module writes. A change needs a new version, and a migration from
every released one. So does a change to what a stored operator, argument or state means.
"""

import base64
import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, overload

import numpy as np

from torchdali._dali.data.enums import to_dali_type, to_numpy_type
from torchdali._dali.execution.executor import Place
from torchdali._dali.execution.plan import Plan
from torchdali._dali.graph.building import Scope, encloses
from torchdali._dali.graph.nodes import DataNode, Op, add, check_arguments, seed_of
from torchdali._dali.ops.declaring import DECLARATIONS, REQUIRED

_PIPELINE, _CHECKPOINT = "torchdali.Pipeline", "torchdali.checkpoint"
_VERSION = 1

# docs/limits.md lists these.
_MOST_OPERATORS = 50_000
_MOST_BRANCHES = 4096
_MOST_NESTING = 256
_MOST_OF_SETTING = {"batch_size": 1 << 20, "num_threads": 4096, "prefetch_queue_depth": 1024}


class Checkpoint(NamedTuple):
    place: Place
    iterator: dict[str, object] | None  # Its state, if an iterator took the checkpoint.


_StoredScope = int | dict[str, object]  # Its number or, where it is first used, its description.


class _StoredOperator(TypedDict):
    """As `write_pipeline` stores it. `reading_format` reports what damaged data raises."""

    operator: str
    inputs: list[list[int]]
    arguments: dict[str, object]
    device: str
    name: str | None
    seed: int | None
    scope: _StoredScope | None
    branches: list[_StoredScope]


class _UnfitError(Exception):
    """The data may be sound, but cannot be used here."""


def _limit(what: str, value: int, most: int) -> None:
    if value > most:
        raise _UnfitError(f"{what} is {value}, and the limit for a stored pipeline is {most}")


def _count(value: object) -> int:
    if type(value) is not int or not 0 <= value < 2**63:
        raise ValueError(f"{value!r} is not a count")
    return value


def written_format(format: str, **content: object) -> bytes:
    return json.dumps({"format": format, "version": _VERSION, **content}).encode()


@contextlib.contextmanager
def reading_format(format: str, stored: bytes | str) -> Iterator[dict[str, Any]]:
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
    except _UnfitError as error:
        raise ValueError(str(error)) from None
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ValueError(
            f"the {format} is damaged, or from a later torchdali: {error!r:.300}"
        ) from error


def _calls_python(op: Op) -> bool:
    return op.declaration.calls_python and bool({"function", "source"} & op.arguments.keys())


def write_pipeline(plan: Plan, settings: Mapping[str, object]) -> bytes:
    places = {op: place for place, op in enumerate(plan.ops)}
    scopes: dict[Scope, int] = {}

    def node(item: DataNode) -> list[int]:
        return [places[item._op], item._index]

    def scope(item: Scope | None) -> object:
        """Described where it is first used."""
        if item is None or item in scopes:
            return item and scopes[item]
        described = {"parent": scope(item.parent), "if": node(item.condition), "is": item.wanted}
        scopes[item] = len(scopes)
        return described

    def argument(value: object) -> object:
        if isinstance(value, DataNode):
            return {"node": node(value)}
        if not isinstance(value, np.ndarray):
            return value
        content = base64.b64encode(value.astype(value.dtype.newbyteorder("<")).tobytes()).decode()
        return {"type": int(to_dali_type(value.dtype)), "shape": value.shape, "bytes": content}

    for op in plan.ops:
        if _calls_python(op):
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
    return written_format(
        _PIPELINE, settings=settings, operators=operators, outputs=outputs, sinks=sinks
    )


class _GraphReader:
    """Makes the checks that writing the graph would have made."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self._nodes: list[list[DataNode]] = []
        self._scopes: list[Scope] = []
        self._depths: dict[Scope | None, int] = {None: 0}

    def add(self, entry: _StoredOperator) -> None:
        declaration = DECLARATIONS[entry["operator"]]
        given = {name: self._argument(value) for name, value in entry["arguments"].items()}
        op = Op(
            declaration,
            list(map(self.node, entry["inputs"])),
            check_arguments(declaration, given),
            entry["device"],
            f"stored operator {len(self.ops)}",
            entry["name"],
            seed_of(entry["seed"]),
            self._scope(entry["scope"]),
            tuple(map(self._scope, entry["branches"])),
        )
        if fault := _fault_of(op):
            raise ValueError(f"{op.where}, {declaration.name}, {fault}")
        if declaration.check is not None:
            declaration.check(op.arguments)
        self._nodes.append(add(op))
        self.ops.append(op)

    def node(self, item: Sequence[object]) -> DataNode:
        return self._nodes[_count(item[0])][_count(item[1])]

    def node_within(self, scope: Scope | None, item: Sequence[object]) -> DataNode:
        node = self.node(item)
        if not encloses(node._op.scope, scope):
            raise ValueError(f"{node._op.where} is used outside its branch")
        return node

    @overload
    def _scope(self, item: _StoredScope) -> Scope: ...
    @overload
    def _scope(self, item: None) -> None: ...
    def _scope(self, item: object) -> Scope | None:
        if not isinstance(item, dict):
            return None if item is None else self._scopes[_count(item)]
        parent = self._scope(item["parent"])
        scope = Scope(parent, self.node_within(parent, item["if"]), bool(item["is"]))
        self._scopes.append(scope)
        self._depths[scope] = self._depths[parent] + 1
        _limit("the number of branches", len(self._scopes), _MOST_BRANCHES)
        _limit("the depth of branches", self._depths[scope], _MOST_NESTING)
        return scope

    def _argument(self, value: object) -> object:
        if not isinstance(value, dict):
            return value
        if "node" in value:
            return self.node(value["node"])
        dtype = np.dtype(to_numpy_type(value["type"]))
        flat = np.frombuffer(base64.b64decode(value["bytes"]), dtype.newbyteorder("<"))
        return flat.astype(dtype).reshape(value["shape"])


def _fault_of(op: Op) -> str | None:
    declaration = op.declaration
    if _calls_python(op):
        return "calls Python"
    if op.device not in declaration.devices:
        return f"has the device {op.device!r}"
    if not isinstance(op.name, str | None):
        return f"has the name {op.name!r}"
    if not declaration.least_inputs <= len(op.inputs) <= declaration.most_inputs:
        return f"has {len(op.inputs)} inputs"
    for name, argument in declaration.arguments.items():
        if argument.default is REQUIRED and name not in op.arguments:
            return f"lacks the argument {name}"
    if declaration.is_producer and op.scope is not None:
        return "lies in a branch"
    if not (_joins_two_sides(op) if declaration.name == "_merge" else not op.branches):
        return "does not merge the two branches of one condition"
    return None


def _joins_two_sides(op: Op) -> bool:
    return [scope.wanted for scope in op.branches] == [True, False] and all(
        scope.parent is op.scope and scope.condition is op.branches[0].condition
        for scope in op.branches
    )


def _settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in stored.items():
        if name not in (*_MOST_OF_SETTING, "device_id", "seed"):
            raise KeyError(name)
        if name == "prefetch_queue_depth":
            value = max(map(_count, value.values() if isinstance(value, dict) else [value]))
        if value is not None:
            _limit(name, _count(value), _MOST_OF_SETTING.get(name, value))
    return dict(stored)


def read_pipeline(stored: bytes | str) -> tuple[dict[str, Any], list[DataNode], list[Op]]:
    """The settings, the outputs, and the operators that run for their effects."""
    with reading_format(_PIPELINE, stored) as content:
        settings, graph = _settings(content["settings"]), _GraphReader()
        _limit("the number of operators", len(content["operators"]), _MOST_OPERATORS)
        for entry in content["operators"]:
            graph.add(entry)
        outputs = [graph.node_within(None, item) for item in content["outputs"]]
        return settings, outputs, [graph.ops[_count(place)] for place in content["sinks"]]


def _names(plan: Plan) -> list[str]:
    return [
        op.declaration.name
        for op in plan.ops
        if op.declaration.random or op.declaration.is_producer
    ]


def write_checkpoint(plan: Plan, place: Place, iterator: Mapping[str, object] | None) -> bytes:
    seeds = list(plan.seeds.values())
    return written_format(
        _CHECKPOINT, operators=_names(plan), seeds=seeds, iterator=iterator, **place._asdict()
    )


def read_checkpoint(plan: Plan, stored: bytes | str) -> Checkpoint:
    """Parses a checkpoint, and gives the plan the stored seeds."""
    with reading_format(_CHECKPOINT, stored) as content:
        if content["operators"] != _names(plan):
            raise _UnfitError(
                f"the checkpoint has the stateful operators {content['operators']!s:.1000}, "
                f"and this pipeline has {_names(plan)}"
            )
        producers = [op for op in plan.ops if op.declaration.is_producer]
        states = [
            _producer_state(state) for _, state in zip(producers, content["states"], strict=True)
        ]
        place = Place(_count(content["iteration"]), states)
        iterator = content["iterator"]
        for name, value in ({} if iterator is None else iterator).items():
            if np.ndim(value) > 1 or (np.size(value) and np.asarray(value).dtype.kind != "i"):
                raise ValueError(f"the iterator's {name} is {value!r}")
        plan.seeds = dict(zip(plan.seeds, map(_count, content["seeds"]), strict=True))
        return Checkpoint(place, iterator)


def _producer_state(stored: Iterable[object] | None) -> list[int] | None:
    if stored is None:
        return None
    epoch, place = map(_count, stored)
    return [epoch, place]
