"""An operator is declared once, as a function. `fn.*`, `ops.*`, checks and docs derive from it.

Its positional parameters are the inputs. Its keyword parameters are the arguments, each annotated
with a kind, or with a dataclass whose fields are arguments that several operators share.
"""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Protocol, TypedDict, TypeVar

import numpy as np
import torch
from typing_extensions import Unpack

from torchdali._dali.data.algorithms.gather import take
from torchdali._dali.data.algorithms.rows import ranges
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.enums import to_dali_type
from torchdali._dali.data.layouts import join_frames, split_frames
from torchdali._dali.data.source_info import inheriting
from torchdali._dali.ops.arguments import Kind, require
from torchdali._dali.ops.fusion import Rule

_Function = TypeVar("_Function", bound=Callable[..., object])
REQUIRED = inspect.Parameter.empty
# The constants' values, and the names of the arguments and groups that nodes change.
Constants = tuple[dict[str, object], list[str], list[str]]
# The arguments that the user gave, by name. Each value is a node or has passed its Kind's check,
# so its type depends on the operator and the name.
GivenArguments = Mapping[str, Any]
OLD_DTYPE = {"output_dtype": "dtype"}  # For `renamed`.
_COMMON_HINTS = ("bytes_per_sample_hint",)


class Declarer(Protocol):
    def __call__(self, function: _Function, /) -> _Function: ...


class Argument(NamedTuple):
    kind: Kind
    default: object  # As the user would give it.

    @staticmethod
    def of(parameter: inspect.Parameter) -> "Argument":
        annotation, default = parameter.annotation, parameter.default
        if default is None and typing.get_origin(annotation) is not Annotated:
            annotation, _ = typing.get_args(annotation)  # It is `kind | None`.
        if isinstance(default, torch.dtype):
            default = to_dali_type(default)
        return Argument(typing.get_args(annotation)[1], default)


class Follower(NamedTuple):
    """An operator behind a reader's first output. It takes those arguments that may be nodes."""

    name: str
    arguments: Mapping[str, str]  # Its own name for each of the reader's.
    is_optional: bool = False  # Whether it is left out if none of them is given.


class Traits(TypedDict, total=False):
    """The fields of a Declaration that `operator` takes as keywords."""

    outputs: int | Callable[[GivenArguments], int]
    output_for_each_optional_input: bool
    devices: tuple[str, ...]
    random: bool
    is_producer: bool
    follower: Follower | None
    is_fed: bool
    calls_python: bool
    has_effects: bool
    host_inputs: tuple[int, ...]
    shape_inputs: tuple[int, ...]
    needs_shapes: bool
    fusion: Rule
    gives_files: bool
    is_heavy: bool
    per_frame: bool
    renamed: Mapping[str, str]
    old_names: tuple[str, ...]
    class_name: str
    differences: str
    check: Callable[[GivenArguments], None]


