"""Runs the calls that a value needs, when it is needed."""

from collections.abc import Sequence

from torchdali._dali.data.batch import Batch
from torchdali._dali.data.clips import Clips, Widened
from torchdali._dali.data.images import OutputImages, SymbolicImages
from torchdali._dali.data.op_context import MOST_LABEL_ELEMENTS, OpContext
from torchdali._dali.data.stored import Stored
from torchdali._dali.dynamic.calls import borrowed_context, call_of, results_of, run
from torchdali._dali.graph.errors import blame
from torchdali._dali.graph.nodes import DataNode, Op

# A smaller result counts as a view without a look, as copying it costs less than finding out.
_LEAST_OWN_ELEMENTS = 1 << 14
_MOST_KEPT_DEPTH = 16
_PROGRAMS = SymbolicImages, OutputImages, Clips, Widened  # They hold their files or frames.


def evaluate(node: DataNode, threads: int, makes_data: bool = True) -> Batch:
    """Runs the calls that a node needs, and returns its batch.

    Without `makes_data`, the batch has its shapes and type, but its images may be symbolic.
    """
    target, call = node._op, call_of(node._op)
    if not (call.is_made or (call.results is not None and not makes_data)):
        ops = _needed_by(target)
        if not _take_ready_made(ops, threads, may_guess=makes_data):
            with borrowed_context(threads, call.gpu) as context:
                while ops:  # Each is let go as soon as it has run.
                    with call_of(op := ops.pop(0)).lock:
                        _advance(op, context, makes_data and op is target)
    return results_of(target)[node._index]


def _needed_by(target: Op) -> list[Op]:
    """In an order that depends only on the graph's form, with each after its inputs."""
    found: dict[Op, None] = {}
    _visit(target, found)
    return list(found)


def _visit(op: Op, found: dict[Op, None]) -> None:
    for node in op.needs():
        if node._op not in found:
            _visit(node._op, found)
    found[op] = None


def _take_ready_made(ops: Sequence[Op], threads: int, may_guess: bool) -> bool:
    """Gives the last call its results, if they were made ahead."""
    target, call = ops[-1], call_of(ops[-1])
    read = [op for op in ops[:-1] if call_of(op).origin]
    origin = call_of(read[0]).origin if read else None
    if origin is None or (feed := origin.feed()) is None:
        return False
    with call.lock:
        if not call.is_made and (ready := feed.foreseen(ops, origin, threads, may_guess)):
            call.results = ready
            _finish(target, [batch for op in read for batch in call_of(op).results or ()])
        return call.is_made


def _advance(op: Op, context: OpContext, is_wanted: bool) -> None:
    call = call_of(op)
    if call.is_made:
        return
    if call.results is None:
        run(op, context, makes_data=False)
    batches = results_of(op)
    # Images that two calls read are made once. Of an array on the host, each reads its own part.
    is_shared = call.readers > 1 and call.origin is None
    if is_shared and op.device == "cpu":
        is_shared = not any(isinstance(batch, Stored) for batch in batches)
    if is_wanted or is_shared or all(batch.made_elements for batch in batches):
        try:
            _finish(op, [results_of(node._op)[node._index] for node in op.needs()])
        except Exception as error:
            blame(error, op.declaration.name, op.where)
            raise


def _finish(op: Op, inputs: Sequence[Batch]) -> None:
    """Makes the data of a call's results, and frees what they were made from."""
    call, batches = call_of(op), results_of(op)
    addresses = set(map(_address, batches))
    call.is_view |= (
        len(batches) != 1
        or batches[0].made_elements < _LEAST_OWN_ELEMENTS
        or any(batch.made_elements and _address(batch) in addresses for batch in inputs)
    )
    call.results = tuple(b.holding(b.data) if isinstance(b, _PROGRAMS) else b for b in batches)
    call.is_made, call.drawn = True, None
    # Calls on labels stay whole, as the images that depend on them may yet be made ahead.
    if call.depth > _MOST_KEPT_DEPTH or not all(map(_is_label, op.needs())):
        call.is_given, call.depth = True, 0
        op.inputs, op.arguments = [], {}
    op.delivered.clear()


def _address(batch: Batch) -> int:
    return batch.data.untyped_storage().data_ptr()


def _is_label(node: DataNode) -> bool:
    call = call_of(node._op)
    elements = sum(batch.made_elements for batch in call.results or ())
    return call.is_made and not call.is_given and elements <= MOST_LABEL_ELEMENTS * call.samples
