"""The options of `torchdali run`. They travel in the environment, which reaches every child."""

import json
import os
from typing import NamedTuple

_VARIABLE = "TORCHDALI_RUN"


class RunSettings(NamedTuple):
    route: str = "auto"
    verify: bool = False
    report: str | None = None  # An absolute path.
    trace_arrays: bool = False
    exact: bool = False

    def export(self) -> None:
        os.environ[_VARIABLE] = json.dumps(self._asdict())


def run_settings() -> RunSettings | None:
    """Returns the options of `torchdali run`, or None unless this process descends from it."""
    text = os.environ.get(_VARIABLE)
    return RunSettings(**json.loads(text)) if text else None
