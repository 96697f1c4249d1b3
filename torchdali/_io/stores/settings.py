"""The environment variables that say how long and how hard a store is tried."""

import os
from typing import NamedTuple

_TIMEOUTS_IN_A_REQUEST = 60


class Settings(NamedTuple):
    timeout: float = 30.0  # The seconds to wait for the next byte.
    retries: int = 10
    connections: int = 256

    @property
    def longest_request(self) -> float:
        return self.timeout * _TIMEOUTS_IN_A_REQUEST


def read_settings() -> Settings:
    values = {}
    for field, default in Settings._field_defaults.items():
        name = f"TORCHDALI_STORE_{field.upper()}"
        least = {"timeout": 0.001, "retries": 0, "connections": 1}[field]
        try:
            values[field] = type(default)(os.environ.get(name) or default)
            if not least <= values[field] <= 100_000:
                raise ValueError
        except ValueError:
            raise ValueError(
                f"{name} must be a number from {least} to 100000, got {os.environ[name]!r}"
            ) from None
    return Settings(**values)
