"""Accelerates loaders that other libraries build."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from torch.utils.data import BatchSampler, IterableDataset, SequentialSampler
from torch.utils.data import DataLoader as StockDataLoader

from torchdali._compat import torch_names
from torchdali._compat.frameworks import rebuilders
from torchdali._loader import subclasses
from torchdali._loader.compile.refusal import class_name
from torchdali._loader.dataloader import DataLoader
from torchdali._loader.epoch import Epoch
from torchdali._loader.options import NAMES, Options
from torchdali._loader.state.samplers import samplers_of
from torchdali._loader.warning import warn

# Where accelerate's prepared loaders, and timm's PrefetchLoader, keep the real loader.
_INNER_LOADER = ("base_dataloader", "loader")
_STOCK_ARGUMENTS = list(inspect.signature(StockDataLoader.__init__).parameters)[1:]
BATCHING = ("batch_size", "shuffle", "sampler", "batch_sampler", "drop_last")
_Copy = TypeVar("_Copy")


def wrap(loader: object, **options: Any) -> Any:
    """Returns a loader to use in place of one that something else built.

    Args:
        loader: A ``torch.utils.data.DataLoader``, an instance of a subclass such as torchdata's
            ``StatefulDataLoader``, or an object around one, such as a ``WebLoader`` and the
            results of accelerate's ``prepare``, Ray's ``prepare_data_loader`` and timm's
            ``create_loader``. It is left unchanged.
        **options: The extra keywords of :class:`DataLoader`.

    Returns:
        A :class:`DataLoader`, or a copy of the object around one. Either has ``report()``.
    """
    if unknown := options.keys() - set(NAMES):
        raise TypeError(f"wrap() got an unexpected keyword argument {min(unknown)!r}")
    if (inside := rebuilders.unwrap_ray_loader(loader)) is not None:
        return wrap(inside[0], **{"device": inside[1], **options})
    attributes = getattr(loader, "__dict__", {})
    for name in _INNER_LOADER:
        if name in attributes and not _is_a_loader_with_a_field(loader, attributes[name]):
            inner = wrap(attributes[name], **options)
            return _copy(loader, type(loader), {name: inner, "report": inner.report})
    stages = attributes.get("pipeline")  # A WebLoader's.
    if isinstance(stages, list) and stages and isinstance(stages[0], StockDataLoader):
        inner = wrap(stages[0], **options)
        changes = {"pipeline": [inner, *stages[1:]], "report": inner.report}
        return _copy(loader, type(loader), changes)
    if not isinstance(loader, StockDataLoader):
        raise TypeError(f"cannot wrap {class_name(loader)}: it neither is nor holds a DataLoader")
    if isinstance(loader, DataLoader):
        if not options:
            return loader
        options = loader._options.as_dict() | options
    if not any(subclasses.users_classes(type(loader))):
        return DataLoader(**arguments_of(loader), **options)
    return _wrap_subclass(loader, Options(**options))


def _is_a_loader_with_a_field(outer: object, field: object) -> bool:
    """A subclass may have a `loader` that is something else, such as a function."""
    return issubclass(type(outer), StockDataLoader) and not hasattr(field, "__iter__")


def _copy(source: object, kind: type[_Copy], changes: Mapping[str, object]) -> _Copy:
    # Not copy.copy: accelerate's wrapper passes for the class of the loader inside.
    result: _Copy = object.__new__(kind)
    vars(result).update(vars(source), **changes)
    return result


def _wrap_subclass(loader: StockDataLoader[object], options: Options) -> DataLoader[object]:
    """The result's class has ours between the subclass and torch's."""
    kind: type = type(loader)
    is_stateful = subclasses.is_stateful(kind)
    if not is_stateful:
        for method, is_lost in (
            ("__iter__", subclasses.iterates_by_itself(kind)),
            ("_get_iterator", subclasses.builds_own_iterator(kind)),
        ):
            if is_lost:
                raise TypeError(
                    f"cannot wrap {class_name(loader)}: it has a {method} of its own that does not "
                    "call its base class's, so torchdali would never run"
                )
    wrapped: DataLoader[object] = _copy(loader, _with_ours(kind), {})
    attributes = vars(wrapped)
    for name in wrapped._shown:
        if name in attributes and attributes[name] is getattr(wrapped._options, name):
            del attributes[name]
    wrapped._forget_epochs()
    wrapped._adopt(options)
    if is_stateful:
        if attributes["_initial_iter_for_state_dict"]:  # Its next epoch has already been started.
            attributes["next_iter_state"] = loader.state_dict()  # type: ignore[attr-defined]
        attributes["_initial_iter_for_state_dict"] = False
    # Endless loaders keep an iterator, which some of them start in __init__.
    for name, value in list(attributes.items()):
        if isinstance(value, torch_names.LoaderIterator | Epoch):
            attributes[name] = DataLoader._get_iterator(wrapped)
            if not isinstance(samplers_of(wrapped)[-1], SequentialSampler):
                warn(
                    f"{class_name(loader)} had already started its iterator. wrap starts another, "
                    "which shuffles anew; `torchdali run` would keep the order."
                )
    return wrapped


@functools.cache
def _with_ours(kind: type) -> type:
    if issubclass(kind, DataLoader):
        return kind

    def reduce(loader: object) -> tuple[object, ...]:
        return _new_with_ours, (kind,), vars(loader)

    # Ours must also come between torchdata's class and a subclass of it.
    stateful = [base for base in kind.__mro__[1:] if subclasses.is_stateful(base)]
    ours = _with_ours(stateful[-1]) if stateful else DataLoader
    namespace = {"__module__": __name__, "__doc__": kind.__doc__, "__reduce__": reduce}
    return type(kind)(kind.__name__, (kind, ours), namespace)  # type: ignore[misc,no-any-return]


def _new_with_ours(kind: type) -> object:
    return object.__new__(_with_ours(kind))


def arguments_of(loader: StockDataLoader[object]) -> dict[str, Any]:
    arguments = {name: getattr(loader, name) for name in _STOCK_ARGUMENTS if name not in BATCHING}
    batching = {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
    if isinstance(loader.dataset, IterableDataset):
        return arguments | batching
    made_by_loader = type(loader.batch_sampler) is BatchSampler and loader.batch_size is not None
    if loader.batch_sampler is None or made_by_loader:
        # accelerate swaps the sampler inside the batch sampler.
        return (
            arguments
            | batching
            | {"sampler": getattr(loader.batch_sampler, "sampler", loader.sampler)}
        )
    return arguments | {"batch_sampler": loader.batch_sampler}


def _ours_in(loader: object) -> DataLoader[object] | None:
    inner = getattr(loader, "__dict__", {}).get("base_dataloader", loader)
    return inner if isinstance(inner, DataLoader) else None


def _keep_ours(old: object, new: object) -> object:
    if (ours := _ours_in(old)) is None:
        return new
    if ours._options.shard is not None:
        raise ValueError(
            "skip_first_batches would skip batches before shard= deals them; resume with the "
            "loader's load_state_dict instead"
        )
    # Under `torchdali run` the new one is ours already.
    return wrap(new, **ours._options.given()) if ours._attributes_are_options else new


def _warn_of_lost_options(old: object, new: object) -> object:
    ours = _ours_in(old)
    if ours is not None and (given := ours._keywords.given()):
        warn(
            f"accelerate's prepare builds a new loader, without {', '.join(given)}. Pass its "
            "result to torchdali.wrap, with those keywords."
        )
    return new


def _prepare_for_ray(
    prepare: Callable[..., StockDataLoader[object]],
    data_loader: object,
    add_dist_sampler: bool = True,
    move_to_device: bool = True,
    *args: object,
    **kwargs: object,
) -> object:
    """Takes Ray's sampler and device, but not its wrapper, which hides our methods.

    That also fetches a batch ahead, which a state would count as delivered.
    """
    ours = data_loader
    if not isinstance(ours, DataLoader) or not ours._attributes_are_options:
        return prepare(ours, add_dist_sampler, move_to_device, *args, **kwargs)
    options = ours._options
    new = prepare(ours, add_dist_sampler and options.shard is None, False, *args, **kwargs)
    if new is not ours:
        arguments = arguments_of(ours)
        arguments.update(options.given(), sampler=new.sampler)
        ours = DataLoader(**arguments)
    if move_to_device and options.device is None:
        ours._keywords = ours._keywords.replace(device=rebuilders.ray_device())
        if "device" in ours._shown and ours.device is None:
            ours.device = ours._keywords.device
    return ours


def _hook_rebuilders() -> None:
    rebuilders.hook_accelerate("skip_first_batches", _keep_ours)
    rebuilders.hook_accelerate("prepare_data_loader", _warn_of_lost_options)
    rebuilders.hook_ray(_prepare_for_ray)


DataLoader._on_use.append(_hook_rebuilders)
