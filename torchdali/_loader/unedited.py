"""The loader that `torchdali run` puts in the place of torch's."""

from collections.abc import Iterator, Mapping
from typing import TypeVar, cast

from torch.utils.data import get_worker_info

from torchdali._loader import dataloader
from torchdali._loader.report import Ledger
from torchdali._loader.routes import Choice, choose_route
from torchdali._loader.run_records import current_rank, records_of_process, say
from torchdali._loader.run_settings import RunSettings, run_settings
from torchdali._loader.run_summary import prefix
from torchdali._loader.stock import StockEpoch
from torchdali._loader.verify import verify

_Sample = TypeVar("_Sample", covariant=True)


def _settings() -> RunSettings | None:
    """A loader that a dataset runs inside a worker is not one of the script's."""
    return run_settings() if get_worker_info() is None else None


class DataLoader(dataloader.DataLoader[_Sample]):
    """A script that was never edited expects all but its accelerated images where they were."""

    _moves_labels = False
    _attributes_are_options = False
    _strict_state = False
    _route_of_run = "auto"

    @property
    def _choice(self) -> Choice | None:
        return vars(self).get("_choice")

    @_choice.setter
    def _choice(self, choice: Choice | None) -> None:
        vars(self)["_choice"] = choice
        if choice is not None and (settings := _settings()):
            records_of_process(settings).note(self, DataLoader)

    def _default_options(self) -> Mapping[str, object]:
        return {"route": self._route_of_run}

    def _on_epoch(self) -> None:
        if (settings := _settings()) is None:
            return
        # What does not compile is traced anyway, and asking for that would refuse other data.
        if settings.route == "traced":
            compiles = choose_route(self, "auto").route == "compiled"
            self._route_of_run = "traced" if compiles else "auto"
        elif settings.route == "stock":
            self._route_of_run = "stock"
        if settings.verify and not records_of_process(settings).knows(self):
            self._verify_for_run()

    def _verify_for_run(self) -> None:
        result = verify(self)
        subject = f"--verify ({type(self.dataset).__name__})"
        say([f"{prefix(current_rank())} {subject}: {line}" for line in str(result).splitlines()])
        if not result and result.repeatable:
            raise RuntimeError(f"torchdali run {subject}: {result}")

    def _epoch_on_workers(self, traces: bool) -> StockEpoch:
        epoch, settings = super()._epoch_on_workers(traces), _settings()
        if settings is None or settings.route != "compiled" or self._options.route != "auto":
            return epoch
        assert self._choice is not None
        return cast(StockEpoch, _RefusingImages(epoch, self._ledger, self._choice.obstacle))


class _RefusingImages:
    """An epoch that `--route compiled` cannot serve. Only its batches show if it has images."""

    def __init__(self, epoch: StockEpoch, ledger: Ledger, obstacle: str) -> None:
        self._epoch = epoch
        self._ledger = ledger
        self._obstacle = obstacle

    def __getattr__(self, name: str) -> object:
        return getattr(self._epoch, name)

    def __iter__(self) -> Iterator[object]:
        return self

    def __len__(self) -> int:
        return len(self._epoch)

    def __next__(self) -> object:
        batch = next(self._epoch)
        if self._ledger.images:
            raise ValueError(f"--route compiled cannot serve this loader: {self._obstacle}")
        return batch
