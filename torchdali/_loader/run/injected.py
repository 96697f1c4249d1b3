"""The loader that `torchdali run` puts in the place of torch's."""

from collections.abc import Mapping
from typing import TypeVar

from torch.utils.data import get_worker_info

from torchdali._loader import dataloader
from torchdali._loader.epoch import Origin, Run
from torchdali._loader.options import Options
from torchdali._loader.routes.choosing import choose_route
from torchdali._loader.routes.stock import StockEpoch
from torchdali._loader.run.records import current_rank, records_of_process, say
from torchdali._loader.run.settings import RunSettings, run_settings
from torchdali._loader.run.summary import prefix
from torchdali._loader.verify.trials import verify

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

    def _default_options(self) -> Mapping[str, object]:
        settings = _settings() or RunSettings()
        return {
            "route": self._route_of_run,
            "trace_arrays": settings.trace_arrays,
            "exact": settings.exact,
        }

    def _on_epoch(self) -> None:
        if (settings := _settings()) is None:
            return
        # What does not compile is traced anyway, and asking for that would refuse other data.
        if settings.route in ("traced", "compiled"):
            compiles = choose_route(self, Options(route="compiled")).route == "compiled"
            self._route_of_run = settings.route if compiles else "auto"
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

    def _start_run(self, origin: Origin, previous: Run | None) -> Run:
        run = super()._start_run(origin, previous)
        if (settings := _settings()) is not None:
            records_of_process(settings).note(self, DataLoader)
            if settings.route == "compiled" and self._options.route == "auto":
                assert isinstance(run, StockEpoch) and self._choice is not None
                obstacle = self._choice.obstacle
                run.refuse_images(f"--route compiled cannot serve this loader: {obstacle}")
        return run
