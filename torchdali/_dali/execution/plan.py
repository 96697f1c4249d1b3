"""The operators that a pipeline's outputs need, in order."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from torchdali._compat import torch_names
from torchdali._dali.data.batch import Batch
from torchdali._dali.data.op_context import OpContext
from torchdali._dali.execution.iteration import Iteration, use_context_and_stream
from torchdali._dali.execution.random_scalars import RandomScalars
from torchdali._dali.execution.statistics import MemoryStatistics
from torchdali._dali.graph.building import Scope, exclude_each_other
from torchdali._dali.graph.nodes import DataNode, Op
from torchdali._dali.ops.producers import Drawn, RandomKey


class Work(NamedTuple):
    """All that one iteration depends on."""

    number: int
    samples: int
    drawn: Mapping[Op, Drawn]


def operator_seed(op: Op, pipeline_seed: int, place: int) -> int:
    if op.seed is not None or not op.declaration.random:
        return op.seed or 0
    return int(np.random.SeedSequence((pipeline_seed, place)).generate_state(1, np.uint64)[0]) >> 1


def _is_reader(op: Op) -> bool:
    return op.declaration.is_producer and op.declaration.name != "external_source"


def _read_twice(ops: Sequence[Op]) -> set[Op]:
    scopes: dict[Op, list[Scope | None]] = defaultdict(list)
    for op in ops:
        for place, node in enumerate(op.inputs):
            if place not in (*op.declaration.shape_inputs, *op.declaration.host_inputs):
                scopes[node._op].append(op.branches[place] if op.branches else op.scope)
    return {
        op
        for op, readers in scopes.items()
        if not op.declaration.is_producer
        and not all(itertools.starmap(exclude_each_other, itertools.combinations(readers, 2)))
    }


class Plan:
    def __init__(self, outputs: Sequence[DataNode], sinks: Sequence[Op], seed: int) -> None:
        self.outputs = list(outputs)
        self.sinks = list(sinks)
        self.statistics: MemoryStatistics | None = None
        found, waiting = set(), [*(node._op for node in outputs), *sinks]
        while waiting:
            if (op := waiting.pop()) not in found:
                found.add(op)
                waiting += (node._op for node in op.needs())
        self.ops = sorted(found, key=lambda op: op.number)
        self.uses_gpu = any(op.device != "cpu" for op in self.ops)
        # Decoders and readers wait for their streams. All else only queues work, so iterations can
        # share a stream, and with it the memory that torch caches.
        self.shares_a_stream = self.uses_gpu and not any(
            op.device == "mixed" or (op.device == "gpu" and _is_reader(op)) for op in self.ops
        )
        random = [op for op in self.ops if op.declaration.random]
        self.seeds = {op: operator_seed(op, seed, place) for place, op in enumerate(random)}
        names = Counter(op.name for op in self.ops if op.name)
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"two operators have the name {repeated[0]!r}")

        # Images that two operators read are made once. With one reader they stay a recipe.
        self.shared = _read_twice(self.ops)
        self.made = self.shared | {n._op for n in outputs if not n._op.declaration.is_producer}
        last_users = {node._op: op for op in self.ops for node in op.needs()}
        self._spent: dict[Op, list[Op]] = {op: [] for op in self.ops}
        for used, user in last_users.items():
            if all(used is not node._op for node in outputs):
                self._spent[user].append(used)
        self._scalars = RandomScalars(self.ops, outputs)
        self._others = [op for op in self.ops if op not in self._scalars.ops]

    def run(self, context: OpContext, work: Work) -> list[Batch]:
        with use_context_and_stream(context):
            return self.evaluate(context, work)

    def evaluate(self, context: OpContext, work: Work) -> list[Batch]:
        """The context must be in use. On a GPU, the outputs may still be in the making."""
        # Statistics and profiles show every operator in every iteration.
        known = {}
        if self.statistics is None and not torch_names.is_profiling():
            known = self._scalars.of(context, self.random_key, work.number, work.samples)
        iteration = Iteration(context, work.samples, known)
        for op in self._others if known else self.ops:
            self.step(iteration, op, work, op in self.made)
        return separate([iteration.fetch(node) for node in self.outputs])

    def check(self, context: OpContext, work: Work) -> None:
        """Raises what `run` would raise before it makes the outputs' pixels."""
        with use_context_and_stream(context):
            iteration = Iteration(context, work.samples)
            for op in self.ops:
                self.step(iteration, op, work, makes_data=False)

    def random_key(self, op: Op, number: int) -> RandomKey:
        return self.seeds.get(op, 0), number

    def step(self, iteration: Iteration, op: Op, work: Work, makes_data: bool) -> None:
        key, drawn = self.random_key(op, work.number), work.drawn.get(op)
        # On the host, each user of an array takes from its file only what it needs.
        iteration.run(op, key, drawn, makes_data, reads_files=op.device != "cpu")
        if self.statistics is not None:  # Its inputs may have been made only now.
            for done in filter(iteration.has_run, (op, *self._spent[op])):
                outputs = [iteration.fetch(node, done.scope) for node in done.outputs()]
                self.statistics.note(done, outputs, done in self.made)
        for spent in self._spent[op]:
            iteration.forget(spent)


def separate(batches: Sequence[Batch]) -> list[Batch]:
    """Gives plain batches that share no memory, because the user may write to them."""
    seen, results = set(), []
    for batch in batches:
        address = batch.data.untyped_storage().data_ptr()
        results.append(batch.holding(batch.data.clone() if address in seen else batch.data))
        seen.add(address)
    return results
