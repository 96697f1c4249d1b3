"""Accelerates loaders that other libraries build."""

import inspect
from typing import Any

from torch.utils.data import BatchSampler, IterableDataset
from torch.utils.data import DataLoader as StockDataLoader

from torchdali._loader.dataloader import DataLoader
from torchdali._loader.transforms import class_name

# Where accelerate's prepared loaders, and timm's PrefetchLoader, keep the real loader.
_INNER_LOADER = ("base_dataloader", "loader")
_STOCK_ARGUMENTS = list(inspect.signature(StockDataLoader.__init__).parameters)[1:]
_BATCHING = ("batch_size", "shuffle", "sampler", "batch_sampler", "drop_last")


def wrap(loader: Any, **options: Any) -> Any:
    """Returns a loader to use in place of one that something else built.

    Args:
        loader: A ``torch.utils.data.DataLoader``, or an object around one, such as the results of
            accelerate's ``prepare`` and timm's ``create_loader``. It is left unchanged.
        **options: The extra keywords of :class:`DataLoader`.

    Returns:
        A :class:`DataLoader`, or a copy of the object around one. Either has ``report()``.
    """
    for name in _INNER_LOADER:
        if name in getattr(loader, "__dict__", {}):
            # Not copy.copy: accelerate's wrapper passes for the class of the loader inside.
            outer = object.__new__(type(loader))
            inner = wrap(vars(loader)[name], **options)
            vars(outer).update(vars(loader), **{name: inner}, report=inner.report)
            return outer
    if isinstance(loader, DataLoader):
        if not options:
            return loader
        options = loader._options.as_dict() | options
    if not isinstance(loader, StockDataLoader):
        raise TypeError(f"cannot wrap {class_name(loader)}: it neither is nor holds a DataLoader")
    plain = DataLoader if isinstance(loader, DataLoader) else StockDataLoader
    for method in ("__iter__", "__len__", "_get_iterator"):
        if getattr(type(loader), method) is not getattr(plain, method):
            raise TypeError(
                f"cannot wrap {class_name(loader)}: it has a {method} of its own, which would be "
                "lost. Derive it from torchdali.DataLoader instead."
            )
    return DataLoader(**arguments_of(loader), **options)


def arguments_of(loader: StockDataLoader[Any]) -> dict[str, Any]:
    arguments = {name: getattr(loader, name) for name in _STOCK_ARGUMENTS if name not in _BATCHING}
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
