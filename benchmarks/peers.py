"""Runs an example on either package."""

from pathlib import Path
from typing import Any


def example_on(package: str, name: str) -> dict[str, Any]:
    """The example's names, with only the package changed."""
    path = Path(__file__).parents[1] / "examples" / f"{name}.py"
    names: dict[str, Any] = {"__name__": name}
    exec(compile(path.read_text().replace("torchdali", package), path, "exec"), names)
    return names
