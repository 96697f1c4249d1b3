"""What the loader must know of a Lightning Trainer that is using it.

Lightning passes a loader nothing of itself, so the Trainer is found among the callers.
"""

import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    from lightning.pytorch import Trainer

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_Loader = TypeVar("_Loader")
_Value = TypeVar("_Value")


class TrainerPlace(NamedTuple):
    """Where a Trainer stands after it has restored a checkpoint."""

    epoch_is_over: bool  # Also when `limit_train_batches` or a hook ended it.
    batches_done: int


def _calling_trainer() -> "Trainer | None":
    """Returns the Trainer that called the loader, or None if the user's own code did."""
    if not any(package in sys.modules for package in _PACKAGES):
        return None
    frame: FrameType | None = sys._getframe()
    in_combined_loader = False
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(_PACKAGES):
            in_combined_loader |= module.endswith(".combined_loader")
            if not in_combined_loader:
                return None
            if (trainer := getattr(frame.f_locals.get("self"), "trainer", None)) is not None:
                return trainer  # type: ignore[no-any-return]
        frame = frame.f_back
    return None


def asks_for_length() -> bool:
    """Whether Lightning or Fabric is asking, perhaps through a wrapper, if there is a length."""
    callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(
        frame.f_code.co_name == "sized_len" and "lightning" in frame.f_globals.get("__name__", "")
        for frame in callers
    )


def restoring_trainer() -> TrainerPlace | None:
    if (trainer := _calling_trainer()) is None:
        return None
    done = trainer.fit_loop.epoch_loop.batch_progress.current.processed  # type: ignore[attr-defined]
    return TrainerPlace(trainer.is_last_batch or 0 < done == trainer.num_training_batches, done)


def counts_training_batches(loader: object) -> bool:
    """Whether the caller is a Trainer that trains on this loader alone.

    It validates after `len(loader)` batches, and takes None for a batch that is to be skipped.
    """
    if (trainer := _calling_trainer()) is None or not trainer.training:
        return False
    used = trainer.train_dataloader
    return used is loader or getattr(getattr(used, "report", None), "__self__", None) is loader


def repeat_on_rebuilt(
    loader: _Loader, apply: Callable[[_Loader, _Value], None], value: _Value
) -> None:
    """Has Lightning call `apply` on any loader that it builds in this one's place.

    It finds keywords in the signature of `__init__`, where a subclass's `**kwargs` hides ours.
    """
    vars(loader)["__pl_attrs_record"] = [((value,), apply)]
