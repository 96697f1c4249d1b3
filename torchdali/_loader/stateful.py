"""torchdata's StatefulDataLoader keeps its own workers and state, on the traced route."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from torchdali._loader.epoch import Epoch, Origin
from torchdali._loader.routes.stock import StockEpoch

if TYPE_CHECKING:
    from torchdali._loader.dataloader import DataLoader


class StatefulEpoch(Epoch):
    def state_dict(self) -> dict[str, object]:
        assert isinstance(self._run, StockEpoch)
        return self._run.state_dict()

    @property
    def _finished(self) -> bool:
        if self._is_unused:  # A loaded state may have been that of a finished epoch.
            return bool(self.__getattr__("_finished"))
        return self._run.order.progress.finished


def accelerate(loader_class: type["DataLoader[object]"]) -> None:
    """Puts the class's `_get_iterator`, which is torchdata's, inside one of our epochs."""
    build: Callable[[DataLoader[object]], object] = loader_class._get_iterator
    if not build.__module__.startswith("torchdata.") or hasattr(build, "__wrapped__"):
        return

    @functools.wraps(build)
    def get_iterator(loader: "DataLoader[object]") -> StatefulEpoch:
        loader._on_epoch()
        epoch = StatefulEpoch(loader, Origin(by_iter=False, build=build, keeps_state=True))
        vars(loader)["next_iter_state"] = None  # It was used up on a copy of the loader.
        return epoch

    loader_class._get_iterator = get_iterator  # type: ignore[method-assign,assignment]
