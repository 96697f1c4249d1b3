"""The parsers that are written in Python. An input is a parser's number, and then the file."""

import random
import resource
import sys
import warnings
from pathlib import Path

import atheris
import torch  # noqa: F401  Before the instrumenting begins.

with atheris.instrument_imports(include=["torchdali"], enable_loader_override=False):
    from support.cases.parsers import PARSERS, attempt
    from support.writers.mutating import mutate_json

MOST_MEMORY = 1 << 30  # Beyond what the process has after its imports.


def mutate(data: bytes, most: int, seed: int) -> bytes:
    mutated = mutate_json(data[1:], random.Random(seed)) if seed % 8 else None
    return (data[:1] + (mutated or atheris.Mutate(data[1:], max(most - 1, 1))))[:most]


def main(folder: Path) -> None:
    parsers = list(PARSERS.values())
    for parser in parsers:
        list(parser.seeds(folder))  # Writes the files that the indexes describe.

    def run(data: bytes) -> None:
        if data:
            attempt(parsers[data[0] % len(parsers)], data[1:], folder)

    warnings.simplefilter("ignore")
    held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (held + MOST_MEMORY, resource.RLIM_INFINITY))
    atheris.Setup(sys.argv, run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    scratch = Path("build/fuzz/python.files")
    scratch.mkdir(parents=True, exist_ok=True)
    main(scratch.resolve())
