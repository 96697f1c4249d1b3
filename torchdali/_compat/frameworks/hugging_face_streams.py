"""What it takes to resume Hugging Face's IterableDataset."""

import contextlib
from collections.abc import Iterator

from torch.utils.data import get_worker_info

_LOADED = "_starting_state_dict"
_PREPARE = "_prepare_ex_iterable_for_iteration"


@contextlib.contextmanager
def using_loaded_state(dataset: object) -> Iterator[None]:
    """Goes around the first `next()` after `load_state_dict`.

    A worker loads the state both before and after it takes its own shards, and the first of these
    fails on a shuffled dataset. Every later epoch would also start at that state.
    """
    attributes = getattr(dataset, "__dict__", {})
    if _LOADED not in attributes:
        yield
        return
    prepare = getattr(dataset, _PREPARE)

    def prepare_without_state(*args: object, **kwargs: object) -> object:
        state, attributes[_LOADED] = attributes[_LOADED], None
        try:
            return prepare(*args, **kwargs)
        finally:
            attributes[_LOADED] = state

    if get_worker_info() is not None:
        attributes[_PREPARE] = prepare_without_state
    try:
        yield
    finally:
        attributes.pop(_PREPARE, None)
        attributes[_LOADED] = None


def shuffle_buffer_size(dataset: object) -> int:
    """The samples that the dataset may hold, but leaves out of its state."""
    stages, size = [getattr(dataset, "__dict__", {}).get("_ex_iterable")], 0
    for stage in stages:
        if stage is None:
            continue
        if type(stage).__name__ == "BufferShuffledExamplesIterable":
            size += stage.buffer_size
        stages += getattr(stage, "ex_iterable", None), *getattr(stage, "ex_iterables", ())
    return size