@dataclass
class Declaration:
    name: str  # As under `fn`. Names with a leading underscore are internal.
    function: Callable[..., object]
    inputs: list[str]
    least_inputs: int
    most_inputs: int
    arguments: dict[str, Argument]
    groups: dict[str, type]
    outputs: int | Callable[[GivenArguments], int] = 1
    output_for_each_optional_input: bool = False  # Besides those.
    devices: tuple[str, ...] = ("cpu", "gpu")
    random: bool = False
    # The function makes a Producer, once, and that makes the batches.
    is_producer: bool = False
    follower: Follower | None = None
    is_fed: bool = False  # By `feed_input`, unless it has a `source`.
    calls_python: bool = False
    has_effects: bool = False  # In dynamic mode, it runs even if its result is never used.
    host_inputs: tuple[int, ...] = ()  # Parameters, which are used on the host.
    shape_inputs: tuple[int, ...] = ()  # Inputs whose elements are not read.
    needs_shapes: bool = True  # False if it takes only the type or the names of those.
    fusion: Rule | None = None  # Without one, it needs the pixels of images that it takes.
    gives_files: bool = False  # Its first output is whole files, which a decoder can read instead.
    is_heavy: bool = False  # No graph that has it is fused.
    per_frame: bool = False  # Arguments may have a value for each frame of a sequence.
    hints: tuple[str, ...] = ()  # Accepted, and without effect.
    renamed: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Old arguments.
    old_names: tuple[str, ...] = ()
    class_name: str | None = None  # Under `ops`, where that is not the name in camel case.
    differences: str = ""  # From DALI.
    # Called with the plain arguments, when the graph is written.
    check: Callable[[GivenArguments], None] | None = None

    def output_count(self, arguments: GivenArguments, inputs: int) -> int:
        count = self.outputs if isinstance(self.outputs, int) else self.outputs(arguments)
        return count + (inputs - self.least_inputs) * self.output_for_each_optional_input

    def call(
        self,
        inputs: Sequence[Batch],
        given: Mapping[str, object],
        count: int,
        memo: dict[int, Constants] | None = None,
    ) -> Any:
        """Calls the operator. `memo` keeps its constant arguments from batch to batch."""
        constants = None if memo is None else memo.get(count)
        if constants is None:
            constants = self._constants(given, count)
            if memo is not None:
                memo.clear()
                memo[count] = constants
        values, nodes, open_groups = constants
        if nodes:
            values = values | {name: self.deliver(name, given, count) for name in nodes}
            self._gather(values, open_groups)
        outputs = self.function(*inputs, **values)
        if isinstance(outputs, tuple):
            return tuple(inheriting(output, inputs) for output in outputs)
        return inheriting(outputs, inputs) if isinstance(outputs, Batch) else outputs

    def _constants(self, given: Mapping[str, object], count: int) -> Constants:
        nodes = [name for name in self.arguments if isinstance(given.get(name), Batch)]
        values = {n: self.deliver(n, given, count) for n in self.arguments if n not in nodes}
        open_groups = [n for n, kind in self.groups.items() if {*nodes} & {*_fields(kind)}]
        self._gather(values, [name for name in self.groups if name not in open_groups])
        return values, nodes, open_groups

    def deliver(self, name: str, given: Mapping[str, object], count: int) -> object:
        kind, default = self.arguments[name]
        try:
            return kind.deliver(given.get(name, default), count)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None

    def _gather(self, values: dict[str, object], groups: Sequence[str]) -> None:
        for name in groups:
            values[name] = self.groups[name](*map(values.pop, _fields(self.groups[name])))

    def call_by_frame(self, inputs: Sequence[Batch], given: Mapping[str, object]) -> Batch | None:
        """Treats every frame as a sample. None if no parameter has a value for each frame."""
        nodes = {name: value for name, value in given.items() if isinstance(value, Batch)}
        parameters = inputs if self.name.startswith("transforms.") else inputs[1:]
        if not any(batch.layout[:1] == "F" for batch in (*parameters, *nodes.values())):
            return None
        sequences = [b.shapes[:, 0] for b in (*inputs, *nodes.values()) if b.layout[:1] == "F"]
        frames = np.max(sequences, axis=0)

        def by_frame(batch: Batch) -> Batch:
            own = batch.shapes[:, 0] if batch.layout[:1] == "F" else np.ones_like(frames)
            require(
                (own == frames) | (own == 1), "the number of frames", own, "the same for all, or 1"
            )
            places = ranges(0, frames)
            rows = np.repeat(own.cumsum() - own, frames) + places * np.repeat(own > 1, frames)
            return take(split_frames(batch) if batch.layout[:1] == "F" else batch, rows)

        spread = {**given, **{name: by_frame(batch) for name, batch in nodes.items()}}
        result = self.call(list(map(by_frame, inputs)), spread, int(frames.sum()))
        joined = join_frames(result, frames)
        # An empty sequence has no frame to tell its shape. It keeps its own, if the others do.
        if not frames.all() and inputs:
            shapes, is_filled = inputs[0].shapes, frames > 0
            if inputs[0].layout == joined.layout and (joined.shapes == shapes)[is_filled].all():
                joined = joined.reshaped(shapes, joined.layout)
        return inheriting(joined, inputs)


def _fields(group: Any) -> tuple[str, ...]:
    return group.__match_args__  # type: ignore[no-any-return]


DECLARATIONS: dict[str, Declaration] = {}


def operator(name: str, hints: Sequence[str] = (), **traits: Unpack[Traits]) -> Declarer:
    def declare(function: _Function) -> _Function:
        inputs, least, most = [], 0, 0
        arguments: dict[str, Argument] = {}
        groups = {}
        for parameter in inspect.signature(function).parameters.values():
            annotation, default = parameter.annotation, parameter.default
            if parameter.kind == parameter.VAR_POSITIONAL:
                inputs.append(f"*{parameter.name}")
                most = 999
            elif parameter.kind != parameter.KEYWORD_ONLY:
                inputs.append(parameter.name)
                least, most = least + (default is REQUIRED), most + 1
            elif isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
                groups[parameter.name] = annotation
                for field in inspect.signature(annotation).parameters.values():
                    arguments[field.name] = Argument.of(field)
            else:
                arguments[parameter.name] = Argument.of(parameter)
        DECLARATIONS[name] = Declaration(
            name,
            function,
            inputs,
            least,
            most,
            arguments,
            groups,
            hints=(*hints, *_COMMON_HINTS),
            **traits,
        )
        return function

    return declare


def exclusive(*alternatives: str, needed: bool = False) -> Callable[[GivenArguments], None]:
    """A check that at most one alternative is used. Each is a string of arguments' names."""

    def check(given: GivenArguments) -> None:
        used = [next((n for n in names.split() if n in given), None) for names in alternatives]
        if len(named := list(filter(None, used))) > 1:
            raise ValueError(f"{named[0]} and {named[1]} exclude each other")
        if needed and not named:
            raise ValueError(f"one of {', '.join(alternatives)} is needed")

    return check


def positive(*names: str) -> Callable[[GivenArguments], None]:
    """A check that these plain arguments are positive, and below 2^30 if they are integers."""

    def check(given: GivenArguments) -> None:
        for name in names:
            if not given.get(name, 1) > 0:
                raise ValueError(f"{name} must be positive, got {given[name]}")
            if isinstance(given.get(name), int) and given[name] >= 2**30:
                raise ValueError(f"{name} must be below 2^30, got {given[name]}")

    return check
